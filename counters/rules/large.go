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
func (e *Evaluator) eventSize() int { return e.checkpoint().size() - e.before.size() + e.large.dropped }

// tryItems is the first pass of a rule with `each`.
func (e *Evaluator) tryItems(index int, r *Rule) *refusal {
	dropped := e.large.dropped
	e.large.start = e.checkpoint()
	refused := e.addItems(index, r)
	if refused != nil {
		e.rollBack(e.large.start)
		e.large.dropped = dropped
	} else if e.large.dropped > dropped {
		e.dropRows()
		e.large.rules = append(e.large.rules, index)
	}
	return refused
}

func (e *Evaluator) dropRows() {
	e.large.dropped += e.checkpoint().size() - e.large.start.size()
	e.rollBack(e.large.start)
}

// limitItems follows each item's row.
func (e *Evaluator) limitItems(r *Rule) *refusal {
	switch {
	case e.large.take != nil:
		if e.checkpoint().size() > keptSize {
			e.large.take()
		}
	case e.eventSize() > maxEventSize:
		return refuse(event.ReasonTooLarge, "the items of %q would add over %d MiB of increments", r.Def.Each, maxEventSize>>20)
	case e.eventSize()-e.large.dropped > keptSize:
		e.dropRows()
	}
	return nil
}

// HasMore reports whether the last event has more rows than were appended.
func (e *Evaluator) HasMore() bool { return len(e.large.rules) > 0 }

// AddMore appends those. Whenever there are many it calls take, which must use them and call Clear.
func (e *Evaluator) AddMore(take func()) {
	e.large.take = take
	for _, index := range e.large.rules {
		r := e.Rules[index]
		if e.DateOnly {
			e.second = e.buckets[index].startOfDate(r, e.Time/1000)
		}
		_ = e.addItems(index, r) // which has refused nothing in the first pass
	}
	e.large.take, e.large.rules = nil, e.large.rules[:0]
}
