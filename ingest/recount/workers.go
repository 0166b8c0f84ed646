package recount

import (
	"sync"
	"sync/atomic"

	"counterd/base/clock"
	"counterd/counters"
	"counterd/counters/coverage"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rowtable"
	"counterd/counters/sum"
	"counterd/engine"
)

// workers lets each of several callers sum, and commit, by itself. Scratch tables
// do not outlive a crash, so those commits need no order and no position.
type workers struct {
	p     *replay
	limit int // of each worker's bytes
	read  atomic.Int64

	mu   sync.Mutex
	idle []*worker
	// Of what has been flushed:
	coverage           coverage.Counts
	outcome            event.Outcome
	arrays, arrayItems int64 // see event.Scanner
}

type worker struct {
	*sum.Aggregator
	p       *replay
	ids     rereading
	sorters rowtable.SorterPool
	outcome event.Outcome
}

func (w *worker) add(from event.Origin, now clock.Reading, records []event.Record) error {
	w.Begin(from, now, func(rule int) int64 { return w.p.cutoffs[rule].Oldest(w.Rules[rule].Sizes) })
	return w.Add(records, &w.outcome)
}

func (ws *workers) use(add func(*worker) error) error {
	w := ws.take()
	before := w.outcome.Received
	err := add(w)
	clear(w.ids.verdicts)
	ws.read.Add(w.outcome.Received - before)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.idle = append(ws.idle, w)
	return err
}

func (ws *workers) take() (w *worker) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if last := len(ws.idle) - 1; last >= 0 {
		w, ws.idle = ws.idle[last], ws.idle[:last]
		return w
	}
	w = &worker{p: ws.p, ids: rereading{verdicts: map[dedupe.Place]dedupe.Verdict{}, revival: ws.p.revival}}
	w.Aggregator = sum.New(ws.p.stream, &w.ids)
	w.DropLapsed, w.Limit, w.Full = true, ws.limit, w.commitRows
	return w
}

func (w *worker) commitRows() error {
	defer w.ClearRows()
	runs, err := counters.RollupRuns(w.Stream, []*sum.Aggregator{w.Aggregator}, w.p.cutoffs, &w.sorters)
	if err == nil {
		_, err = w.p.e.Commit(&engine.Batch{Owner: owned.Owner(w.Name), Async: true, Runs: runs})
	}
	return err
}

// finish commits what a worker still holds, and takes over its tallies.
func (ws *workers) finish(w *worker) error {
	if err := w.commitRows(); err != nil {
		return err
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.coverage = w.Coverage.AddTo(ws.coverage)
	ws.outcome.Add(&w.outcome)
	ws.arrays, ws.arrayItems = ws.arrays+w.Scanner.Arrays, ws.arrayItems+w.Scanner.ArrayItems
	return nil
}

// flush commits all that has been added, and frees the workers. None may be in use.
func (ws *workers) flush() error {
	for _, w := range ws.idle {
		if err := ws.finish(w); err != nil {
			return err
		}
	}
	ws.idle = nil
	return nil
}
