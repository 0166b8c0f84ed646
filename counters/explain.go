package counters

import (
	"slices"

	"counterd/base/clock"
	"counterd/base/datum"
)

// Explanation is what one event would do.
type Explanation struct {
	Skipped    bool
	Rejects    []Reject
	Increments []Increment
}

// Increment is what an event adds to one cell.
type Increment struct {
	Rollup, Row, Counter string
	// Kind is count, sum, unique, min or max.
	Kind string
	// Value is the amount; for a unique it is empty.
	Value string
}

// Explain shows what each event of a record would do at the record's time,
// leaving ids aside. It needs no store.
func (s *Stream) Explain(record Record) []Explanation {
	j := newJudge(s)
	j.begin(Origin{}, clock.At(record.Time), func(rule int) int64 { return s.Rules[rule].oldestAt(record.Time) })
	var all []Explanation
	nonEvent := func(record *Record, text []byte, reason string, why error) {
		var outcome Outcome
		outcome.TallyNonEvents(Origin{})(record, text, reason, why)
		all = append(all, Explanation{Skipped: why == nil, Rejects: outcome.Rejects})
	}
	EachEvent(j.scanner, []Record{record}, nonEvent, func(record *Record, _ int, text []byte) bool {
		j.rollBack(checkpoint{})
		x := Explanation{Skipped: j.decide(record)}
		for _, row := range j.rows {
			r := s.Rules[row.rule]
			x.Increments = append(x.Increments, j.explainRow(r, row, r.cutoffsAt(noCutoffs, record.Time))...)
		}
		var outcome Outcome
		outcome.reject(j.refusals, Origin{}, record, text)
		x.Rejects = outcome.Rejects
		all = append(all, x)
		return true
	})
	return all
}

func (j *judge) explainRow(r *Rule, row pendingRow, marks cutoffs) (all []Increment) {
	for _, size := range r.Sizes {
		start := r.Calendar.Floor(size, row.start)
		if start < marks[size] {
			continue
		}
		name := string(spellGroup(r.Calendar.AppendName(nil, size, start), j.groups[row.groupFrom:row.groupTo]))
		increments := j.increments[row.firstIncr:row.incrsAfter]
		for _, c := range r.cells {
			at := slices.IndexFunc(increments, func(incr increment) bool { return int(incr.offset) == c.offset })
			if at < 0 && row.counts&c.bit == 0 {
				continue
			}
			value := "1"
			if c.Kind == datum.KindUnique {
				value = ""
			} else if c.Kind != datum.KindInt {
				value = increments[at].number.String()
			}
			all = append(all, Increment{r.Name, name, c.Name, c.KindName(), value})
		}
	}
	return all
}
