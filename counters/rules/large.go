package rules

import "counterd/counters/event"

// With `each`, a small event can have many megabytes of rows. Those are not kept:
// a first pass over the items settles the event's fate, and a second hands the rows over in parts.

const (
	// maxEventSize bounds the bytes of all the rows of one event.
	maxEventSize = 32 << 20
	// keptSize is the most of them that are kept at once.
	keptSize = 128 << 10
)

type largeRules struct {
	// rules are those that need the second pass, and dropped the bytes of their rows.
	rules   []int
	dropped int
	// start is where the rows of the current rule begin.
	start checkpoint
	// take is set during the second pass.
	take func()
}

// eventSize returns the bytes of all the last event's rows so far.
func (j *Evaluator) eventSize() int { return j.checkpoint().size() - j.before.size() + j.large.dropped }

// tryItems is the first pass of a rule with `each`.
func (j *Evaluator) tryItems(index int, r *Rule) *refusal {
	dropped := j.large.dropped
	j.large.start = j.checkpoint()
	refused := j.addItems(index, r)
	if refused != nil {
		j.rollBack(j.large.start)
		j.large.dropped = dropped
	} else if j.large.dropped > dropped {
		j.dropRows()
		j.large.rules = append(j.large.rules, index)
	}
	return refused
}

func (j *Evaluator) dropRows() {
	j.large.dropped += j.checkpoint().size() - j.large.start.size()
	j.rollBack(j.large.start)
}

// limitItems follows each item's row.
func (j *Evaluator) limitItems(r *Rule) *refusal {
	switch {
	case j.large.take != nil:
		if j.checkpoint().size() > keptSize {
			j.large.take()
		}
	case j.eventSize() > maxEventSize:
		return refuse(event.ReasonTooLarge, "the items of %q would add over %d MiB of increments", r.Def.Each, maxEventSize>>20)
	case j.eventSize()-j.large.dropped > keptSize:
		j.dropRows()
	}
	return nil
}

// HasMore reports whether the last event has more rows than were appended.
func (j *Evaluator) HasMore() bool { return len(j.large.rules) > 0 }

// AddMore appends those. Whenever there are many it calls take, which must use them and call Clear.
func (j *Evaluator) AddMore(take func()) {
	j.large.take = take
	for _, index := range j.large.rules {
		r := j.Rules[index]
		if j.DateOnly {
			j.second = j.buckets[index].startOfDate(r, j.Time/1000)
		}
		_ = j.addItems(index, r) // which has refused nothing in the first pass
	}
	j.large.take, j.large.rules = nil, j.large.rules[:0]
}
