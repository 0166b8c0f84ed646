// Package counters turns a batch of events into what the engine commits.
//
// It joins the packages below it: rules says what each event adds, sum adds that
// up, dedupe checks ids, and rollup keeps the tables. Package query reads them back.
// An event's fate never depends on the batch that it came in.
package counters

import (
	"errors"
	"sync"
	"sync/atomic"

	"counterd/base/block"
	"counterd/base/clock"
	"counterd/counters/coverage"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/counters/rowtable"
	"counterd/counters/rules"
	"counterd/counters/sum"
	"counterd/engine"
)

// Writer turns one stream's events into runs for the engine.
//
// A batch is filled through [Part]s, at any time. One goroutine makes the other calls, for
// each batch in this order: Seal, while no part is being added to; Tend; Runs; and, once the
// runs are committed, Committed. A sealed batch may not be given up, since later
// events have been checked against its ids.
type Writer struct {
	Stream *rules.Stream
	// IDs is nil for a stream without an id.
	IDs *dedupe.Set

	e         *engine.Engine
	retention *rollup.Retention
	sorters   rowtable.SorterPool
	memory    *Memory
	// held is what the parts hold of memory.
	held atomic.Int64

	// expiring is held to change the cutoffs, and to start a spill.
	expiring sync.Mutex

	mu sync.Mutex
	// spare parts keep their tables for the next batch.
	spare []*Part
	// open and sealed hold the rows of those batches that did not fit in memory, or are nil.
	open, sealed *engine.Spill
	// committed is closed when the sealed batch is durable.
	committed chan struct{}
}

// NewWriter returns the writer of a stream whose plan has been applied, and which has received so many events.
func NewWriter(e *engine.Engine, s *rules.Stream, received int64, memory *Memory) (*Writer, error) {
	v, err := e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	extent, err := rollup.ReadExtent(v, s.Name)
	if err != nil {
		return nil, err
	}
	since := extent.Until
	if extent.Events == 0 && received > 0 { // none had a valid time
		since = (v.Time().Now/1000/coverage.QuarterSeconds + 1) * coverage.QuarterSeconds
	}
	if err := dedupe.NoteRule(e, v, s, since); err != nil {
		return nil, err
	}
	w := &Writer{Stream: s, e: e, memory: memory}
	if w.retention, err = rollup.NewRetention(e, v, s, extent); err != nil {
		return nil, err
	}
	if s.Def.ID != nil {
		w.IDs = dedupe.NewSet(e, s.Name, s.Def.ID.Window, memory.filters)
	}
	return w, nil
}

// Close stops the writer's background work, and gives up its batches.
func (w *Writer) Close() {
	w.charge(-w.held.Load())
	w.open.Discard()
	w.sealed.Discard()
	if w.IDs != nil {
		w.IDs.Close()
	}
}

// Evaluator returns one that says what would become of a source's events now.
func (w *Writer) Evaluator(from event.Origin) *rules.Evaluator {
	evaluator := rules.NewEvaluator(w.Stream)
	evaluator.Begin(from, w.e.Clock().Read(), w.retention.Oldest)
	return evaluator
}

// Seal ends a batch: ids claimed from now on belong to the next.
func (w *Writer) Seal() {
	w.mu.Lock()
	w.open, w.sealed, w.committed = nil, w.open, make(chan struct{})
	w.mu.Unlock()
	if w.IDs != nil {
		w.IDs.Seal()
	}
}

// Tend deletes the buckets and ids that have expired. Call it also when idle.
// No record from before the horizon is still to come.
func (w *Writer) Tend(horizon int64) error {
	now := w.e.Clock().Read()
	err := w.expire(now)
	if w.IDs != nil {
		err = errors.Join(err, w.IDs.Rotate(now, horizon))
	}
	return err
}

// expire deletes no bucket while rows are spilled, since they were chosen by the present cutoffs.
func (w *Writer) expire(now clock.Reading) error {
	w.expiring.Lock()
	defer w.expiring.Unlock()
	w.mu.Lock()
	spilled := w.open != nil || w.sealed != nil
	w.mu.Unlock()
	if spilled {
		w.retention.AdvanceOldest(now)
		return nil
	}
	return w.retention.Expire(now)
}

// Runs returns what the parts of the sealed batch add, and its spill or nil.
func (w *Writer) Runs(parts []*Part) ([]engine.Run, *engine.Spill, error) {
	aggregators, claimers := make([]*sum.Aggregator, len(parts)), make([]*dedupe.Claimer, len(parts))
	for i, p := range parts {
		aggregators[i], claimers[i] = p.aggregator, p.claimer
	}
	name, all := w.Stream.Name, rollupParts(w.Stream, aggregators, w.retention.Cutoffs, &w.sorters)
	if all = append(all, coveragePart(name, aggregators)); w.IDs != nil {
		now := w.e.Now()
		all = append(all, runPart{owned.DuplicatesTable(name), 0, func(out *block.Builder) { dedupe.AddVerdicts(out, claimers) }},
			runPart{w.IDs.Table(), w.IDs.Sealed(), func(out *block.Builder) { w.IDs.AddUses(out, now) }})
	}
	runs, err := buildRuns(all)
	return runs, w.sealed, err
}

// Committed says that the sealed batch is durable, and takes its parts back.
func (w *Writer) Committed(parts []*Part) {
	if w.IDs != nil {
		w.IDs.Committed()
	}
	w.sorters.Trim()
	w.sealed.Discard()
	for _, p := range parts {
		p.reset()
	}
	w.mu.Lock()
	w.spare, w.sealed = append(w.spare, parts...), nil
	committed := w.committed
	w.mu.Unlock()
	if w.memory.Short() {
		w.Rest()
	}
	close(committed)
}

// Rest frees the memory that is kept for the next batch. It may be called at any time.
func (w *Writer) Rest() {
	w.mu.Lock()
	spare := w.spare
	w.spare = nil
	w.mu.Unlock()
	if len(spare) == 0 {
		return
	}
	if w.sorters.Free(); w.IDs != nil {
		w.IDs.Rest()
	}
	for _, p := range spare {
		w.charge(-p.held)
	}
}

func (w *Writer) charge(bytes int64) {
	w.held.Add(bytes)
	w.memory.Charge(bytes)
}
