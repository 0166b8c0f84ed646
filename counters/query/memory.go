package query

import (
	"cmp"
	"sync"
	"sync/atomic"

	"counterd/base/fault"
	"counterd/engine/scratch"
)

// maxPageMemory ends a page early if its rows are large.
const maxPageMemory = 32 << 20

// Work is counted in about nanoseconds: one for each value that is read, and these.
const (
	summaryWork = 500
	blockWork   = 3000
	groupWork   = 30
)

// allowance is the memory that one run of a query may use, and has reserved.
type allowance struct {
	// groupMemory bounds the groups of all workers, which spill beyond it. sliceMemory is what a slice aims at.
	groupMemory, sliceMemory int
	pageMemory               int64
	mostWorkers              int
	// grow reserves more bytes, and growIfSpare does if others can spare them. turn is nil for a query that needs none.
	grow        func(bytes int64) error
	growIfSpare func(bytes int64) bool
	turn        *turn

	spent atomic.Int64
	// While workers run, mu guards those three and the sizes that have been reserved for.
	mu                   sync.Mutex
	groups, sorter, rows int
}

// spend counts a worker's work, and ends the query once it must.
func (x *execution) spend(w *worker) error {
	spent := x.spent.Add(w.work)
	if w.work = 0; spent <= heavyWork {
		return x.ctx.Err()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return cmp.Or(x.takeTurn(), x.ctx.Err())
}

// hold reserves for a worker's groups, for the block that it reads, and for so many bytes to come.
func (x *execution) hold(w *worker, coming int) error {
	more := w.peak() + coming + w.blockMemory - w.held
	if more <= 0 {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.groups += more
	err := x.takeTurn()
	if err == nil && x.groups > enough && x.turn != nil { // before the groups can take all that is free
		err = cmp.Or(x.holdAtLeast(&x.sorter, enough), x.holdAtLeast(&x.rows, enough))
	}
	if err == nil {
		err = x.grow(int64(more))
	}
	if err != nil {
		x.groups -= more
		return err
	}
	w.held += more
	return nil
}

// enough is the memory with which groups spill, or a page ends, rather than wait for more.
const enough = 512 << 10

func isShortage(err error) bool { return fault.KindOf(err) == fault.Limit }

// takeTurn does so once the query has proved heavy.
func (a *allowance) takeTurn() error {
	if size := a.groups + a.sorter; a.turn != nil && (a.spent.Load() > heavyWork || size > heavyBytes) {
		return a.turn.raise(size)
	}
	return nil
}

// holdWorker reports whether there is memory for one more.
func (a *allowance) holdWorker() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.growIfSpare(workerMemory)
}

func (a *allowance) holdAtLeast(held *int, bytes int) (err error) {
	if bytes > *held {
		if err = a.grow(int64(bytes - *held)); err == nil {
			*held = bytes
		}
	}
	return err
}

// holdSorter reserves for the rows that are being ranked, or else has them spill sooner. It and holdRows are called between slices.
func (a *allowance) holdSorter(s *scratch.Sorter) error {
	err := a.holdAtLeast(&a.sorter, s.Memory())
	if isShortage(err) && a.sorter >= enough {
		s.MaxMemory, err = a.sorter, nil
	}
	return cmp.Or(err, a.takeTurn())
}

// holdRows reserves for the rows of a page, or else ends it.
func (a *allowance) holdRows(bytes int64) error {
	err := a.holdAtLeast(&a.rows, int(bytes))
	if isShortage(err) && a.rows >= enough {
		a.pageMemory, err = 0, nil
	}
	return err
}

// rowMemory is about what a row takes in a result and then in a reply, where it has two maps.
func (x *execution) rowMemory(key []byte) int64 {
	return int64(800 + 96*(len(x.shown)+len(x.shownParts)) + 3*len(key))
}
