package sum

import (
	"encoding/binary"

	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/counters/bucket"
	"counterd/counters/rowtable"
	"counterd/counters/rules"
)

// Emit receives cells in order of row and counter. Its arguments are valid during the call.
type Emit = func(row []byte, counter string, v datum.Value)

// RowCount returns how many rows of a rule some aggregators hold, repeats included.
func RowCount(aggregators []*Aggregator, rule int) (rows int) {
	for _, a := range aggregators {
		rows += a.tables[rule].Count
	}
	return rows
}

// Selection is one of some about equal parts of a rule's rows, in the buckets of one size from a cutoff on.
type Selection struct {
	Rule        int
	Size        bucket.Size
	Cutoff      int64
	Part, Parts int
}

// EmitCells emits a selection of what some aggregators have summed. Rows that several hold, or that
// fall in the same coarser bucket, are combined. Calls may run at once, but nothing can be added until a reset.
func EmitCells(aggregators []*Aggregator, which Selection, sorters *rowtable.SorterPool, emit Emit) {
	rule, size, cutoff, part, parts := which.Rule, which.Size, which.Cutoff, which.Part, which.Parts
	r := aggregators[0].Rules[rule]
	tables := make([]*rowtable.Table, len(aggregators))
	for k := range aggregators {
		i := (k + part) % len(aggregators) // so that the parts share the work
		tables[i] = aggregators[i].table(rule)
	}
	sorter := sorters.Get()
	defer sorters.Put(sorter)
	var from, until int64
	entries := sorter.Sort(rowtable.Set{Tables: tables, BucketOf: func(start int64) (int64, bool) {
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
			sorter.Touch(entries[:ahead])
			untouched = entries[ahead:]
		}
		n := 1
		for n < len(entries) && entries[n].Value.Repeat {
			n++
		}
		start, group, cells := sorter.Row(entries[0])
		if start < from || start >= until {
			from, until = r.Calendar.Span(size, start)
			row = r.Calendar.AppendName(row[:0], size, from)
		}
		row = append(row[:bucket.NameLen(size)], group...)
		for i := range r.Cells {
			c, added := &r.Cells[i], false
			if n == 1 {
				data, added = aggregators[entries[0].Value.Table].value(data[:0], c, cells)
			} else {
				total.Reset()
				for _, e := range entries[:n] {
					_, _, cells := sorter.Row(e)
					if data, added = aggregators[e.Value.Table].value(data[:0], c, cells); added {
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

// table returns a rule's table, ready to be sorted and read by several goroutines.
func (a *Aggregator) table(rule int) *rowtable.Table {
	a.unpacked[rule].Do(func() { a.tables[rule].Rewrite(rules.UnpackGroup) })
	a.settled.Do(func() {
		for i := range a.sets {
			a.sets[i].Settle()
		}
	})
	return &a.tables[rule]
}

// value appends the data of a summed cell, and reports whether anything was added to it.
func (a *Aggregator) value(dst []byte, c *rules.Cell, cells []byte) ([]byte, bool) {
	cell := cells[c.Offset:]
	switch c.Kind {
	case datum.KindInt:
		count := binary.LittleEndian.Uint32(cell)
		return binary.AppendVarint(dst, int64(count)), count != 0
	case datum.KindUnique:
		if at := binary.LittleEndian.Uint32(cell); at != 0 {
			return a.sets[at-1].Encode(dst), true
		}
		return dst, false
	}
	return append(dst, cell[1:1+decimal.Size]...), cell[0] != 0
}
