package query

import (
	"bytes"
	"encoding/binary"
	"slices"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/counters/bucket"
	"counterd/counters/rowtable"
)

// visitor receives the totals of a key. Both are valid during the call.
type visitor func(key []byte, totals []datum.Total) error

// scanState is a query's working memory.
type scanState struct {
	spans          []span
	seek, row, key []byte
	onCell         bool

	// A pass takes the keys from low on and, if bounded, below high.
	low, high []byte
	bounded   bool

	// groups maps a key to its place in totals, plus one.
	groups   rowtable.Table
	padded   []byte
	totals   []datum.Total
	setBytes int
	sorter   rowtable.Sorter
	// The lower half is copied to these when the upper one is dropped.
	spareGroups rowtable.Table
	spareTotals []datum.Total
}

// size returns about how many bytes the groups take.
func (s *scanState) size() int {
	const totalSize = 32
	size := totalSize*len(s.totals) + s.setBytes
	if s.groups.Slots != nil {
		size += s.groups.Size()
	}
	return size
}

// beforeEvents is a time before every bucket that can hold an event, and still has a name.
const beforeEvents = -100 * 86400

func (x *execution) seekBucket(size bucket.Size, start int64, group string) {
	s := &x.scan
	s.seek = append(x.rollup.Calendar.AppendName(s.seek[:0], size, max(start, beforeEvents)), group...)
	s.onCell = x.cursor.SeekRow(s.seek)
}

// bucketAtCursor returns the start of the cursor's bucket, or Dusk if it is past those of a size.
func (x *execution) bucketAtCursor(size bucket.Size) int64 {
	if row := x.cursor.Row; x.scan.onCell && len(row) >= bucket.NameLen(size) {
		if start, ok := x.rollup.Calendar.ParseName(size, string(row[:bucket.NameLen(size)])); ok {
			return start
		}
	}
	return bucket.Dusk
}

// spend counts work against the query's limits.
func (x *execution) spend(cells int64) error {
	if x.scanned += cells; x.scanLimit > 0 && x.scanned > x.scanLimit {
		return fault.Limit.Errorf("the query would read over the limit of %d cells; narrow from and to, filter on the rollup's first field, "+
			"use a rollup with fewer fields or coarser buckets, or export it", x.scanLimit)
	}
	if err := x.holdGroups(); err != nil {
		return err
	}
	return x.ctx.Err()
}

// eachGroup visits the totals of some spans, in order of key from low on.
func (x *execution) eachGroup(spans []span, low []byte, visit visitor) error {
	s := &x.scan
	s.low, s.bounded = append(s.low[:0], low...), false
	single := len(spans) == 1 && x.rollup.Calendar.Ceil(spans[0].size, spans[0].from+1) == spans[0].to
	if x.leading && (single || len(x.shownParts) == 0) {
		return x.streamGroups(spans, visit)
	}
	for {
		if err := x.gatherGroups(spans, visit); err != nil || !s.bounded {
			return err
		}
		s.low, s.bounded = append(s.low[:0], s.high...), false
	}
}

// streamGroups is for rows that arrive in order of key.
func (x *execution) streamGroups(spans []span, visit visitor) error {
	s := &x.scan
	s.totals = slices.Grow(s.totals[:0], len(x.stored))[:len(x.stored)]
	open := false
	err := x.scanRows(spans, func(key []byte) (totals []datum.Total, err error) {
		if open && !x.whole && bytes.Equal(key, s.high) || open && len(key) == 0 {
			return s.totals, nil
		}
		if open {
			err = visit(s.high, s.totals)
		}
		for i := range s.totals {
			s.setBytes -= s.totals[i].SetSize()
			s.totals[i].Reset()
			s.setBytes += s.totals[i].SetSize()
		}
		s.high, open = append(s.high[:0], key...), true // unused as a bound here
		return s.totals, err
	})
	if err != nil || !open {
		return err
	}
	return visit(s.high, s.totals)
}

