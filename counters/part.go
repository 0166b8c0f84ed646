package counters

import (
	"counterd/base/clock"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/counters/rules"
	"counterd/counters/sum"
)

// Part is the part of a batch that one goroutine at a time adds to.
type Part struct {
	w          *Writer
	aggregator *sum.Aggregator
	claimer    *dedupe.Claimer
}

// NewPart returns an empty part.
func (w *Writer) NewPart() *Part {
	claimer := w.IDs.NewClaimer()
	return &Part{w: w, aggregator: sum.New(w.Stream, claimer), claimer: claimer}
}

// Follower is shown records that have been added, the time at which they were, and the verdicts on their ids.
type Follower func(from event.Origin, now clock.Reading, records []event.Record, verdicts []dedupe.Noted)

// Add sums records and adds what became of them to outcome. It keeps none of their memory.
// After an error, which only the store can cause, the batch must not be committed. follower may be nil.
func (p *Part) Add(from event.Origin, records []event.Record, outcome *event.Outcome, follower Follower) error {
	defer p.claimer.Rest()
	retention, now, earlier := p.w.retention, p.w.e.Clock().Read(), len(p.claimer.Verdicts)
	p.aggregator.Begin(from, now, retention.Oldest)
	if err := p.aggregator.Add(records, outcome); err != nil {
		return err
	}
	retention.Reach(outcome.EventTime)
	if date := p.aggregator.Coverage.LatestDate; date != 0 {
		retention.Reach((date + rules.DateSpread) * 1000)
	}
	if follower != nil {
		follower(from, now, records, p.claimer.Verdicts[earlier:])
	}
	return nil
}

// Size returns about how many bytes the part needs until it is reset.
func (p *Part) Size() int { return p.aggregator.Size() + p.claimer.Size() }

// Reset empties the part for another batch.
func (p *Part) Reset() {
	p.aggregator.Reset()
	p.claimer.Reset()
}

// WatchFields returns a watch as it is after the parts of a batch.
func WatchFields(before rules.FieldWatch, parts []*Part) rules.FieldWatch {
	evaluators := make([]*rules.Evaluator, len(parts))
	for i, p := range parts {
		evaluators[i] = &p.aggregator.Evaluator
	}
	return before.With(evaluators)
}
