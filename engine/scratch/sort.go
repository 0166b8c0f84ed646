package scratch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"counterd/base/radix"
	"counterd/base/sized"
)

// Visitor receives a record, which is valid during the call.
type Visitor = func(key, value []byte) error

// Sorted is files that each have their records in order of key.
type Sorted []*File

// fanIn is how many files are read at once.
const fanIn = 16

// MergeMemory returns about what Merge holds, given the size of the largest record.
func (s Sorted) MergeMemory(largest int) int { return (min(len(s), fanIn) + 1) * (Memory + 2*largest) }

// Merge visits the records of all the files in order.
func (s *Sorted) Merge(ctx context.Context, visit Visitor) error {
	for len(*s) > fanIn {
		some, out := (*s)[:min(len(*s)-fanIn+1, fanIn)], (*s)[0].dir.Create()
		err := cmp.Or(some.merge(ctx, out.Add), out.Seal())
		*s = append((*s)[len(some):], out)
		if some.Remove(); err != nil {
			return err
		}
	}
	return s.merge(ctx, visit)
}

func (s Sorted) merge(ctx context.Context, visit Visitor) (err error) {
	var heads []*Reader // in order of key
	advance := func(r *Reader) {
		if r.Next() {
			at, _ := slices.BinarySearchFunc(heads, r, func(a, b *Reader) int { return bytes.Compare(a.Key, b.Key) })
			heads = slices.Insert(heads, at, r)
		}
		err = cmp.Or(err, r.Err)
	}
	for _, f := range s {
		advance(f.Read(0))
	}
	for n := 0; len(heads) > 0 && err == nil; n++ {
		r := heads[0]
		if err = visit(r.Key, r.Value); n%1024 == 0 {
			err = cmp.Or(err, ctx.Err())
		}
		heads = slices.Delete(heads, 0, 1)
		advance(r)
	}
	return err
}

// Remove deletes the files.
func (s *Sorted) Remove() {
	for _, f := range *s {
		f.Remove()
	}
	*s = nil
}

// Sorter puts records in order of key, on disk once they take more than MaxMemory.
type Sorter struct {
	Dir       *Dir
	MaxMemory int
	// Limit, if set, says that only the first so many records are wanted.
	Limit int

	records []byte
	// entries have the offsets of the records.
	entries, scratch []radix.Entry[uint32]
	// bound is the last key that can be among the first Limit, or nil.
	bound []byte
	files Sorted
}

// Memory returns about how many bytes it holds, or will to sort.
func (s *Sorter) Memory() int { return 2*len(s.records) + 48*len(s.entries) }

// Wants reports whether a record may be among the first Limit.
func (s *Sorter) Wants(key []byte) bool { return s.bound == nil || bytes.Compare(key, s.bound) <= 0 }

// Add takes a copy of a record.
func (s *Sorter) Add(key, value []byte) error {
	s.entries = append(s.entries, radix.Entry[uint32]{Value: uint32(len(s.records))})
	s.records = appendRecord(s.records, key, value)
	switch {
	case s.Memory() > s.MaxMemory:
		return s.spill()
	case s.Limit > 0 && len(s.entries) > 2*s.Limit+16:
		s.sort()
		kept := make([]byte, 0, len(s.records))
		for i, e := range s.entries {
			key, value := s.record(e)
			s.entries[i].Value, kept = uint32(len(kept)), appendRecord(kept, key, value)
		}
		s.records = kept
	}
	return nil
}

func (s *Sorter) record(e radix.Entry[uint32]) (key, value []byte) {
	key, rest := sized.Cut(s.records[e.Value:])
	value, _ = sized.Cut(rest)
	return key, value
}

// sort orders the records in memory, and drops those past the limit.
func (s *Sorter) sort() {
	s.scratch = slices.Grow(s.scratch[:0], len(s.entries))[:len(s.entries)]
	if s.sortFrom(s.entries, 0); s.Limit > 0 && len(s.entries) >= s.Limit {
		s.entries = s.entries[:s.Limit]
		last, _ := s.record(s.entries[s.Limit-1])
		s.bound = append(s.bound[:0], last...)
	}
}

// sortFrom orders records whose keys agree up to a depth, eight bytes at a time.
func (s *Sorter) sortFrom(entries []radix.Entry[uint32], depth int) {
	if len(entries) < 16 || depth > 64 {
		slices.SortFunc(entries, func(a, b radix.Entry[uint32]) int {
			x, _ := sized.Cut(s.records[a.Value:])
			y, _ := sized.Cut(s.records[b.Value:])
			return bytes.Compare(x, y)
		})
		return
	}
	for i, e := range entries {
		var word [8]byte
		key, _ := sized.Cut(s.records[e.Value:])
		copy(word[:], key[min(depth, len(key)):])
		entries[i].Key = binary.BigEndian.Uint64(word[:])
	}
	radix.Sort(entries, s.scratch)
	for tie := range radix.Ties(entries) {
		s.sortFrom(tie, depth+8)
	}
}

func (s *Sorter) each(visit Visitor) error {
	s.sort()
	for _, e := range s.entries {
		if err := visit(s.record(e)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sorter) spill() error {
	f := s.Dir.Create()
	s.files = append(s.files, f)
	err := cmp.Or(s.each(f.Add), f.Seal())
	s.records, s.entries = s.records[:0], s.entries[:0]
	return err
}

// Each visits the records in order. Past the first Limit, some may be left out.
func (s *Sorter) Each(ctx context.Context, visit Visitor) error {
	if len(s.files) == 0 {
		return s.each(visit)
	}
	if err := s.spill(); err != nil {
		return err
	}
	s.records, s.entries, s.scratch = nil, nil, nil
	return s.files.Merge(ctx, visit)
}

// Close deletes the sorter's files.
func (s *Sorter) Close() { s.files.Remove() }
