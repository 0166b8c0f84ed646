package counters

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/engine"
)

// eventID is 96 bits of an id's hash: among a billion live ids, two share one
// with a chance of 1 in 10^11.
type eventID struct {
	hi uint64
	lo uint32
}

const eventIDSize = 12

// claimedIDSize is the memory that an id needs until it is committed.
const claimedIDSize = 36 + 2*sortEntrySize

func (id eventID) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, id.hi), id.lo)
}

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

func newIDUse(id eventID, from Origin, record *Record, now *clock.Reading) idUse {
	if sent, dated := from.sent(record, now); dated {
		return idUse{time: sent, hi: id.hi, lo: id.lo}
	}
	return idUse{time: -now.Now, hi: id.hi, lo: id.lo}
}

func (u idUse) id() eventID { return eventID{u.hi, u.lo} }

func appendUseRow(dst []byte, id eventID, time int64) []byte {
	return binary.BigEndian.AppendUint64(id.append(dst), uint64(time))
}

// idSet knows the ids that a stream has counted within its window.
//
// Their uses are cells in hidden tables named ids/STREAM/START, one for each span
// of arrival time, so expiry drops a whole table. A Bloom filter in memory
// tells most new ids without a read. It is only a shortcut: if it is too small
// for the live ids, or is being refilled, more of them are looked up.
//
// Invariant: a claimed id is in its shard's lists until it is in the store.
type idSet struct {
	e      *engine.Engine
	stream string
	window int64 // milliseconds
	shards [1 << idShardBits]idShard
	// commits tells a lookup that its view is too old to stand in for the lists.
	commits atomic.Uint64

	// starts are those of the tables, oldest first.
	starts []int64
	// filled is set while the filter holds every live id.
	filled     atomic.Bool
	stopRefill func()
	// warm holds claims back while the filter is first filled, for a few seconds
	// at most. That is over sooner than looking each id up on disk beside it.
	warm atomic.Pointer[<-chan struct{}]
}

const idShardBits = 10

type idShard struct {
	sync.Mutex
	filter       []filterBlock
	open, sealed []idUse
}

// filterBlock is one cache line's half. An id sets a bit in each word.
type filterBlock [4]uint64

// add sets an id's bits, and reports whether they were all set already.
func (s *idShard) add(id eventID) (known bool) {
	at, _ := bits.Mul64(id.hi<<idShardBits, uint64(len(s.filter)))
	block, picks := &s.filter[at], uint64(id.lo)|id.hi<<32
	var unset uint64
	for i := range block {
		mask := uint64(1)<<(picks&63) | 1<<(picks>>6&63)
		unset |= mask &^ block[i]
		block[i] |= mask
		picks >>= 12
	}
	return unset == 0
}

// idLookup is one summer's means of reading the tables.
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
func (s *idSet) claim(use idUse, now *clock.Reading, lookup *idLookup) (isNew bool, err error) {
	if warm := s.warm.Load(); warm != nil {
		<-*warm
		s.warm.Store(nil)
	}
	shard := &s.shards[use.hi>>(64-idShardBits)]
	shard.Lock()
	defer shard.Unlock()
	if shard.add(use.id()) || !s.filled.Load() {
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
func (s *idSet) repeats(record, other int64) bool {
	if other < 0 {
		return record < -other+s.window
	}
	return record < other+s.window && other < record+s.window
}

// repeatsStored reports whether a use is within the window of a stored one, and sets its further.
func (s *idSet) repeatsStored(use *idUse, now *clock.Reading, l *idLookup) (repeat bool, err error) {
	if commits := s.commits.Load(); l.view == nil || l.commits != commits {
		l.close()
		if l.view, err = s.e.View(); err != nil {
			return false, err
		}
		l.tables, l.commits = idTables(l.view.Tables(), s.stream), commits
		l.cursors = make([]*engine.Cursor, len(l.tables))
	}
	for i, t := range slices.Backward(l.tables) {
		l.scratch = use.id().append(l.scratch[:0])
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
func (s *idSet) repeatsFurther(use idUse, l *idLookup, table int) (repeat bool, err error) {
	if l.cursors[table] == nil {
		if l.cursors[table], err = l.view.Cursor(l.tables[table]); err != nil {
			return false, err
		}
	}
	cursor := l.cursors[table]
	// The first record in the window, and the latest arrival: those sort last, latest first.
	for _, from := range [...]int64{max(use.time-s.window+1, 0), -clock.Forever} {
		l.scratch = appendUseRow(l.scratch[:0], use.id(), from)
		if id := l.scratch[:eventIDSize]; cursor.SeekRow(l.scratch) && bytes.HasPrefix(cursor.Row, id) &&
			s.repeats(use.time, int64(binary.BigEndian.Uint64(cursor.Row[eventIDSize:]))) {
			return true, nil
		}
	}
	return false, cursor.Err()
}

func (s *idSet) eachShard(visit func(*idShard)) {
	for i := range s.shards {
		s.shards[i].Lock()
		visit(&s.shards[i])
		s.shards[i].Unlock()
	}
}

func (s *idSet) seal() {
	s.eachShard(func(shard *idShard) { shard.open, shard.sealed = shard.sealed, shard.open })
}

func (s *idSet) committed() {
	s.commits.Add(1)
	s.eachShard(func(shard *idShard) { shard.sealed = shard.sealed[:0] })
}

// run returns the uses in the sealed batch.
func (s *idSet) run(sorters *sorterPool) engine.Run {
	count := 0
	for i := range s.shards {
		count += len(s.shards[i].sealed)
	}
	return engine.Run{Table: s.newestTable(), Family: Family, Size: count, Cells: func(emit func([]byte, string, datum.Value)) {
		var row, data []byte
		sorter := sorters.get()
		defer sorters.put(sorter)
		for i := range s.shards { // which are in order of id
			uses := s.shards[i].sealed
			for entries := sortUses(uses, sorter); len(entries) > 0; {
				id, first, n := uses[entries[0].offset].id(), int64(0), 0
				for ; n < len(entries) && uses[entries[n].offset].id() == id; n++ {
					if use := &uses[entries[n].offset]; !use.further {
						first = use.time
					}
				}
				row, data = id.append(row[:0]), binary.AppendVarint(data[:0], first)
				emit(row, "", datum.Value{Kind: datum.KindInt, Data: data})
				for _, e := range entries[:n] {
					if use := &uses[e.offset]; use.further {
						row = appendUseRow(row[:0], id, use.time)
						emit(row, "", one)
					}
				}
				entries = entries[n:]
			}
		}
	}}
}

// sortUses returns their indexes, as offsets, in the order of their rows.
func sortUses(uses []idUse, sorter *rowSorter) []sortEntry {
	sorter.reserve(len(uses))
	for i := range uses {
		sorter.entries = append(sorter.entries, sortEntry{key: uses[i].hi, offset: uint32(i)})
	}
	entries := sorter.entries
	sortByKey(entries, sorter.scratch)
	for k := 1; k < len(entries); k++ {
		if entries[k].key == entries[k-1].key { // an id that is used twice in one batch
			slices.SortFunc(entries, func(x, y sortEntry) int {
				a, b := &uses[x.offset], &uses[y.offset]
				return cmp.Or(cmp.Compare(a.hi, b.hi), cmp.Compare(a.lo, b.lo), cmp.Compare(uint64(a.time), uint64(b.time)))
			})
			break
		}
	}
	return entries
}
