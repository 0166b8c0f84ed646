package query

import (
	"bytes"
	"slices"
	"sync"

	"counterd/base/block"
	"counterd/counters/bucket"
	"counterd/engine/runs"
)

// worker adds blocks up into groups of its own, on one goroutine.
type worker struct {
	groups
	x      *execution
	reader *runs.Reader

	task
	block   block.Block
	grouper *block.Grouper
	columns []*block.Column
	hasRaw  bool
	// passes has a filter for each of the query's, which is whole if tested is set.
	passes []block.Filter
	tested []bool
	key    []byte
	places []int32
	// lastPlace is where in its block the last range began, from 0 to 1.
	lastPlace float64

	// work has not been spent yet. held has been reserved, for the groups and for blockMemory.
	work              int64
	held, blockMemory int
}

// workerMemory is about what a worker holds beside its groups.
const workerMemory = 128 << 10

var workers = sync.Pool{New: func() any { return &worker{groups: newGroups()} }}

func (x *execution) newWorker() *worker {
	w := workers.Get().(*worker)
	w.x, w.reader, w.grouper, w.width = x, x.view.RunReader(), block.NewGrouper(), len(x.stored)
	w.passes, w.tested = slices.Grow(w.passes[:0], len(x.tests))[:len(x.tests)], make([]bool, len(x.tests))
	x.workers = append(x.workers, w)
	return w
}

func (w *worker) close() {
	w.reader.Close()
	w.grouper.Release()
	w.files.Remove()
	if w.reset(); w.allocated()+cap(w.buffer) <= 1<<20 {
		w.x, w.reader, w.grouper, w.task, w.block, w.columns = nil, nil, nil, task{buffer: w.buffer}, block.Block{}, nil
		w.work, w.held, w.blockMemory, w.spilled, w.largest = 0, 0, 0, 0, 0
		workers.Put(w)
	}
}

// run takes tasks until there are none, and calls then after each.
func (w *worker) run(then func()) (err error) {
	for err == nil && w.x.source.next(&w.task) {
		if err = w.addBlock(); err == nil {
			err = w.x.spend(w)
		}
		then()
	}
	if err != nil {
		w.x.source.stop()
	}
	return err
}

// findColumns reports whether the block has all that the query reads.
func (w *worker) findColumns() (all bool) {
	w.columns, w.hasRaw, all = w.columns[:0], false, true
	for _, name := range w.x.stored {
		c := w.block.Column(name)
		w.columns, w.hasRaw, all = append(w.columns, c), w.hasRaw || c != nil && c.IsRaw(), all && c != nil
	}
	return all
}

// useSummary reports whether some totals of the block answer for its rows.
func (w *worker) useSummary() bool {
	return w.reader.LoadSummary(&w.Entry, w.x.fields, &w.block) && (w.findColumns() || w.RawBytes() == 0)
}

