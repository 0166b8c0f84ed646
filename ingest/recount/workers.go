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
	// Of what has been committed:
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
	if err == nil && w.Size() >= ws.limit {
		err = ws.commit(w)
	}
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
	w.DropLapsed = true
	return w
}

func (ws *workers) commit(w *worker) error {
	name := ws.p.stream.Name
	runs := counters.RollupRuns(ws.p.stream, []*sum.Aggregator{w.Aggregator}, ws.p.cutoffs, &w.sorters)
	if _, err := ws.p.e.Commit(&engine.Batch{Owner: owned.Owner(name), Async: true, Runs: runs}); err != nil {
		return err
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.coverage = w.Coverage.AddTo(ws.coverage)
	ws.outcome.Add(&w.outcome)
	ws.arrays, ws.arrayItems = ws.arrays+w.Scanner.Arrays, ws.arrayItems+w.Scanner.ArrayItems
	w.Scanner.Arrays, w.Scanner.ArrayItems = 0, 0
	w.outcome = event.Outcome{}
	w.Reset()
	w.sorters.Trim()
	return nil
}

// flush commits all that has been added, and frees the workers. None may be in use.
func (ws *workers) flush() error {
	for _, w := range ws.idle {
		if err := ws.commit(w); err != nil {
			return err
		}
	}
	ws.idle = nil
	return nil
}
