// Package dedupe makes a stream count each event id once.
//
// A [Set] knows the ids of one stream, and [Claimer]s take new ones for a batch. The
// verdict on each duplicate is stored too, so that an audit or a recount reaches the same.
package dedupe

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"counterd/base/block"
	"counterd/base/clock"
	"counterd/base/decimal"
	"counterd/counters/event"
	"counterd/engine"
)

// ClaimSize is the memory that an id needs until it is committed.
const ClaimSize = 56

// Set knows the ids that a stream has counted within its window.
//
// Their uses are cells in hidden tables named ids/STREAM/START, one for each span
// of arrival time, so expiry drops a whole table. A Bloom filter in memory
// tells most new ids without a read; see [Filters].
//
// Invariant: a claimed id is in its shard's lists until it is in the store.
type Set struct {
	e      *engine.Engine
	stream string
	window int64 // milliseconds
	shards [1 << idShardBits]idShard
	// commits tells a lookup that its view is too old to stand in for the lists.
	commits atomic.Uint64

	// starts are those of the tables, oldest first.
	starts []int64
	filter filter
}

const idShardBits = 10

type idShard struct {
	sync.Mutex
	// bloom has every live id, or is nil. next is being filled to replace it.
	bloom        atomic.Pointer[bloom]
	next         bloom
	open, sealed []idUse
}

func (s *Set) shardOf(id event.ID) *idShard { return &s.shards[id.Hi>>(64-idShardBits)] }

// idLookup is one goroutine's means of reading the tables.
type idLookup struct {
	view    *engine.View
	tables  []*engine.Table
	cursors []*engine.Cursor // by table, once needed
	commits uint64
	scratch []byte
}

func (l *idLookup) close() {
	if l.view != nil {
		l.view.Close()
		l.view = nil
	}
}

// claim reports whether a use is new, and if so notes it in the open batch.
func (s *Set) claim(use idUse, now *clock.Reading, lookup *idLookup) (isNew bool, err error) {
	s.filter.waitUntilWarm()
	shard := s.shardOf(use.id())
	shard.Lock()
	defer shard.Unlock()
	if shard.next != nil {
		shard.next.add(use.id())
	}
	if filter := shard.bloom.Load(); filter == nil || filter.add(use.id()) {
		for _, list := range [...][]idUse{shard.open, shard.sealed} {
			for _, other := range slices.Backward(list) {
				if other.hi == use.hi && other.lo == use.lo {
					if use.further = true; use.time < 0 || s.repeats(use.time, other.time) {
						return false, nil
					}
				}
			}
		}
		if repeat, err := s.repeatsStored(&use, now, lookup); repeat || err != nil {
			return false, err
		}
	}
	shard.open = append(shard.open, use)
	return true, nil
}

// repeats reports whether a Kafka record is within the window of another use.
//
// Two records are compared by their timestamps, so it does not matter when they
// are read. A file says nothing of when its events were sent, so it covers every earlier record.
func (s *Set) repeats(record, other int64) bool {
	if other < 0 {
		return record < -other+s.window
	}
	return record < other+s.window && other < record+s.window
}

// repeatsStored reports whether a use is within the window of a stored one, and sets its further.
func (s *Set) repeatsStored(use *idUse, now *clock.Reading, l *idLookup) (repeat bool, err error) {
	if commits := s.commits.Load(); l.view == nil || l.commits != commits {
		l.close()
		if l.view, err = s.e.View(); err != nil {
			return false, err
		}
		l.tables, l.commits = idTables(l.view.Tables(), s.stream), commits
		l.cursors = make([]*engine.Cursor, len(l.tables))
	}
	for i, t := range slices.Backward(l.tables) {
		l.scratch = use.id().Append(l.scratch[:0])
		value, _, err := l.view.Get(t, string(l.scratch), &t.Families[0], "")
		if err != nil {
			return false, err
		} else if value.Kind == 0 {
			continue
		}
		use.further = true
		first, arrived := value.Int(), int64(0)
		if undated := 0 < first && first < 1<<32; undated || use.time < 0 { // format 1 kept only the arrival
			if value, _, err = l.view.Get(t, string(l.scratch), &t.Families[0], arrivedColumn); err != nil {
				return false, err
			}
			if arrived, _ = value.Number().Scaled(decimal.Places); undated {
				first = -arrived
			}
		}
		if use.time < 0 {
			repeat = now.Age(arrived) < s.window
		} else if repeat = first != 0 && s.repeats(use.time, first); !repeat {
			repeat, err = s.repeatsFurther(*use, l, i)
		}
		if repeat || err != nil {
			return repeat, err
		}
	}
	return false, nil
}

// repeatsFurther looks among the further uses of an id in one table.
func (s *Set) repeatsFurther(use idUse, l *idLookup, table int) (repeat bool, err error) {
	if l.cursors[table] == nil {
		if l.cursors[table], err = l.view.Cursor(l.tables[table]); err != nil {
			return false, err
		}
	}
	cursor := l.cursors[table]
	// The first record in the window, and the latest arrival: those sort last, latest first.
	for _, from := range [...]int64{max(use.time-s.window+1, 0), -clock.Forever} {
		l.scratch = appendUseRow(l.scratch[:0], use.id(), from)
		if id := l.scratch[:event.IDSize]; cursor.SeekRow(l.scratch) && bytes.HasPrefix(cursor.Row, id) &&
			s.repeats(use.time, int64(binary.BigEndian.Uint64(cursor.Row[event.IDSize:]))) {
			return true, nil
		}
	}
	return false, cursor.Err()
}

func (s *Set) eachShard(visit func(*idShard)) {
	for i := range s.shards {
		s.shards[i].Lock()
		visit(&s.shards[i])
		s.shards[i].Unlock()
	}
}

// Seal ends a batch: ids claimed from now on belong to the next.
func (s *Set) Seal() {
	s.eachShard(func(shard *idShard) { shard.open, shard.sealed = shard.sealed, shard.open })
}

// Committed says that the sealed batch is durable.
func (s *Set) Committed() {
	s.commits.Add(1)
	s.eachShard(func(shard *idShard) { shard.sealed = shard.sealed[:0] })
}

// Rest frees the memory that is kept for the next batch.
func (s *Set) Rest() {
	s.eachShard(func(shard *idShard) {
		if len(shard.open)+len(shard.sealed) == 0 {
			shard.open, shard.sealed = nil, nil
		}
	})
}

// Sealed returns the number of uses in the sealed batch.
func (s *Set) Sealed() (count int) {
	for i := range s.shards {
		count += len(s.shards[i].sealed)
	}
	return count
}

// AddUses gives a builder the uses in the sealed batch, as rows of the [Set.Table].
func (s *Set) AddUses(out *block.Builder, now int64) {
	var w useWriter
	for i := range s.shards { // which are in order of id
		w.add(out, s.shards[i].sealed, now)
	}
}
