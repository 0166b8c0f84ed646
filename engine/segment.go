package engine

import (
	"bytes"
	"slices"
	"sort"
)

// segment is merge operands in order of key, each key once. It is never modified
// once it is pending.
type segment struct {
	// data holds each cell's key and stored value, both sized; cells has their offsets, in order of key.
	data  []byte
	cells []uint32
}

// maxSegmentBytes keeps offsets well within their 32 bits.
const maxSegmentBytes = 1 << 30

func (s *segment) add(key, stored []byte) {
	s.cells = append(s.cells, uint32(len(s.data)))
	s.data = appendSized(appendSized(s.data, key), stored)
}

func (s *segment) key(i int) []byte {
	key, _ := cutSized(s.data[s.cells[i]:])
	return key
}

func (s *segment) cell(i int) (key, stored []byte) {
	key, rest := cutSized(s.data[s.cells[i]:])
	stored, _ = cutSized(rest)
	return key, stored
}

// search returns the number of the first cell that is not before key.
func (s *segment) search(key []byte) int {
	return sort.Search(len(s.cells), func(i int) bool { return bytes.Compare(s.key(i), key) >= 0 })
}

func (s *segment) compare(a, b uint32) int {
	first, _ := cutSized(s.data[a:])
	second, _ := cutSized(s.data[b:])
	return bytes.Compare(first, second)
}

// sortRuns puts in order a segment that was filled from sorted runs, which end
// before the given cells. It fails if they overlap.
func (s *segment) sortRuns(ends []int) bool {
	var runs [][]uint32
	from := 0
	for _, to := range ends {
		if from < to {
			runs, from = append(runs, s.cells[from:to]), to
		}
	}
	slices.SortFunc(runs, func(a, b []uint32) int { return s.compare(a[0], b[0]) })
	s.cells = slices.Concat(runs...)
	for i := 1; i < len(s.cells); i++ {
		if s.compare(s.cells[i-1], s.cells[i]) >= 0 {
			return false
		}
	}
	return true
}

// parseSegment makes a segment again from its data.
func parseSegment(data []byte) segment {
	s := segment{data: data}
	for rest := data; len(rest) > 0; {
		s.cells = append(s.cells, uint32(len(data)-len(rest)))
		_, rest = cutSized(rest)
		_, rest = cutSized(rest)
	}
	slices.SortFunc(s.cells, s.compare)
	return s
}

// segmentWalk visits the cells of several segments in order, either way, and
// folds those that share a key.
type segmentWalk struct {
	// key and stored are the current cell, which lasts until the next move. At the end, key is nil.
	key, stored []byte

	heads  []walkHead
	step   int
	merger cellMerger
}

// walkHead is the first cell of a segment that the walk has not used. Past the end, its key is nil.
type walkHead struct {
	*segment
	at          int
	key, stored []byte
}

func (h *walkHead) moveTo(at int) {
	if h.at, h.key = at, nil; uint(at) < uint(len(h.cells)) {
		h.key, h.stored = h.cell(at)
	}
}

func newSegmentWalk(pending []*pendingCells) *segmentWalk {
	w := &segmentWalk{heads: make([]walkHead, len(pending))}
	for i, p := range pending {
		w.heads[i].segment = &p.segment
	}
	return w
}

// seek moves to the first cell that is not before key if step is 1, and to the last that is if -1.
func (w *segmentWalk) seek(key []byte, step int) {
	w.step = step
	for i := range w.heads {
		w.heads[i].moveTo(w.heads[i].search(key) + min(step, 0))
	}
	w.next()
}

func (w *segmentWalk) next() {
	var room [16]*walkHead
	nearest := room[:0]
	for i := range w.heads {
		h := &w.heads[i]
		if h.key == nil {
			continue
		}
		if len(nearest) > 0 {
			if order := bytes.Compare(h.key, nearest[0].key) * w.step; order > 0 {
				continue
			} else if order < 0 {
				nearest = nearest[:0]
			}
		}
		nearest = append(nearest, h)
	}
	if w.key = nil; len(nearest) == 0 {
		return
	}
	w.key, w.stored = nearest[0].key, nearest[0].stored
	for _, h := range nearest {
		if len(nearest) > 1 {
			w.merger.fold(h.stored)
		}
		h.moveTo(h.at + w.step)
	}
	if len(nearest) > 1 {
		w.stored = w.merger.result()
	}
}