// gatherGroups makes one pass, lowering high whenever it has gathered too much.
func (x *execution) gatherGroups(spans []span, visit visitor) error {
	s := &x.scan
	if s.groups.Slots == nil {
		s.groups = rowtable.New(4)
	}
	s.groups.Reset()
	s.totals, s.setBytes = s.totals[:0], 0
	err := x.scanRows(spans, func(key []byte) ([]datum.Total, error) {
		tooMany := x.leading && x.wanted > 0 && s.groups.Count >= 2*x.wanted
		if s.groups.Count > 1 && (tooMany || s.size() > x.groupMemory) {
			if x.dropUpperHalf(); bytes.Compare(key, s.high) >= 0 {
				return nil, nil
			}
		}
		return x.totalsOf(key), nil
	})
	if err != nil {
		return err
	}
	for _, e := range x.sortedGroups() {
		_, key, cells := s.sorter.Row(e)
		if err := visit(key, x.totalsAt(s.totals, cells)); err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) totalsOf(key []byte) []datum.Total {
	s := &x.scan
	s.padded = slices.Grow(append(s.padded[:0], key...), rowtable.Padding)
	cells := s.groups.Slot(s.groups.KeyOf(0, s.padded), s.padded)[rowtable.HeaderSize:]
	if binary.LittleEndian.Uint32(cells) == 0 {
		binary.LittleEndian.PutUint32(cells, uint32(len(s.totals)+1))
		s.totals = append(s.totals, make([]datum.Total, len(x.stored))...)
	}
	return x.totalsAt(s.totals, cells)
}

func (x *execution) totalsAt(totals []datum.Total, cells []byte) []datum.Total {
	return totals[binary.LittleEndian.Uint32(cells)-1:][:len(x.stored)]
}

func (x *execution) sortedGroups() []rowtable.Entry {
	groups := x.scan.groups // a copy, which outlives a replacement
	return x.scan.sorter.Sort(rowtable.Set{Tables: []*rowtable.Table{&groups}, BucketOf: func(int64) (int64, bool) { return 0, true }}, 0, 1)
}

func (x *execution) dropUpperHalf() {
	s := &x.scan
	entries, totals := x.sortedGroups(), s.totals
	if s.spareGroups.Slots == nil {
		s.spareGroups = rowtable.New(4)
	}
	s.spareGroups.Reset()
	s.groups, s.spareGroups, s.totals, s.spareTotals, s.setBytes = s.spareGroups, s.groups, s.spareTotals[:0], totals, 0
	for _, e := range entries[:len(entries)/2] {
		_, key, cells := s.sorter.Row(e)
		kept := x.totalsAt(totals, cells)
		copy(x.totalsOf(key), kept)
		for i := range kept {
			s.setBytes += kept[i].SetSize()
		}
	}
	_, high, _ := s.sorter.Row(entries[len(entries)/2])
	s.high, s.bounded = append(s.high[:0], high...), true
	clear(totals) // which may hold large sets
}

// scanRows merges each wanted row of some spans into the totals that totalsFor
// gives for its key; nil leaves the row out.
func (x *execution) scanRows(spans []span, totalsFor func(key []byte) ([]datum.Total, error)) error {
	s := &x.scan
	for _, span := range spans {
		start := span.from
		if start <= beforeEvents {
			start = x.storedFrom(span.size, start)
		}
		for start < span.to && len(x.ranges) > 0 {
			for _, r := range x.ranges {
				if x.leading && string(s.low) > r.from {
					r.from = string(s.low)
				}
				if r.from < r.to {
					x.seekBucket(span.size, start, r.from)
					if err := x.scanRange(bucket.NameLen(span.size), r.to, totalsFor); err != nil {
						return err
					}
				}
			}
			_, next := x.rollup.Calendar.Span(span.size, start)
			if next < span.to && (!s.onCell || !bytes.HasPrefix(x.cursor.Row, s.seek[:min(len(s.seek), bucket.NameLen(span.size))])) {
				next = x.storedFrom(span.size, next) // leap over empty buckets
			}
			start = next
		}
	}
	return x.cursor.Err()
}

// seekCost is about how many cells can be read in the time of one seek.
const seekCost = 16

// scanRange reads the bucket that was sought, up to a group.
func (x *execution) scanRange(nameLen int, to string, totalsFor func(key []byte) ([]datum.Total, error)) error {
	s, c := &x.scan, x.cursor
	name := s.seek[:nameLen]
	cells := int64(seekCost)
	for s.onCell && len(c.Row) >= nameLen && string(c.Row[:nameLen]) == string(name) && (to == "0" || string(c.Row[nameLen:]) < to) {
		s.row = append(s.row[:0], c.Row...)
		key, wanted := s.row[nameLen:], true
		if !x.whole {
			s.key, wanted = x.keyOf(s.key[:0], key)
			key = s.key
		}
		if wanted && s.bounded && bytes.Compare(key, s.high) >= 0 {
			if wanted = false; x.leading {
				break
			}
		}
		var totals []datum.Total
		if wanted && (x.leading || bytes.Compare(key, s.low) >= 0) {
			var err error
			if totals, err = totalsFor(key); err != nil {
				return err
			}
		}
		for at := 0; ; {
			for at < len(totals) && x.stored[at] != string(c.Qualifier) && x.stored[at] < string(c.Qualifier) {
				at++
			}
			if at < len(totals) && x.stored[at] == string(c.Qualifier) {
				s.setBytes -= totals[at].SetSize()
				totals[at].Merge(c.Value)
				s.setBytes += totals[at].SetSize()
				at++
			}
			cells += 1 + int64(len(c.Value.Data))/256 // a sketch is the work of many
			if s.onCell = c.Next(); !s.onCell || !bytes.Equal(c.Row, s.row) {
				break
			}
		}
		if cells += int64(len(s.row)+len(totals)) / 256; cells >= 1024 { // a long row is the work of many too
			if err := x.spend(cells); err != nil {
				return err
			}
			cells = 0
		}
	}
	return x.spend(cells)
}
