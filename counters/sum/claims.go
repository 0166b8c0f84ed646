package sum

import (
	"counterd/counters/event"
	"counterd/counters/rules"
)

// Deduper decides which events count, by their ids.
type Deduper interface {
	// Claim reports whether an event is the first with its id.
	Claim(*event.Identified) (first bool, err error)
	// Pass is told of an event that every rollup has rejected.
	Pass(*event.Identified)
}

// Prefetcher is a deduper that needs no event's text, and is faster if it is first shown many ids at once.
type Prefetcher interface {
	Deduper
	Prefetch([]event.ID)
}

// putOffClaim is an event that has been tallied as counted, before its id is claimed.
type putOffClaim struct {
	record           *event.Record
	nth              int
	time             int64
	rowsFrom, rowsTo int
}

// checkID reports whether the event that has just been evaluated goes on to count. The
// claim of an ordinary one is put off until its rows are summed, which it can still prevent.
func (a *Aggregator) checkID(fate rules.Fate, record *event.Record, nth int, text []byte, firstRow int) bool {
	if a.prefetcher != nil && fate == rules.Taken && len(a.Refusals) == 0 && len(a.Rows) > firstRow && !a.HasMore() {
		a.putOff, a.putOffIDs = append(a.putOff, putOffClaim{record, nth, a.Time, firstRow, len(a.Rows)}), append(a.putOffIDs, a.ID)
		return true
	}
	a.claimPutOff() // ids are claimed in order
	e := &a.identified
	e.ID, e.Record, e.Nth, e.Text, e.Time, e.Adds = a.ID, record, nth, text, a.Time, a.Adds()
	if fate == rules.Refused {
		a.ids.Pass(e)
		return true
	}
	first := a.claim()
	if !first {
		a.TakeBack()
		a.outcome.Received++
	}
	return first
}

func (a *Aggregator) claim() bool {
	first, err := a.ids.Claim(&a.identified)
	if !first {
		a.outcome.Duplicates++
	}
	if err != nil {
		a.err = err
	}
	return first
}

func (a *Aggregator) claimPutOff() {
	if len(a.putOff) == 0 {
		return
	}
	a.prefetcher.Prefetch(a.putOffIDs)
	for i, c := range a.putOff {
		e := &a.identified
		if e.ID, e.Record, e.Nth, e.Text, e.Time, e.Adds = a.putOffIDs[i], c.record, c.nth, nil, c.time, true; a.claim() {
			continue
		}
		a.outcome.Counted--
		for k := c.rowsFrom; k < c.rowsTo; k++ { // a row without cells is not stored
			a.Rows[k].Counts, a.Rows[k].AdditionsTo = 0, a.Rows[k].AdditionsFrom
		}
	}
	clear(a.putOff)
	a.putOff, a.putOffIDs = a.putOff[:0], a.putOffIDs[:0]
}