func (w *worker) addBlock() error {
	x, b := w.x, &w.block
	if w.work += summaryWork; !w.useSummary() {
		w.blockMemory = max(int(w.Memory())/2-workerMemory, 0)
		if err := x.hold(w, 0); err != nil {
			return err
		}
		if !w.reader.Load(&w.Entry, b) {
			return w.reader.Err()
		}
		w.work += blockWork
		w.findColumns()
	}
	clear(w.tested)
	from, to := 0, b.Rows
	if bytes.Compare(w.First, w.start) < 0 {
		from = b.Search(from, to, 0, w.start)
	}
	if bytes.Compare(w.Last, w.end) >= 0 {
		to = b.Search(from, to, 0, w.end)
	}
	everyGroup := x.allGroups && w.low == nil && w.high == nil
	// Small buckets of one period are added up together.
	together := everyGroup && b.Fields[0].Entries*256 > b.Rows && w.task.size != x.every
	for end := 0; from < to; from = end {
		period, until := x.periodOf(w.task.size, b.Fields[0].Piece(from))
		var err error
		switch end = min(b.SectionEnd(from), to); {
		case together:
			if end = to; x.result.Series {
				w.key = x.rollup.Calendar.AppendName(w.key[:0], w.task.size, until)
				end = b.Search(from+1, to, 0, w.key)
			}
			err = w.addRows(period, from, end, false)
		case everyGroup:
			err = w.addRows(period, from, end, x.leading)
		default:
			err = w.addRanges(period, from, end)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// periodOf returns the bounds of the period that has a stored bucket.
func (x *execution) periodOf(size bucket.Size, name []byte) (start, end int64) {
	if x.result.Series {
		start = x.rollup.Calendar.StartOf(size, name)
	}
	return x.zone.Span(x.every, start)
}

// addRanges adds the wanted groups among some rows of one bucket.
func (w *worker) addRanges(period int64, from, to int) error {
	b := &w.block
	if w.low != nil {
		from = b.Search(from, to, 1, w.low)
	}
	if w.high != nil {
		to = b.Search(from, to, 1, w.high)
	}
	for ranges := w.x.ranges; from < to && len(ranges) > 0; ranges = ranges[1:] {
		if len(ranges) > 1 {
			w.key = b.AppendRow(w.key[:0], from)
			if ranges = rangesFrom(ranges, w.key[len(b.Fields[0].Piece(from)):]); len(ranges) == 0 {
				break
			}
		}
		end := to
		if w.key = append(w.key[:0], ranges[0].from...); len(w.key) > 0 {
			// Buckets are much alike, so a group is about as far through this one as through the last.
			from = b.SearchNear(from, to, 1, w.key, int(w.lastPlace*float64(b.Rows)))
			w.lastPlace = float64(from) / float64(b.Rows)
		}
		if w.key = append(w.key[:0], ranges[0].to...); len(w.key) > 0 {
			end = b.SearchNear(from, to, 1, w.key, from+8)
		}
		if err := w.addRows(period, from, end, w.x.leading); err != nil {
			return err
		}
		from = end
	}
	return nil
}

// rawRows is how many rows of sets are added between two looks at their size.
const rawRows = 64

func (w *worker) addRows(period int64, from, to int, adjacent bool) error {
	x, b, g := w.x, &w.block, w.grouper
	for end := to; from < to; from = end {
		if w.hasRaw {
			end = min(from+rawRows, to)
		}
		g.Select(b, from, end)
		for i := range x.tests {
			g.Keep(x.tests[i].field, w.filter(i, from, end))
		}
		members := g.Group(x.keyFields, adjacent)
		if w.work += int64((end-from)*(1+len(w.columns)) + groupWork*len(members)); len(members) == 0 {
			continue
		}
		if x.turn == nil { // it may wait for memory, and must not hold what it has not reserved meanwhile
			if err := x.hold(w, w.mostGrowth(len(members), len(w.First))); err != nil {
				return err
			}
		}
		w.places = w.places[:0]
		for _, row := range members {
			if w.key = w.key[:0]; len(x.keyFields) > 0 {
				w.key = append(w.key, '/')
			}
			for _, field := range x.keyFields {
				w.key = append(w.key, b.Fields[field].Piece(int(row))...)
			}
			w.places = append(w.places, w.place(period, &w.key))
		}
		if w.hasRaw && b.Raw == nil {
			if w.work += int64(w.RawBytes()); !w.reader.LoadRaw(&w.Entry, b) {
				return w.reader.Err()
			}
		}
		for i, c := range w.columns {
			if c == nil {
				continue
			}
			// A small set may become a whole sketch, so each column of them can add much.
			if w.setBytes += g.Fold(c, w.totals[i:], w.places); c.IsRaw() && i+1 < len(w.columns) {
				if err := x.hold(w, 0); err != nil {
					return err
				}
			}
		}
		if err := w.holdOrSpill(); err != nil {
			return err
		}
	}
	return nil
}

// holdOrSpill reserves for the groups, or moves them to a file if they are too many for that.
func (w *worker) holdOrSpill() error {
	x, size := w.x, w.size()
	err := x.hold(w, 0)
	if w.table.Count == 1 || err == nil && size <= x.groupMemory/x.mostWorkers || err != nil && (!isShortage(err) || size < enough || x.turn == nil) {
		return err
	}
	w.work += heavyWork
	if err := x.spend(w); err != nil {
		return err
	}
	return w.spill(x.scratch)
}

// filter returns one that holds at least for some rows. It tests each value only once, unless the rows are fewer.
func (w *worker) filter(i, from, to int) *block.Filter {
	test, pass := &w.x.tests[i], &w.passes[i]
	f := &w.block.Fields[test.field]
	switch {
	case w.tested[i]:
	case to-from < f.Entries:
		for row := from; row < to; row++ {
			pass[f.Code(row)] = test.passes(f.Piece(row))
		}
	default:
		for code := range f.Entries {
			pass[code] = test.passes(f.Entry(code))
		}
		w.tested[i] = true
	}
	return pass
}
