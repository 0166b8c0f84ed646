// Package sum adds up a batch of events in memory.
//
// An [Aggregator] sums the rows that the rules give each event, and [AddRows]
// yields the totals in the order in which they are stored. The package has no
// store and reads no clock.
package sum

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"

	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/base/unique"
	"counterd/counters/coverage"
	"counterd/counters/event"
	"counterd/counters/rowtable"
	"counterd/counters/rules"
)

// Aggregator sums events in memory, for one batch. Several may fill the same batch,
// each on its own goroutine.
type Aggregator struct {
	rules.Evaluator
	// Full, if set, is called once Size has passed Limit, between two additions. It
	// must raise Limit, or use the rows and call ClearRows. Its error ends Add.
	Limit int
	Full  func() error
	err   error

	// outcome is that of the records being added.
	outcome *event.Outcome

	ids        Deduper
	prefetcher Prefetcher
	identified event.Identified
	putOff     []putOffClaim
	putOffIDs  []event.ID

	tables []rowtable.Table // by rule
	// unpacked is done for a rule once its groups are as they are stored, and settled once the sets can be read.
	unpacked []sync.Once
	settled  sync.Once
	// summed bounds any row's counts.
	summed   int
	sets     []unique.Set
	setBytes int

	Coverage coverage.Tally
	rejected rejectTally

	// window holds where the rows being summed belong.
	window [sumWindow]struct {
		key  rowtable.Key
		home int
	}
	// sink keeps the compiler from dropping reads that only fill the cache.
	sink byte
}

// New returns an empty aggregator. A stream without an id needs no deduper.
func New(stream *rules.Stream, ids Deduper) *Aggregator {
	a := &Aggregator{Evaluator: *rules.NewEvaluator(stream), ids: ids, unpacked: make([]sync.Once, len(stream.Rules))}
	a.prefetcher, _ = ids.(Prefetcher)
	a.FreeTables()
	return a
}

// Size returns about how many bytes the rows need through their commit.
func (a *Aggregator) Size() int {
	size, sizes := tallySize*(len(a.rejected.counts)+a.Coverage.Len()), 0
	for i := range a.tables { // each size of bucket gets blocks of its own
		t, r := &a.tables[i], a.Rules[i]
		size, sizes = size+t.Size()+len(r.Sizes)*(t.LongBytes()+t.Count*t.Stride/4), max(sizes, len(r.Sizes))
	}
	return size + (1+sizes)*a.setBytes
}

// Allocated returns the bytes that the aggregator holds, much of which a reset keeps for the next batch.
func (a *Aggregator) Allocated() int {
	size := a.Evaluator.Size()
	for i := range a.tables {
		size += a.tables[i].Allocated()
	}
	return size
}

// Add sums records, after [rules.Evaluator.Begin], and adds what became of them to outcome.
// It keeps none of their memory. After an error the batch must not be committed.
func (a *Aggregator) Add(records []event.Record, outcome *event.Outcome) error {
	a.Coverage.Begin(a.From.Source)
	a.identified, a.outcome = event.Identified{From: a.From, Now: &a.Now}, outcome
	tally := outcome.TallyNonEvents(a.From)
	nonEvent := func(record *event.Record, text []byte, reason string, why error) {
		if tally(record, text, reason, why); why != nil {
			a.noteUntimed(record, reason)
		}
	}
	event.Each(a.Scanner, records, nonEvent, func(record *event.Record, nth int, text []byte) bool {
		a.addEvent(record, nth, text, outcome)
		return a.err == nil
	})
	a.sum()
	a.identified, a.outcome = event.Identified{}, nil
	a.placeUntimed(records, eventTime{outcome.EventTime, outcome.EventTime != 0 && outcome.EventTime == a.Coverage.LatestDate*1000})
	return a.err
}

func (a *Aggregator) addEvent(record *event.Record, nth int, text []byte, outcome *event.Outcome) {
	firstRow := len(a.Rows)
	fate := a.Evaluate(record)
	if a.Timed {
		a.Coverage.Add(a.Time, a.DateOnly)
		outcome.EventTime = max(outcome.EventTime, a.Time)
	}
	if a.HasID && fate != rules.Skipped && !a.checkID(fate, record, nth, text, firstRow) {
		return
	}
	if a.Tally(outcome, fate, record, text); len(a.Refusals) > 0 {
		a.noteRejected(record)
	}
	if a.HasMore() {
		a.AddMore(a.sum)
	}
	if len(a.Rows) >= sumWindow-len(a.Rules) || len(a.Groups) >= sumWindowBytes {
		a.sum()
	}
}

// sumWindow is how many rows are fetched from memory at once, unless their groups have sumWindowBytes.
const sumWindow, sumWindowBytes = 256, 64 << 10

