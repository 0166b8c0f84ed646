package dedupe

import (
	"counterd/base/clock"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/engine"
)

// Claimer claims ids for one goroutine's part of a batch.
type Claimer struct {
	set    *Set
	lookup idLookup
	// Verdicts are those on its events, in order. Events that cannot be read again have none, unless NoteAll is set.
	Verdicts []Noted
	NoteAll  bool
	// claimed counts the ids since the last Rest.
	claimed, size int
}

// NewClaimer returns an empty claimer.
func (s *Set) NewClaimer() *Claimer { return &Claimer{set: s} }

// Claim reports whether an event is the first with its id, which it then takes.
func (c *Claimer) Claim(e *event.Identified) (first bool, err error) {
	if first, err = c.set.claim(newIDUse(e.ID, e.From, e.Record, e.Now), e.Now, &c.lookup); first {
		c.claimed, c.size = c.claimed+1, c.size+ClaimSize
	} else if err == nil {
		c.note(e, Duplicate)
	}
	return first, err
}

// Pass notes an event that every rollup has rejected, and that leaves its id free.
func (c *Claimer) Pass(e *event.Identified) { c.note(e, Unchecked) }

func (c *Claimer) note(e *event.Identified, v Verdict) {
	if e.From.Reader == "" && !c.NoteAll {
		return
	}
	c.Verdicts = append(c.Verdicts, Noted{e.From, PlaceOf(e), v})
	c.size += 2*(len(e.From.Reader)+placeSize) + 128 // with its row, once that is made
}

// Size returns about how many bytes the claims need until they are committed.
func (c *Claimer) Size() int { return c.size }

// Rest follows some claims. It closes the view that lookups may have opened.
func (c *Claimer) Rest() {
	if c.lookup.close(); c.claimed > 0 {
		c.set.filter.addIDs(int64(c.claimed))
		c.set.filter.check()
		c.claimed = 0
	}
}

// Reset empties the claimer for another batch.
func (c *Claimer) Reset() { c.Verdicts, c.size = nil, 0 }

// LateClaims claims ids for events that a recount takes, though they were first rejected.
// The stream must be paused from the first call until Ops are committed.
type LateClaims struct {
	set    *Set
	now    clock.Reading
	lookup idLookup
	taken  map[event.ID]bool
	// Ops store the claims and the new verdicts.
	Ops []engine.Op
}

// NewLateClaims returns claims that the caller must Close.
func (s *Set) NewLateClaims() *LateClaims {
	return &LateClaims{set: s, now: s.e.Clock().Read(), taken: map[event.ID]bool{}}
}

// Close releases the view that lookups may have opened.
func (c *LateClaims) Close() { c.lookup.close() }

// Claim reports whether an event is the first with its id. counted says that the recount has met another.
func (c *LateClaims) Claim(from event.Origin, at Place, record *event.Record, counted bool) (first bool, err error) {
	use := newIDUse(at.ID, from, record, &c.now)
	repeated, err := c.set.repeatsStored(&use, &c.now, &c.lookup)
	if err != nil {
		return false, err
	}
	first = !repeated && !counted && !c.taken[at.ID]
	if table := owned.DuplicatesTable(c.set.stream); from.Reader != "" {
		if c.add(engine.OpDeleteCell, table, at.Row(from), Unchecked); !first {
			c.add(engine.OpPut, table, at.Row(from), Duplicate)
		}
	}
	if first {
		c.taken[at.ID] = true
		c.add(engine.OpAdd, c.set.newestTable(), at.ID.Append(nil), "") // of zero
		c.add(engine.OpPut, c.set.newestTable(), appendUseRow(nil, at.ID, use.time), "")
	}
	return first, nil
}

func (c *LateClaims) add(kind engine.OpKind, table string, row []byte, qualifier Verdict) {
	c.Ops = append(c.Ops, engine.Op{Kind: kind, Table: table, Row: string(row), Family: owned.Family, Qualifier: string(qualifier), Value: one})
}
