package counters

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/base/unique"
)

// Summer sums events in memory, for one batch. Several may fill the same batch,
// each on its own goroutine.
type Summer struct {
	judge
	w      *Writer
	tables []rowTable // by rule
	// spelt is done for a rule once its groups are no longer packed, and settled once the sets are.
	spelt   []sync.Once
	settled sync.Once
	// summed bounds any row's counts.
	summed int
	sets   []unique.Set
	// extra is the bytes held outside tables.
	extra int

	ids      idLookup
	verdicts []notedVerdict
	coverage coverageTally
	rejected rejectTally
	watched  []watchedField
	read     int64
	sink     byte
	// rereading is set in a summer that reads events which have been judged before.
	rereading *rereading
}

// NewSummer returns an empty summer.
func (w *Writer) NewSummer() *Summer {
	s := &Summer{judge: newJudge(w.stream), w: w, spelt: make([]sync.Once, len(w.stream.Rules))}
	for _, r := range s.Rules {
		s.tables = append(s.tables, newRowTable(r.rowWidth))
	}
	for slot, f := range s.fields {
		if f.watched && f.itemOf == nil {
			s.watched = append(s.watched, watchedField{slot: slot})
		}
	}
	return s
}

// Size returns about how many bytes the summer needs until it is reset.
func (s *Summer) Size() int {
	size := s.extra + rejectedMinuteSize*len(s.rejected.counts)
	for i := range s.tables {
		size += s.tables[i].size()
	}
	return size
}

// Add sums records and adds what became of them to outcome. It keeps none of
// their memory. After an error, which only the store can cause, the batch must
// not be committed.
func (s *Summer) Add(from Origin, records []Record, outcome *Outcome) error {
	return s.addAt(s.w.e.Clock().Read(), from, records, outcome)
}

func (s *Summer) addAt(now clock.Reading, from Origin, records []Record, outcome *Outcome) (err error) {
	defer s.ids.close()
	s.begin(from, now, s.w.oldestKept)
	s.coverage.begin(from.Source)
	tally := outcome.TallyNonEvents(from)
	nonEvent := func(record *Record, text []byte, reason string, why error) {
		if tally(record, text, reason, why); why != nil {
			s.noteUntimed(record, reason)
		}
	}
	EachEvent(s.scanner, records, nonEvent, func(record *Record, nth int, text []byte) bool {
		outcome.Received++
		err = s.addEvent(from, record, nth, text, outcome)
		return err == nil
	})
	s.sum()
	latest := eventTime{outcome.EventTime, outcome.EventTime != 0 && outcome.EventTime == s.coverage.latestDate*1000}
	s.placeUntimed(records, latest)
	s.w.reach(outcome.EventTime)
	if s.coverage.latestDate != 0 {
		s.w.reach((s.coverage.latestDate + dateSpread) * 1000)
	}
	return err
}

func (s *Summer) addEvent(from Origin, record *Record, nth int, text []byte, outcome *Outcome) error {
	before := s.checkpoint()
	skipped := s.decide(record)
	s.noteFields()
	if s.timed {
		s.coverage.add(s.time, s.dateOnly)
		outcome.EventTime = max(outcome.EventTime, s.time)
	}
	if skipped {
		outcome.Skipped++
		return nil
	}
	if whollyRejected := len(s.refusals) > 0 && len(s.rows) == before.rows && !s.lapsed; s.idSlots != nil && !whollyRejected {
		switch id, found, refused := s.eventID(&s.ids.scratch); {
		case refused != nil:
			s.rollBack(before)
			s.refusals = append(s.refusals[:0], refused)
		case !found:
			outcome.WithoutID++
		default:
			isNew, err := s.claim(from, record, nth, text, id, len(s.rows) > before.rows)
			if err != nil {
				return err
			}
			s.extra += claimedIDSize
			if !isNew {
				s.rollBack(before)
				s.noteVerdict(from, eventAt{record.Offset, uint32(nth), id}, duplicate)
				outcome.Duplicates++
				return nil
			}
		}
	} else if s.idSlots != nil {
		s.noteUnchecked(from, record.Offset, nth)
	}
	if len(s.refusals) == 0 {
		outcome.Counted++
	} else {
		outcome.reject(s.refusals, from, record, text)
		s.noteRejected(record)
	}
	if len(s.rows) >= sumWindow-len(s.Rules) {
		s.sum()
	}
	return nil
}

// sumWindow is how many rows are fetched from memory at once.
const sumWindow = 256

// mostSummed keeps a row's counts within their 32 bits.
var mostSummed = 1 << 31

