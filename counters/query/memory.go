package query

import (
	"sync"
	"sync/atomic"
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
	mu             sync.Mutex
	groups, sorter int
	rows           int64
}

// spend counts a worker's work, and reserves for its groups.
func (x *execution) spend(w *worker) error {
	spent, more := x.spent.Add(w.work), w.groups.size()-w.held
	if w.work = 0; more <= 0 && spent <= heavyWork {
		return x.ctx.Err()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	more = max(more, 0)
	w.held, x.groups = w.held+more, x.groups+more
	if err := x.takeTurn(); err != nil {
		return err
	}
	if err := x.grow(peakOf(more)); err != nil {
		return err
	}
	return x.ctx.Err()
}

// takeTurn does so once the query has proved heavy.
func (a *allowance) takeTurn() error {
	if size := a.groups + a.sorter/2; a.turn != nil && (a.spent.Load() > heavyWork || size > heavyBytes) {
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

// holdSorter reserves for the rows that are being ranked. It and holdRows are called between slices.
func (a *allowance) holdSorter(bytes int) error {
	if bytes <= a.sorter {
		return nil
	}
	more := bytes - a.sorter
	a.sorter = bytes
	if err := a.takeTurn(); err != nil {
		return err
	}
	return a.grow(int64(more))
}

// holdRows reserves for the rows of a page.
func (a *allowance) holdRows(bytes int64) error {
	more := bytes - a.rows
	a.rows = bytes
	return a.grow(more)
}

// rowMemory is about what a row takes in a result and then in a reply, where it has two maps.
func (x *execution) rowMemory(key []byte) int64 {
	return int64(800 + 96*(len(x.shown)+len(x.shownParts)) + 3*len(key))
}
