package counters

import (
	"slices"
	"time"

	"counterd/base/clock"
	"counterd/base/memory"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/counters/rowtable"
	"counterd/counters/rules"
	"counterd/counters/sum"
)

// Part is the part of a batch that one goroutine at a time adds to.
type Part struct {
	w          *Writer
	aggregator *sum.Aggregator
	claimer    *dedupe.Claimer
	// held is what it has been charged for.
	held int64
}

// NewPart returns an empty part.
func (w *Writer) NewPart() (p *Part) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(w.spare) - 1; last >= 0 {
		p = w.spare[last]
		w.spare = slices.Delete(w.spare, last, last+1)
		return p
	}
	p = &Part{w: w, claimer: w.IDs.NewClaimer()}
	p.aggregator = sum.New(w.Stream, p.claimer)
	p.aggregator.Full = p.makeRoom
	return p
}

// Follower is shown records that have been added, the time at which they were, and the verdicts on their ids.
type Follower func(from event.Origin, now clock.Reading, records []event.Record, verdicts []dedupe.Noted)

// Add sums records and adds what became of them to outcome. It keeps none of their memory.
// After an error, which only the store can cause, the batch must not be committed. follower may be nil.
// The caller must have been admitted by the [Memory].
func (p *Part) Add(from event.Origin, records []event.Record, outcome *event.Outcome, follower Follower) error {
	defer p.recharge()
	defer p.claimer.Rest()
	p.aggregator.Limit, p.claimer.NoteAll = int(p.held)+step-p.claimer.Size(), follower != nil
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

// recharge makes the part's charge what it needs now.
func (p *Part) recharge() {
	needed := int64(max(p.aggregator.Size(), p.aggregator.Allocated()) + p.claimer.Size())
	p.w.charge(needed - p.held)
	p.held = needed
}

func (p *Part) reset() {
	p.aggregator.Reset()
	p.claimer.Reset()
	p.recharge()
}

// makeRoom lets the part grow by another step: by taking more memory if it can, and else by spilling its rows.
func (p *Part) makeRoom() (err error) {
	memory.AwaitCollector()
	w, size := p.w, int64(p.Size())
	if more := size - p.held; w.memory.mayGrow(size) && w.extend(more) {
		w.held.Add(more)
		p.held = size
	} else {
		err = w.spill(p.aggregator)
		p.aggregator.ClearRows()
		if w.memory.Short() {
			p.aggregator.FreeTables()
			p.recharge()
		}
	}
	p.aggregator.Limit = int(p.held) + step - p.claimer.Size()
	return err
}

// commitWait is the longest that a part waits for the memory of a sealed batch, whose commit may be stalled.
const commitWait = 2 * time.Second

// extend takes memory for the open batch, if need be from spare parts or after the sealed batch.
func (w *Writer) extend(bytes int64) bool {
	if w.memory.batches.TryExtend(bytes) {
		return true
	}
	w.mu.Lock()
	committed := w.committed
	w.mu.Unlock()
	if committed != nil {
		select {
		case <-committed:
		case <-time.After(commitWait):
		}
	}
	w.Rest()
	return w.memory.batches.TryExtend(bytes)
}

// spill moves an aggregator's rows to the open batch's files.
func (w *Writer) spill(a *sum.Aggregator) error {
	w.expiring.Lock()
	w.mu.Lock()
	if w.open == nil {
		w.open = w.e.NewSpill()
	}
	spill := w.open
	w.mu.Unlock()
	w.expiring.Unlock()
	runs, err := RollupRuns(w.Stream, []*sum.Aggregator{a}, w.retention.Cutoffs, new(rowtable.SorterPool))
	if err != nil {
		return err
	}
	return spill.Add(runs)
}

// WatchFields returns a watch as it is after the parts of a batch.
func WatchFields(before rules.FieldWatch, parts []*Part) rules.FieldWatch {
	evaluators := make([]*rules.Evaluator, len(parts))
	for i, p := range parts {
		evaluators[i] = &p.aggregator.Evaluator
	}
	return before.With(evaluators)
}