// sum adds the pending rows to the tables.
func (s *Summer) sum() {
	s.groups = slices.Grow(s.groups, block)
	for rows := range slices.Chunk(s.rows, sumWindow) {
		if s.summed += len(rows); s.summed > mostSummed {
			for i := range s.tables {
				s.tables[i].renumber()
			}
			s.summed = len(rows)
		}
		s.find(rows)
		s.addUp(rows)
	}
	s.rollBack(checkpoint{})
}

// find works out the rows' keys, and brings their slots into the cache.
func (s *Summer) find(rows []pendingRow) {
	var ends [sumWindow][2]*byte
	tables, groups := s.tables, s.groups
	for i := range rows {
		row := &rows[i]
		t := &tables[row.rule]
		if t.lastStart != row.start || row.groupTo-row.groupFrom >= block {
			row.key = t.keyOf(row.start, groups[row.groupFrom:row.groupTo])
		} else {
			row.key = shortKey(t.lastNumber, (*[block]byte)(groups[row.groupFrom:row.groupFrom+block]), int(row.groupTo-row.groupFrom))
		}
		row.home = t.home(row.key)
		ends[uint8(i)] = [2]*byte{&t.slots[row.home], &t.slots[row.home+t.stride-1]}
	}
	// In a loop this short, dozens of cache misses overlap.
	var sink byte
	for i := range ends[:len(rows)] {
		sink += *ends[i][0] + *ends[i][1]
	}
	s.sink = sink
}

func (s *Summer) addUp(rows []pendingRow) {
	for i := range rows {
		row := &rows[i]
		t := &s.tables[row.rule]
		// If the table has grown since, home is still a slot, though hardly the right one.
		slot := t.slots[row.home : row.home+t.stride]
		if keyAt(slot) != row.key {
			slot = t.slot(row.key, s.groups[row.groupFrom:row.groupTo])
		}
		offsets := &s.Rules[row.rule].countOffsets
		for counts := row.counts; counts != 0; counts &= counts - 1 {
			at := rowHeader + int(offsets[bits.TrailingZeros64(counts)&63])
			addOne(slot[at : at+4])
		}
		for k := row.firstIncr; k < row.incrsAfter; k++ {
			s.measure(slot[rowHeader+s.increments[k].offset:], &s.increments[k])
		}
	}
}

// spell returns a rule's table, ready to be sorted and read by several goroutines.
func (s *Summer) spell(rule int) *rowTable {
	s.spelt[rule].Do(func() { s.tables[rule].rewrite(spellGroup) })
	s.settled.Do(func() {
		for i := range s.sets {
			s.sets[i].Settle()
		}
	})
	return &s.tables[rule]
}

func addOne(cell []byte) { binary.LittleEndian.PutUint32(cell, binary.LittleEndian.Uint32(cell)+1) }

func (s *Summer) measure(cell []byte, incr *increment) {
	if incr.kind == datum.KindInt {
		addOne(cell)
		return
	}
	if incr.kind == datum.KindUnique {
		if binary.LittleEndian.Uint32(cell) == 0 {
			s.sets = append(s.sets, unique.Set{})
			s.extra += 64
			binary.LittleEndian.PutUint32(cell, uint32(len(s.sets)))
		}
		set := &s.sets[binary.LittleEndian.Uint32(cell)-1]
		s.extra -= set.Size()
		set.Add(incr.number.Lo)
		s.extra += set.Size()
		return
	}
	n, held := incr.number, decimal.Decode(cell[1:])
	if incr.kind == datum.KindSum {
		n, _ = n.Add(held) // a batch is far too small to overflow
	} else if cell[0] != 0 && (held.Compare(n) < 0) == (incr.kind == datum.KindMin) {
		return
	}
	cell[0] = 1
	n.Encode(cell[1:1])
}

// value appends the data of a summed cell, and reports whether anything was added to it.
func (s *Summer) value(dst []byte, c *cell, cells []byte) ([]byte, bool) {
	cell := cells[c.offset:]
	switch c.Kind {
	case datum.KindInt:
		count := binary.LittleEndian.Uint32(cell)
		return binary.AppendVarint(dst, int64(count)), count != 0
	case datum.KindUnique:
		if at := binary.LittleEndian.Uint32(cell); at != 0 {
			return s.sets[at-1].Encode(dst), true
		}
		return dst, false
	}
	return append(dst, cell[1:1+decimal.Size]...), cell[0] != 0
}

// Reset empties the summer for another batch.
func (s *Summer) Reset() {
	for i := range s.tables {
		s.tables[i].reset()
	}
	clear(s.spelt)
	s.settled = sync.Once{}
	s.sets, s.verdicts, s.extra, s.read, s.summed = nil, nil, 0, 0, 0
	s.coverage, s.rejected = coverageTally{}, rejectTally{}
	clear(s.itemWatch)
	for i, w := range s.watched {
		s.watched[i] = watchedField{slot: w.slot}
	}
}
