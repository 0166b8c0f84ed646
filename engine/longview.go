package engine

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// LongView is a [View] that may stay open for long, such as one that waits for a slow
// client. An ordinary view pins the memtables of its instant; this one reads a Pebble
// snapshot, which pins only disk. It costs a copy of all that it reads.
func (e *Engine) LongView() (*View, error) {
	return e.openView(func() (iterator, error) { return e.snapshots.open(e.db.NewSnapshot(), pointReads, true), nil })
}

// snapshotIters are the open iterators of long views.
type snapshotIters struct {
	mu  sync.Mutex
	all map[*snapshotIter]bool
	// flushed is signalled when Pebble has flushed a memtable.
	flushed chan struct{}
}

func (s *snapshotIters) init() { s.all, s.flushed = map[*snapshotIter]bool{}, make(chan struct{}, 1) }

func (s *snapshotIters) open(snapshot *pebble.Snapshot, options *pebble.IterOptions, ownsSnapshot bool) *snapshotIter {
	it := &snapshotIter{list: s, snapshot: snapshot, options: *options, ownsSnapshot: ownsSnapshot}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all[it] = true
	return it
}

// detachAfterFlushes has the iterators let go of each memtable once it is flushed.
func (s *snapshotIters) detachAfterFlushes(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.flushed:
			s.detachAll()
		}
	}
}

func (s *snapshotIters) detachAll() {
	s.mu.Lock()
	all := slices.Collect(maps.Keys(s.all))
	s.mu.Unlock()
	for _, it := range all {
		it.detach()
	}
}

// snapshotIter is an iterator whose Pebble iterator may be closed by another
// goroutine at any time. So it copies each key and value, and at its next move
// opens another and finds its place again.
type snapshotIter struct {
	list         *snapshotIters
	snapshot     *pebble.Snapshot
	ownsSnapshot bool
	options      pebble.IterOptions
	// seeksOnly has it let go of Pebble after every move, which would otherwise pin a large block in each level.
	seeksOnly bool

	key, value []byte
	// valid is set if the last move reached a key, and forward if it went that way.
	valid, forward bool
	err            error

	mu       sync.Mutex
	attached *pebble.Iterator
}

func (s *snapshotIter) detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attached != nil {
		_ = s.attached.Close() // move has kept its error
		s.attached = nil
	}
}

// move runs a seek, or a step from the current place.
func (s *snapshotIter) move(forward, isStep bool, move func(*pebble.Iterator) bool) bool {
	if s.seeksOnly {
		defer s.detach()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attached == nil && s.err == nil {
		if s.attached, s.err = s.snapshot.NewIter(&s.options); s.err == nil && isStep {
			s.err = s.findPlace()
		}
	}
	if s.valid, s.forward = false, forward; s.err != nil {
		return false
	}
	if !move(s.attached) {
		s.err = s.attached.Error()
		return false
	}
	var value []byte
	value, s.err = s.attached.ValueAndErr()
	if cap(s.value) > max(chunkSize, 2*len(value)) {
		s.value = nil // a large value's buffer is kept only for another
	}
	s.key, s.value, s.valid = append(s.key[:0], s.attached.Key()...), append(s.value[:0], value...), s.err == nil
	return s.valid
}

// findPlace puts a new Pebble iterator where the last one was: on a key, or past either end.
func (s *snapshotIter) findPlace() error {
	switch it := s.attached; {
	case s.valid:
		it.SeekGE(s.key)
	case s.forward && it.Last():
		it.Next()
	case !s.forward && it.First():
		it.Prev()
	}
	return s.attached.Error()
}

func (s *snapshotIter) First() bool { return s.move(true, false, (*pebble.Iterator).First) }
func (s *snapshotIter) Last() bool  { return s.move(false, false, (*pebble.Iterator).Last) }
func (s *snapshotIter) Next() bool  { return s.move(true, true, (*pebble.Iterator).Next) }
func (s *snapshotIter) Prev() bool  { return s.move(false, true, (*pebble.Iterator).Prev) }

func (s *snapshotIter) SeekGE(key []byte) bool {
	return s.move(true, false, func(it *pebble.Iterator) bool { return it.SeekGE(key) })
}

func (s *snapshotIter) SeekPrefixGE(key []byte) bool {
	return s.move(true, false, func(it *pebble.Iterator) bool { return it.SeekPrefixGE(key) })
}

func (s *snapshotIter) SeekLT(key []byte) bool {
	return s.move(false, false, func(it *pebble.Iterator) bool { return it.SeekLT(key) })
}

func (s *snapshotIter) SetBounds(start, end []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.LowerBound, s.options.UpperBound = append(s.options.LowerBound[:0], start...), append(s.options.UpperBound[:0], end...)
	if s.valid, s.forward = false, false; s.attached != nil {
		s.attached.SetBounds(start, end)
	}
}

func (s *snapshotIter) Valid() bool                  { return s.valid }
func (s *snapshotIter) Key() []byte                  { return s.key }
func (s *snapshotIter) Value() []byte                { return s.value }
func (s *snapshotIter) ValueAndErr() ([]byte, error) { return s.value, s.err }
func (s *snapshotIter) Error() error                 { return s.err }

// within returns another iterator over the same snapshot.
func (s *snapshotIter) within(start, end []byte) *snapshotIter {
	return s.list.open(s.snapshot, &pebble.IterOptions{LowerBound: bytes.Clone(start), UpperBound: bytes.Clone(end)}, false)
}

func (s *snapshotIter) Close() error {
	s.list.mu.Lock()
	delete(s.list.all, s)
	s.list.mu.Unlock()
	if s.detach(); s.ownsSnapshot {
		return errors.Join(s.err, s.snapshot.Close())
	}
	return s.err
}
