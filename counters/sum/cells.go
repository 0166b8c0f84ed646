package sum

import (
	"bytes"
	"encoding/binary"

	"counterd/base/block"
	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/counters/bucket"
	"counterd/counters/rowtable"
	"counterd/counters/rules"
)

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

// AddRows gives a builder a selection of what some aggregators have summed. Rows that several hold, or that
// fall in the same coarser bucket, follow each other. Calls may run at once, but nothing can be added until a reset.
func AddRows(out *block.Builder, aggregators []*Aggregator, which Selection, sorters *rowtable.SorterPool) {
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

	columns, pieces := make([]int, len(r.Cells)), make([][]byte, 1+len(r.Def.By))
	for i := range r.Cells {
		columns[i] = out.Column(r.Cells[i].Name)
	}
	var data []byte
	from, until = 0, 0
	for i, e := range entries {
		if i%64 == 0 {
			sorter.Touch(entries[i:min(i+64, len(entries))])
		}
		start, group, cells := sorter.Row(e)
		if start < from || start >= until {
			from, until = r.Calendar.Span(size, start)
			pieces[0] = append(r.Calendar.AppendName(pieces[0][:0], size, from), group[:min(len(group), 1)]...)
		}
		cutGroup(pieces[1:], group)
		out.Pieces(pieces)
		for k := range r.Cells {
			c := &r.Cells[k]
			cell := cells[c.Offset:]
			switch n := binary.LittleEndian.Uint32(cell); {
			case c.Kind == datum.KindInt && n != 0:
				out.AddInt(columns[k], int64(n))
			case c.Kind == datum.KindUnique && n != 0:
				data = aggregators[e.Value.Table].sets[n-1].Encode(data[:0])
				out.Add(columns[k], datum.Value{Kind: c.Kind, Data: data})
			case cell[0] != 0:
				out.AddNumber(columns[k], c.Kind, decimal.Decode(cell[1:]))
			}
		}
	}
}

// cutGroup cuts a group after each slash, and leaves out what is before its first value.
func cutGroup(pieces [][]byte, group []byte) {
	from := 1
	for i := range pieces {
		to := len(group)
		if i+1 < len(pieces) {
			to = from + bytes.IndexByte(group[from:], '/') + 1
		}
		pieces[i], from = group[from:to], to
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
