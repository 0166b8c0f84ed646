package query

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"counterd/base/datum"
	"counterd/counters/rowtable"
	"counterd/engine/scratch"
)

// groupVisitor receives the totals of a key in a period. Both are valid during the call.
type groupVisitor func(period int64, key []byte, totals []datum.Total) error

// groups is totals by period and key: in a hash table and, once that is too large, in sorted files.
type groups struct {
	// table has each group's place in totals, where it has width of them.
	table    rowtable.Table
	totals   []datum.Total
	width    int
	setBytes int
	sorter   rowtable.Sorter

	// The files have so many groups, and this is the size of the largest.
	files            scratch.Sorted
	spilled, largest int
}

func newGroups() groups { return groups{table: rowtable.New(4)} }

const totalSize = 32

// size returns about how many bytes the groups need.
func (g *groups) size() int { return totalSize*len(g.totals) + g.setBytes + g.table.Size() }

// peak returns what they need while their table grows.
func (g *groups) peak() int { return 2*g.size() - g.setBytes*7/8 - 5*g.table.LongBytes()/2 }

// mostGrowth returns about how much more that is with some new groups, whose keys are of a length.
func (g *groups) mostGrowth(groups, keyLength int) int {
	return 2 * groups * (96 + totalSize*g.width + keyLength)
}

func (g *groups) allocated() int { return totalSize*cap(g.totals) + g.table.Allocated() }

// place returns where a group's totals are, which it adds if it is new.
func (g *groups) place(period int64, key *[]byte) int32 {
	*key = slices.Grow(*key, rowtable.Padding)
	count := g.table.Count
	cell := g.table.Slot(g.table.KeyOf(period, *key), *key)[rowtable.HeaderSize:]
	if g.table.Count > count {
		binary.LittleEndian.PutUint32(cell, uint32(len(g.totals)))
		g.totals = slices.Grow(g.totals, g.width)[:len(g.totals)+g.width]
	}
	return int32(binary.LittleEndian.Uint32(cell))
}

// reset forgets the groups in memory.
func (g *groups) reset() {
	g.table.Reset()
	clear(g.totals)
	g.totals, g.setBytes = g.totals[:0], 0
}

// eachInMemory visits in order the groups that several have in memory, added together.
func eachInMemory(all []*groups, visit groupVisitor) error {
	tables := make([]*rowtable.Table, len(all))
	for i, g := range all {
		tables[i] = &g.table
	}
	sorter := &all[0].sorter
	totalsOf := func(e rowtable.Entry) (period int64, key []byte, totals []datum.Total) {
		period, key, cell := sorter.Row(e)
		return period, key, all[e.Value.Table].totals[binary.LittleEndian.Uint32(cell):][:all[0].width]
	}
	entries := sorter.Sort(rowtable.Set{Tables: tables, BucketOf: func(start int64) (int64, bool) { return start, true }}, 0, 1)
	for len(entries) > 0 {
		period, key, totals := totalsOf(entries[0])
		for entries = entries[1:]; len(entries) > 0 && entries[0].Value.Repeat; entries = entries[1:] {
			_, _, more := totalsOf(entries[0])
			for i := range more {
				totals[i].Add(&more[i])
			}
		}
		if err := visit(period, key, totals); err != nil {
			return err
		}
		clear(totals) // its sets may have grown
	}
	return nil
}

// spill moves the groups in memory to a file.
func (g *groups) spill(dir *scratch.Dir) error {
	f := dir.Create()
	g.files, g.spilled = append(g.files, f), g.spilled+g.table.Count
	var position, record []byte
	err := eachInMemory([]*groups{g}, func(period int64, key []byte, totals []datum.Total) error {
		position, record = appendPosition(position[:0], period, key), record[:0]
		for i := range totals {
			at := len(record) + 5
			record = totals[i].AppendData(append(record, byte(totals[i].Kind), 0, 0, 0, 0))
			binary.LittleEndian.PutUint32(record[at-4:], uint32(len(record)-at))
		}
		g.largest = max(g.largest, len(position)+len(record))
		return f.Add(position, record)
	})
	g.reset()
	return cmp.Or(err, f.Seal())
}

// eachInFiles visits in order the groups that have been spilled, added together.
func eachInFiles(ctx context.Context, files *scratch.Sorted, width int, visit groupVisitor) error {
	var last []byte
	totals := make([]datum.Total, width)
	visitLast := func() error {
		if last == nil {
			return nil
		}
		period, key := splitPosition(last)
		return visit(period, key, totals)
	}
	err := files.Merge(ctx, func(position, record []byte) error {
		if !bytes.Equal(position, last) {
			if err := visitLast(); err != nil {
				return err
			}
			for i := range totals {
				totals[i].Reset()
			}
			last = append(last[:0], position...)
		}
		for i := range totals {
			kind, end := datum.Kind(record[0]), 5+binary.LittleEndian.Uint32(record[1:])
			if kind != 0 {
				totals[i].Merge(datum.Value{Kind: kind, Data: record[5:end]})
			}
			record = record[end:]
		}
		return nil
	})
	if err != nil {
		return err
	}
	return visitLast()
}

const periodSize = 8

// appendPosition appends bytes that sort as rows do: by period, and then by key.
func appendPosition(dst []byte, period int64, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(dst, uint64(period)^1<<63), key...)
}

func splitPosition(position []byte) (period int64, key []byte) {
	return int64(binary.BigEndian.Uint64(position) ^ 1<<63), position[periodSize:]
}
