package query

import (
	"bytes"
	"sort"
	"sync"

	"counterd/counters/bucket"
	"counterd/engine/runs"
)

// source hands workers the blocks that may have rows of a slice. It reads only the index.
type source struct {
	mu     sync.Mutex
	reader *runs.Reader
	list   runs.List
	*grouping

	spans []spanRows
	// The slice has the keys from low on and, if it is set, below high. Both lack their first slash.
	low, high []byte
	// quota, if set, lowers high so that the slice has no more blocks of one bucket of one run.
	quota int

	// at counts through each span of each run. on is set while entry is one of its blocks.
	at      int
	on      bool
	entry   runs.Entry
	skipTo  []byte
	bucket  []byte
	counted int
}

// spanRows is the rows of a span, from start up to end.
type spanRows struct {
	size       bucket.Size
	start, end []byte
}

// task is a block, and the rows of it that are wanted.
type task struct {
	runs.Entry
	*spanRows
	low, high []byte
	buffer    []byte
}

func (s *source) start(spans []spanRows, low []byte, quota int) {
	s.spans, s.low, s.high, s.quota, s.at, s.on = spans, nil, nil, quota, 0, false
	if len(low) > 0 {
		s.low = low[1:]
	}
}

// stop makes the source end early.
func (s *source) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spans = nil
}

// next reports whether there is another task.
func (s *source) next(t *task) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := &s.entry; s.at < len(s.list)*len(s.spans); {
		run, span := &s.list[s.at/len(s.spans)], &s.spans[s.at%len(s.spans)]
		switch {
		case !s.on:
			s.on, s.bucket = s.reader.Seek(run, span.start, e), s.bucket[:0]
		case len(s.skipTo) > 0:
			s.on = s.reader.Seek(run, s.skipTo, e)
		default:
			s.on = s.reader.Next(run, e)
		}
		if s.on, s.skipTo = s.on && bytes.Compare(e.First, span.end) < 0, s.skipTo[:0]; !s.on {
			s.at++
		} else if s.wants(span) {
			t.Entry, t.spanRows, t.low, t.high = *e, span, s.low, s.high
			t.Keep(&t.buffer)
			return true
		}
	}
	return false
}

// wants reports whether the entry's block may have wanted rows. If not, it sets skipTo.
func (s *source) wants(span *spanRows) bool {
	e, n := &s.entry, bucket.NameLen(span.size)
	if len(e.First) <= n || !bytes.HasPrefix(e.Last, e.First[:n+1]) || bytes.Compare(e.First, span.start) < 0 {
		return true // it has several buckets, or the rollup no fields
	}
	name, first, last := e.First[:n], e.First[n+1:], e.Last[n+1:]
	if !bytes.Equal(name, s.bucket) {
		s.bucket, s.counted = append(s.bucket[:0], name...), 0
	}
	if s.quota > 0 && s.counted >= s.quota {
		if key := s.keyPrefix(first); bytes.Compare(key, s.low) > 0 && (s.high == nil || bytes.Compare(key, s.high) < 0) {
			s.high = bytes.Clone(key)
		}
	}
	if bytes.Compare(first, s.low) < 0 {
		first = s.low
	}
	ranges := rangesFrom(s.ranges, first)
	if len(ranges) > 0 && ranges[0].from > string(first) {
		first = []byte(ranges[0].from)
	}
	switch {
	case len(ranges) == 0 || s.high != nil && bytes.Compare(first, s.high) >= 0:
		s.skipTo = append(append(s.skipTo, name...), '/'+1)
	case bytes.Compare(first, last) > 0:
		s.skipTo = append(append(append(s.skipTo, name...), '/'), first...)
	default:
		s.counted++
	}
	return len(s.skipTo) == 0
}

// rangesFrom returns the ranges that end after a group.
func rangesFrom(ranges []groupRange, group []byte) []groupRange {
	return ranges[sort.Search(len(ranges), func(i int) bool { return ranges[i].to == "" || ranges[i].to > string(group) }):]
}
