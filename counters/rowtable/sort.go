package rowtable

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sync"

	"counterd/base/radix"
)

// Entry stands for a row while rows are sorted.
type Entry = radix.Entry[rowRef]

// rowRef says where a row is.
type rowRef struct {
	offset uint32
	Table  uint16
	// Repeat is set on a row that has the bucket and group of the one before.
	Repeat bool
}

const sortEntrySize = 16

type sortBucket struct {
	start int64
	rank  uint64
	kept  bool
}

// Sorter puts the rows of several tables in the order of a rollup's table.
// It compares eight bytes at a time as numbers, which is several times as fast
// as comparing rows scattered through memory.
type Sorter struct {
	tables           []*Table
	entries, scratch []Entry
	buckets          []sortBucket
	starts           []int64
	// used is the most entries needed since it was last cleared.
	used int
	sink byte
}

// reserve empties the sorter and makes room for count entries.
func (s *Sorter) reserve(count int) {
	s.used = max(s.used, count)
	if count > min(cap(s.entries), cap(s.scratch)) {
		s.entries, s.scratch = make([]Entry, 0, count+count/8), make([]Entry, 0, count+count/8)
	}
	s.entries, s.scratch = s.entries[:0], s.scratch[:count]
}

// Set is the rows of several tables, under the buckets of one size.
type Set struct {
	Tables []*Table
	// BucketOf maps a row's start to its bucket's, or drops the row.
	BucketOf func(start int64) (int64, bool)
}

// rowBound is a place in the order of rows.
type rowBound struct {
	bucket int64
	group  []byte
}

func (b *rowBound) compare(bucket int64, group []byte) int {
	if b.bucket != bucket {
		return cmp.Compare(b.bucket, bucket)
	}
	return bytes.Compare(b.group, group)
}

// share returns the bounds of one of some about equal parts, with nil for an open end.
func (set Set) share(part, parts int) (from, to *rowBound) {
	if parts == 1 {
		return nil, nil
	}
	// Slots are in random order, so the first of each table are a fair sample.
	var sample []rowBound
	for _, t := range set.Tables {
		first := *t
		first.Slots = t.Slots[:t.capacity/256*uint64(t.Stride)]
		first.each(func(offset int, _ uint32) {
			start, group, _ := t.row(uint32(offset))
			start, _ = set.BucketOf(start)
			sample = append(sample, rowBound{start, group})
		})
	}
	slices.SortFunc(sample, func(a, b rowBound) int { return a.compare(b.bucket, b.group) })
	sample = append(sample, rowBound{bucket: math.MaxInt64})
	if part > 0 {
		from = &sample[len(sample)*part/parts]
	}
	if part+1 < parts {
		to = &sample[len(sample)*(part+1)/parts]
	}
	return from, to
}

// Sort returns one of some parts of the rows, in order of bucket and group. The
// result lasts until the next call.
func (s *Sorter) Sort(set Set, part, parts int) []Entry {
	count := 0
	s.tables, s.buckets, s.starts = set.Tables, s.buckets[:0], s.starts[:0]
	for _, t := range set.Tables {
		count += t.Count
		for _, start := range t.starts[1:] {
			start, kept := set.BucketOf(start)
			s.buckets, s.starts = append(s.buckets, sortBucket{start: start, kept: kept}), append(s.starts, start)
		}
	}
	// The first pass sorts by a bucket's rank, in as few bytes as that takes, and by the start of the group.
	slices.Sort(s.starts)
	s.starts = slices.Compact(s.starts)
	for i := range s.buckets {
		rank, _ := slices.BinarySearch(s.starts, s.buckets[i].start)
		s.buckets[i].rank = uint64(rank)
	}
	rankBits := uint(bits.Len(uint(max(len(s.starts), 1)-1))+7) &^ 7
	s.reserve(count / parts)
	from, to := set.share(part, parts)
	buckets := s.buckets
	for i, t := range set.Tables {
		t.each(func(offset int, number uint32) {
			b, group := buckets[number-1], t.group(t.Slots[offset:])
			if !b.kept || from != nil && from.compare(b.start, group) > 0 || to != nil && to.compare(b.start, group) <= 0 {
				return
			}
			key := b.rank<<(64-rankBits) | wordAt(group, 1)>>rankBits // every group starts with a slash
			s.entries = append(s.entries, Entry{Key: key, Value: rowRef{offset: uint32(offset), Table: uint16(i)}})
		})
		buckets = buckets[len(t.starts)-1:]
	}
	s.scratch = slices.Grow(s.scratch[:0], len(s.entries))[:len(s.entries)]
	s.refine(s.entries, 9-int(rankBits/8))
	return s.entries
}

// Row returns an entry's row.
func (s *Sorter) Row(e Entry) (start int64, group, cells []byte) {
	return s.tables[e.Value.Table].row(e.Value.offset)
}

// refine sorts by key, then each tie by the groups' bytes from depth on.
func (s *Sorter) refine(entries []Entry, depth int) {
	radix.Sort(entries, s.scratch)
	touched := 0
	for tie := range radix.Ties(entries) {
		// Small ties would each wait for their own rows.
		if at := cap(entries) - cap(tie); at >= touched && len(tie) < touchAhead && len(entries) > touchAhead {
			touched = min(at+touchAhead, len(entries))
			s.Touch(entries[at:touched])
		}
		s.breakTie(tie, depth)
	}
}

const touchAhead = 64

// Touch starts fetching some rows from memory, all at once.
func (s *Sorter) Touch(entries []Entry) {
	var sink byte
	for _, e := range entries {
		sink += s.tables[e.Value.Table].touch(int(e.Value.offset))
	}
	for _, e := range entries {
		if t := s.tables[e.Value.Table]; len(t.long) > 0 {
			sink += t.group(t.Slots[e.Value.offset:])[:1][0]
		}
	}
	s.sink = sink
}

func (s *Sorter) breakTie(tie []Entry, depth int) {
	longest := 0
	for i := range tie {
		_, group, _ := s.Row(tie[i])
		longest = max(longest, len(group))
		tie[i].Key = wordAt(group, depth)
	}
	if longest > depth {
		s.refine(tie, depth+8)
		return
	}
	// The groups are equal but for any zero bytes at their ends.
	for i := range tie {
		_, group, _ := s.Row(tie[i])
		tie[i].Key = uint64(len(group))
	}
	radix.Sort(tie, s.scratch)
	for i := 1; i < len(tie); i++ {
		tie[i].Value.Repeat = tie[i].Key == tie[i-1].Key
	}
}

// wordAt returns eight bytes of b, padded with zeros, as a number that sorts as they do.
func wordAt(b []byte, at int) uint64 {
	b = b[min(at, len(b)):]
	return bits.ReverseBytes64(binary.LittleEndian.Uint64(b[:8]) & blockMasks[min(len(b), 8)][0])
}

// SorterPool lends sorters to the runs of a commit, which may be written side by side.
type SorterPool struct {
	mu   sync.Mutex
	idle []*Sorter
}

// Get lends a sorter.
func (p *SorterPool) Get() *Sorter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return new(Sorter)
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return s
}

// Put takes one back.
func (p *SorterPool) Put(s *Sorter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.tables, p.idle = nil, append(p.idle, s)
}

// Trim frees the sorters that have been far larger than needed since the last call.
func (p *SorterPool) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(s *Sorter) bool { return cap(s.entries) > 1<<16 && s.used < cap(s.entries)/8 })
	for _, s := range p.idle {
		s.used = 0
	}
}

// Free frees all that are not lent.
func (p *SorterPool) Free() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = nil
}
