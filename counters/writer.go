package counters

import (
	"errors"
	"slices"
	"sync/atomic"

	"counterd/base/datum"
	"counterd/counters/bucket"
	"counterd/engine"
)

// Writer turns one stream's summers into runs for the engine.
//
// Summers may add at any time. One goroutine makes the other calls, for each
// batch in this order: Seal, while no summer is adding; Tend; Runs; and, once the
// runs are committed, Committed. A sealed batch may not be given up, since later
// events have been judged against its ids.
type Writer struct {
	e      *engine.Engine
	stream *Stream
	ids    *idSet // nil without `id`

	// cutoffs holds each rule's stored expiry marks.
	cutoffs []cutoffs
	// oldest holds, for each rule, the first second that any of its sizes keeps.
	oldest []atomic.Int64
	// reached is a Unix second after the time of every event so far.
	reached atomic.Int64
	sorters sorterPool
}

// NewWriter returns the writer of a stream whose plan has been applied.
// idMemory bounds the filter that spares new ids a read from disk.
func NewWriter(e *engine.Engine, s *Stream, idMemory int64) (*Writer, error) {
	w := &Writer{e: e, stream: s, oldest: make([]atomic.Int64, len(s.Rules))}
	v, err := e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	for i, r := range s.Rules {
		marks, err := storedCutoffs(v, r.Table)
		if err != nil {
			return nil, err
		}
		w.cutoffs = append(w.cutoffs, marks)
		w.oldest[i].Store(r.cutoffsAt(marks, v.Time().Passed).oldest(r.Sizes))
	}
	extent, err := readExtent(v, s.Name)
	if err != nil {
		return nil, err
	}
	w.reached.Store(extent.until)
	if s.Def.ID != nil {
		w.ids = newIDSet(e, s.Name, s.Def.ID.Window, idMemory)
	}
	return w, nil
}

// Close stops the writer's background work.
func (w *Writer) Close() {
	if w.ids != nil {
		w.ids.stopRefill()
	}
}

func (w *Writer) oldestKept(rule int) int64 { return w.oldest[rule].Load() }

// reach notes an event's time, in Unix milliseconds, or zero for none.
func (w *Writer) reach(eventTime int64) {
	for old := w.reached.Load(); eventTime != 0 && old <= eventTime/1000 && !w.reached.CompareAndSwap(old, eventTime/1000+1); {
		old = w.reached.Load()
	}
}

// Seal ends a batch: ids claimed from now on belong to the next.
func (w *Writer) Seal() {
	if w.ids != nil {
		w.ids.seal()
	}
}

// Tend deletes the buckets and ids that have expired. Call it also when idle.
// No record from before the horizon is still to come.
func (w *Writer) Tend(horizon int64) error {
	now := w.e.Clock().Read()
	var err error
	for i, r := range w.stream.Rules {
		err = errors.Join(err, w.expire(i, r, now))
	}
	if w.ids != nil {
		err = errors.Join(err, w.ids.rotate(now, horizon))
	}
	return err
}

// partRows is the size from which a rule's rows are worth writing on several cores.
var partRows = 128 << 10

// Runs returns what the summers of the sealed batch add.
func (w *Writer) Runs(summers []*Summer) []engine.Run {
	runs := []engine.Run{coverageRun(w.stream.Name, summers)}
	if w.ids != nil {
		runs = append(runs, duplicatesRun(w.stream.Name, summers), w.ids.run(&w.sorters))
	}
	for i, r := range w.stream.Rules {
		runs = append(runs, rejectedRun(r, summers, &w.cutoffs[i]))
		rows := 0
		for _, s := range summers {
			rows += s.tables[i].count
		}
		parts := min(1+rows/partRows, engine.RunWriters)
		for _, size := range r.Sizes {
			for part := range parts {
				runs = append(runs, engine.Run{Table: r.Table, Family: Family, Prefix: size.String() + "/", Size: rows / parts,
					Cells: func(emit func([]byte, string, datum.Value)) { w.emit(summers, i, size, part, parts, emit) }})
			}
		}
	}
	return slices.DeleteFunc(runs, func(run engine.Run) bool { return run.Size == 0 })
}

// Committed says that the sealed batch is durable.
func (w *Writer) Committed() {
	if w.ids != nil {
		w.ids.committed()
	}
	w.sorters.trim()
}

// emit spells out a part of one size of one rule. Rows that several summers hold, or that
// fall in the same coarser bucket, are combined here.
func (w *Writer) emit(summers []*Summer, rule int, size bucket.Size, part, parts int, emit func([]byte, string, datum.Value)) {
	r, cutoff := w.stream.Rules[rule], w.cutoffs[rule][size]
	tables := make([]*rowTable, len(summers))
	for k := range summers {
		i := (k + part) % len(summers) // so that the parts share the work
		tables[i] = summers[i].spell(rule)
	}
	sorter := w.sorters.get()
	defer w.sorters.put(sorter)
	var from, until int64
	entries := sorter.sort(rowSet{tables, func(start int64) (int64, bool) {
		if start < from || start >= until {
			from, until = r.Calendar.Span(size, start)
		}
		return from, from >= cutoff
	}}, part, parts)

	var row, data []byte
	var total datum.Total
	from, until = 0, 0
	for untouched := entries; len(entries) > 0; {
		if len(untouched) >= len(entries) {
			ahead := min(64, len(entries))
			sorter.touch(entries[:ahead])
			untouched = entries[ahead:]
		}
		n := 1
		for n < len(entries) && entries[n].repeat {
			n++
		}
		start, group, cells := sorter.row(entries[0])
		if start < from || start >= until {
			from, until = r.Calendar.Span(size, start)
			row = r.Calendar.AppendName(row[:0], size, from)
		}
		row = append(row[:bucket.NameLen(size)], group...)
		for i := range r.cells {
			c, added := &r.cells[i], false
			if n == 1 {
				data, added = summers[entries[0].table].value(data[:0], c, cells)
			} else {
				total.Reset()
				for _, e := range entries[:n] {
					_, _, cells := sorter.row(e)
					if data, added = summers[e.table].value(data[:0], c, cells); added {
						total.Merge(datum.Value{Kind: c.Kind, Data: data})
					}
				}
				data, added = total.AppendData(data[:0]), total.Kind != 0
			}
			if added {
				emit(row, c.Name, datum.Value{Kind: c.Kind, Data: data})
			}
		}
		entries = entries[n:]
	}
}