// mostSummed keeps a row's counts within their 32 bits.
var mostSummed = 1 << 31

// sum adds the pending rows to the tables.
func (a *Aggregator) sum() {
	a.claimPutOff()
	a.Groups = slices.Grow(a.Groups, rowtable.Padding)
	for rows := range slices.Chunk(a.Rows, sumWindow) {
		if a.summed += len(rows); a.summed > mostSummed {
			for i := range a.tables {
				a.tables[i].Renumber()
			}
			a.summed = len(rows)
		}
		a.find(rows)
		a.addUp(rows)
	}
	if a.Clear(); a.Full != nil && a.err == nil && a.Size() > a.Limit {
		a.err = a.Full()
	}
}

// find works out the rows' keys, and brings their slots into the cache.
func (a *Aggregator) find(rows []rules.Row) {
	var ends [sumWindow][2]*byte
	tables, groups := a.tables, a.Groups
	for i := range rows {
		row := &rows[i]
		t, size := &tables[row.Rule], row.GroupTo-row.GroupFrom
		var key rowtable.Key
		if t.LastStart != row.Start || size >= rowtable.Padding {
			key = t.KeyOf(row.Start, groups[row.GroupFrom:row.GroupTo])
		} else {
			key = rowtable.ShortKey(t.LastNumber, (*[rowtable.Padding]byte)(groups[row.GroupFrom:row.GroupFrom+rowtable.Padding]), int(size))
		}
		at, home := &a.window[uint8(i)], t.Home(key)
		at.key, at.home = key, home
		ends[uint8(i)] = [2]*byte{&t.Slots[home], &t.Slots[home+t.Stride-1]}
	}
	// In a loop this short, dozens of cache misses overlap.
	var sink byte
	for i := range ends[:len(rows)] {
		sink += *ends[i][0] + *ends[i][1]
	}
	a.sink = sink
}

func (a *Aggregator) addUp(rows []rules.Row) {
	for i := range rows {
		row, at := &rows[i], &a.window[uint8(i)]
		t := &a.tables[row.Rule]
		// If the table has grown since, home is still a slot, though hardly the right one.
		slot := t.Slots[at.home : at.home+t.Stride]
		if rowtable.KeyAt(slot) != at.key {
			slot = t.Slot(at.key, a.Groups[row.GroupFrom:row.GroupTo])
		}
		offsets := &a.Rules[row.Rule].CountOffsets
		for counts := row.Counts; counts != 0; counts &= counts - 1 {
			cell := rowtable.HeaderSize + int(offsets[bits.TrailingZeros64(counts)&63])
			addOne(slot[cell : cell+4])
		}
		for k := row.AdditionsFrom; k < row.AdditionsTo; k++ {
			a.addTo(slot[rowtable.HeaderSize+a.Additions[k].Offset:], &a.Additions[k])
		}
	}
}

func addOne(cell []byte) { binary.LittleEndian.PutUint32(cell, binary.LittleEndian.Uint32(cell)+1) }

func (a *Aggregator) addTo(cell []byte, addition *rules.Addition) {
	if addition.Kind == datum.KindInt {
		addOne(cell)
		return
	}
	if addition.Kind == datum.KindUnique {
		if binary.LittleEndian.Uint32(cell) == 0 {
			a.sets = append(a.sets, unique.Set{})
			a.setBytes += 64
			binary.LittleEndian.PutUint32(cell, uint32(len(a.sets)))
		}
		set := &a.sets[binary.LittleEndian.Uint32(cell)-1]
		a.setBytes -= set.Size()
		set.Add(addition.Number.Lo)
		a.setBytes += set.Size()
		return
	}
	n, held := addition.Number, decimal.Decode(cell[1:])
	if addition.Kind == datum.KindSum {
		n, _ = n.Add(held) // a batch is far too small to overflow
	} else if cell[0] != 0 && (held.Compare(n) < 0) == (addition.Kind == datum.KindMin) {
		return
	}
	cell[0] = 1
	n.Encode(cell[1:1])
}

// ClearRows forgets the rows and the rejects that have a time. It keeps the memory of the tables.
func (a *Aggregator) ClearRows() {
	for i := range a.tables {
		a.tables[i].Reset()
	}
	clear(a.unpacked)
	a.settled = sync.Once{}
	a.sets, a.setBytes, a.summed, a.rejected.counts = nil, 0, 0, nil
}

// FreeTables gives up the memory of the tables, which must have no rows.
func (a *Aggregator) FreeTables() {
	a.tables = make([]rowtable.Table, len(a.Rules))
	for i, r := range a.Rules {
		a.tables[i] = rowtable.New(r.RowWidth)
	}
}

// Reset empties the aggregator for another batch.
func (a *Aggregator) Reset() {
	a.ClearRows()
	a.Coverage = coverage.Tally{}
	a.ResetFields()
}
