package rules

import (
	"slices"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/counters/event"
)

// Explanation is what one event would do.
type Explanation struct {
	Skipped    bool
	Rejects    []event.Reject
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
// were it no duplicate. It needs no store.
func (s *Stream) Explain(record event.Record) []Explanation {
	e := NewEvaluator(s)
	e.Begin(event.Origin{}, clock.At(record.Time), func(rule int) int64 { return s.Rules[rule].oldestAt(record.Time) })
	var all []Explanation
	nonEvent := func(record *event.Record, text []byte, reason string, why error) {
		var outcome event.Outcome
		outcome.TallyNonEvents(event.Origin{})(record, text, reason, why)
		all = append(all, Explanation{Skipped: why == nil, Rejects: outcome.Rejects})
	}
	event.Each(e.Scanner, []event.Record{record}, nonEvent, func(record *event.Record, _ int, text []byte) bool {
		e.Clear()
		fate := e.Evaluate(record)
		x := Explanation{Skipped: fate == Skipped}
		explainRows := func() {
			for _, row := range e.Rows {
				r := s.Rules[row.Rule]
				x.Increments = append(x.Increments, e.explainRow(r, row, r.CutoffsAt(KeepAll, record.Time))...)
			}
			e.Clear()
		}
		e.AddMore(explainRows)
		explainRows()
		var outcome event.Outcome
		e.Tally(&outcome, fate, record, text)
		x.Rejects = outcome.Rejects
		all = append(all, x)
		return true
	})
	return all
}

func (e *Evaluator) explainRow(r *Rule, row Row, cutoffs Cutoffs) (all []Increment) {
	for _, size := range r.Sizes {
		start := r.Calendar.Floor(size, row.Start)
		if start < cutoffs[size] {
			continue
		}
		name := string(UnpackGroup(r.Calendar.AppendName(nil, size, start), e.Groups[row.GroupFrom:row.GroupTo]))
		increments := e.Additions[row.AdditionsFrom:row.AdditionsTo]
		for _, c := range r.Cells {
			at := slices.IndexFunc(increments, func(incr Addition) bool { return int(incr.Offset) == c.Offset })
			if at < 0 && row.Counts&c.bit == 0 {
				continue
			}
			value := "1"
			if c.Kind == datum.KindUnique {
				value = ""
			} else if c.Kind != datum.KindInt {
				value = increments[at].Number.String()
			}
			all = append(all, Increment{r.Name, name, c.Name, c.KindName(), value})
		}
	}
	return all
}
