package runs

import (
	"bytes"

	"counterd/base/block"
)

// head is a place in one run. It loads a block only once more than its first row is needed.
type head struct {
	r   *Reader
	run *Run
	// key is that of the current row, which is the block's row number at. It is valid if on is set.
	on  bool
	key []byte
	at  int

	entry            Entry
	hasEntry, loaded bool
	block            block.Block
	// columns has a merge's numbers for the block's columns.
	columns []int
	// A reader's memory does not last, so these have copies.
	stored, main, raw []byte
	reserved          int64
}

// enter moves to the start of the block that the reader has just looked for.
func (h *head) enter(found bool, e *Entry) bool {
	if h.on = found; found {
		h.entry, h.hasEntry, h.loaded = *e, true, false
		h.entry.Keep(&h.stored)
		h.moveTo(0)
	}
	return found
}

func (h *head) load() bool {
	if !h.loaded {
		if needed := h.entry.Memory(); needed > h.reserved && h.r.Reserve != nil && h.r.err == nil {
			h.r.err, h.reserved = h.r.Reserve(needed-h.reserved), needed
		}
		h.main = append(h.main[:0], h.r.main(&h.entry)...)
		if h.loaded = h.r.parse(&h.block, h.main) && h.r.LoadRaw(&h.entry, &h.block); h.loaded {
			h.raw = append(h.raw[:0], h.block.Raw...)
			h.block.Raw = h.raw
		}
	}
	h.on = h.on && h.loaded
	return h.loaded
}

func (h *head) moveTo(at int) {
	switch h.at, h.on = at, true; {
	case at == 0:
		h.key = append(h.key[:0], h.entry.First...)
	case at == h.entry.Rows-1:
		h.key = append(h.key[:0], h.entry.Last...)
	case h.load():
		h.key = h.block.AppendRow(h.key[:0], at)
	}
}

// find moves to the block that a row is in or before.
func (h *head) find(row []byte) bool {
	if h.hasEntry && bytes.Compare(h.entry.First, row) <= 0 && bytes.Compare(row, h.entry.Last) <= 0 {
		h.moveTo(0)
		return true
	}
	var e Entry
	return h.enter(h.r.Seek(h.run, row, &e), &e)
}

// seek moves to the first row that is not before one.
func (h *head) seek(row []byte) {
	if h.find(row) && bytes.Compare(h.entry.First, row) < 0 && h.load() {
		h.moveTo(h.block.Search(0, h.block.Rows, 0, row))
	}
}

// seekBefore moves to the last row that is before one.
func (h *head) seekBefore(row []byte) {
	var e Entry
	if h.find(row) && bytes.Compare(h.entry.First, row) < 0 {
		if h.load() {
			h.moveTo(h.block.Search(0, h.block.Rows, 0, row) - 1)
		}
	} else if h.enter(h.r.before(h.run, row, &e), &e) {
		h.moveTo(h.entry.Rows - 1)
	}
}

func (h *head) nextBlock() {
	e := h.entry
	h.enter(h.r.Next(h.run, &e), &e)
}

// step moves one row on, or with -1 back.
func (h *head) step(by int) {
	switch at := h.at + by; {
	case at == h.entry.Rows:
		h.nextBlock()
	case at < 0:
		var e Entry
		if h.enter(h.r.before(h.run, h.entry.First, &e), &e) {
			h.moveTo(h.entry.Rows - 1)
		}
	default:
		h.moveTo(at)
	}
}

// queue is the heads that are on a row, in the order in which a walk meets them.
type queue struct {
	heads []*head
	// direction is 1 or -1.
	direction int
}

// push adds a head if it is on a row.
func (q *queue) push(h *head) {
	if h.on {
		q.heads = append(q.heads, nil)
		copy(q.heads[1:], q.heads)
		q.heads[0] = h
		q.settle()
	}
}

// settle puts the first head in its place after it has moved.
func (q *queue) settle() {
	h := q.heads[0]
	if !h.on {
		q.heads = q.heads[:copy(q.heads, q.heads[1:])]
		return
	}
	low, high := 1, len(q.heads)
	for low < high {
		if middle := (low + high) / 2; bytes.Compare(q.heads[middle].key, h.key)*q.direction <= 0 {
			low = middle + 1
		} else {
			high = middle
		}
	}
	q.heads[copy(q.heads, q.heads[1:low])] = h
}
