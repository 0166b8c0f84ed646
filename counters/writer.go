// Package counters turns a batch of events into what the engine commits.
//
// It joins the packages below it: rules says what each event adds, sum adds that
// up, dedupe checks ids, and rollup keeps the tables. Package query reads them back.
// An event's fate never depends on the batch that it came in.
package counters

import (
	"errors"
	"slices"

	"counterd/counters/coverage"
	"counterd/counters/dedupe"
	"counterd/counters/event"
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
}

// NewWriter returns the writer of a stream whose plan has been applied, and which has received so many events.
// idMemory bounds the filter that spares new ids a read from disk.
func NewWriter(e *engine.Engine, s *rules.Stream, received, idMemory int64) (*Writer, error) {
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
	w := &Writer{Stream: s, e: e}
	if w.retention, err = rollup.NewRetention(e, v, s, extent); err != nil {
		return nil, err
	}
	if s.Def.ID != nil {
		w.IDs = dedupe.NewSet(e, s.Name, s.Def.ID.Window, idMemory)
	}
	return w, nil
}

// Close stops the writer's background work.
func (w *Writer) Close() {
	if w.IDs != nil {
		w.IDs.Close()
	}
}

// Try reports whether some rollup would take one of the records' events, or has
// taken it before under its id. If not, outcome holds what would become of them.
// It changes nothing, and may be called at any time.
func (w *Writer) Try(from event.Origin, records []event.Record, outcome *event.Outcome) bool {
	evaluator := rules.NewEvaluator(w.Stream)
	evaluator.Begin(from, w.e.Clock().Read(), w.retention.Oldest)
	return evaluator.Try(records, outcome)
}

// Seal ends a batch: ids claimed from now on belong to the next.
func (w *Writer) Seal() {
	if w.IDs != nil {
		w.IDs.Seal()
	}
}

// Tend deletes the buckets and ids that have expired. Call it also when idle.
// No record from before the horizon is still to come.
func (w *Writer) Tend(horizon int64) error {
	now := w.e.Clock().Read()
	err := w.retention.Expire(now)
	if w.IDs != nil {
		err = errors.Join(err, w.IDs.Rotate(now, horizon))
	}
	return err
}

// Runs returns what the parts of the sealed batch add.
func (w *Writer) Runs(parts []*Part) []engine.Run {
	aggregators, claimers := make([]*sum.Aggregator, len(parts)), make([]*dedupe.Claimer, len(parts))
	for i, p := range parts {
		aggregators[i], claimers[i] = p.aggregator, p.claimer
	}
	runs := []engine.Run{coverageRun(w.Stream.Name, aggregators)}
	if w.IDs != nil {
		runs = append(runs, dedupe.VerdictsRun(w.Stream.Name, claimers), w.IDs.Run())
	}
	runs = append(runs, RollupRuns(w.Stream, aggregators, w.retention.Cutoffs, &w.sorters)...)
	return slices.DeleteFunc(runs, func(run engine.Run) bool { return run.Size == 0 })
}

// Committed says that the sealed batch is durable.
func (w *Writer) Committed() {
	if w.IDs != nil {
		w.IDs.Committed()
	}
	w.sorters.Trim()
}
