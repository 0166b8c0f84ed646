// Package dedupe makes a stream count each event id once.
//
// A [Set] knows the ids of one stream, and [Claimer]s take new ones for a batch. The
// verdict on each duplicate is stored too, so that an audit or a recount reaches the same.
package dedupe

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/base/radix"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/engine"
)

// ClaimSize is the memory that an id needs until it is committed.
const ClaimSize = 56

// idUse is an event that was counted under an id.
//
// In a table, the row of an id's first use is the id, and its value is the time.
// Most ids have no other, so one point read settles them. Each further use has
// the row id | time (8), and adds zero to the id's own row so that it is found.
type idUse struct {
	// time is the timestamp of its Kafka record or, without one, minus when it arrived.
	time int64
	hi   uint64
	lo   uint32
	// further is set unless it is the first use that is stored.
	further bool
}

func newIDUse(id event.ID, from event.Origin, record *event.Record, now *clock.Reading) idUse {
	if sent, dated := from.Sent(record, now); dated {
		return idUse{time: sent, hi: id.Hi, lo: id.Lo}
	}
	return idUse{time: -now.Now, hi: id.Hi, lo: id.Lo}
}

func (u idUse) id() event.ID { return event.ID{Hi: u.hi, Lo: u.lo} }

func appendUseRow(dst []byte, id event.ID, time int64) []byte {
	return binary.BigEndian.AppendUint64(id.Append(dst), uint64(time))
}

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
	bloom, next  bloom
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
	if shard.bloom == nil || shard.bloom.add(use.id()) {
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
		value, arrived, err := l.view.Get(t, string(l.scratch), &t.Families[0], "")
		if err != nil {
			return false, err
		} else if value.Kind == 0 {
			continue
		}
		use.further = true
		first := value.Int()
		if 0 < first && first < 1<<32 { // format 1 kept only the arrival
			first = -arrived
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

// Run returns the uses in the sealed batch.
func (s *Set) Run() engine.Run {
	count := 0
	for i := range s.shards {
		count += len(s.shards[i].sealed)
	}
	return engine.Run{Table: s.newestTable(), Family: owned.Family, Size: count, Cells: func(emit func([]byte, string, datum.Value)) {
		var row, data []byte
		var sorter useSorter
		for i := range s.shards { // which are in order of id
			uses := s.shards[i].sealed
			for entries := sorter.sort(uses); len(entries) > 0; {
				id, first, n := uses[entries[0].Value].id(), int64(0), 0
				for ; n < len(entries) && uses[entries[n].Value].id() == id; n++ {
					if use := &uses[entries[n].Value]; !use.further {
						first = use.time
					}
				}
				row, data = id.Append(row[:0]), binary.AppendVarint(data[:0], first)
				emit(row, "", datum.Value{Kind: datum.KindInt, Data: data})
				for _, e := range entries[:n] {
					if use := &uses[e.Value]; use.further {
						row = appendUseRow(row[:0], id, use.time)
						emit(row, "", one)
					}
				}
				entries = entries[n:]
			}
		}
	}}
}

var one = datum.IntValue(1)

type useSorter struct{ entries, scratch []radix.Entry[uint32] }

// sort returns the indexes of uses in the order of their rows. They last until the next call.
func (s *useSorter) sort(uses []idUse) []radix.Entry[uint32] {
	s.entries, s.scratch = s.entries[:0], slices.Grow(s.scratch[:0], len(uses))[:len(uses)]
	for i := range uses {
		s.entries = append(s.entries, radix.Entry[uint32]{Key: uses[i].hi, Value: uint32(i)})
	}
	radix.Sort(s.entries, s.scratch)
	for k := 1; k < len(s.entries); k++ {
		if s.entries[k].Key == s.entries[k-1].Key { // an id that is used twice in one batch
			slices.SortFunc(s.entries, func(x, y radix.Entry[uint32]) int {
				a, b := &uses[x.Value], &uses[y.Value]
				return cmp.Or(cmp.Compare(a.hi, b.hi), cmp.Compare(a.lo, b.lo), cmp.Compare(uint64(a.time), uint64(b.time)))
			})
			break
		}
	}
	return s.entries
}
