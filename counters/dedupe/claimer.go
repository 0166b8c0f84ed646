package dedupe

import (
	"counterd/base/block"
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
	// sink keeps the compiler from dropping reads that only fill the cache.
	sink uint64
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

// Prefetch brings into the cache what the claims of some ids will read, so that the misses overlap.
// It takes no locks, since it uses none of what it reads.
//
//go:norace
func (c *Claimer) Prefetch(ids []event.ID) {
	var blocks [64]*uint64
	for ; len(ids) > 0; ids = ids[min(len(ids), len(blocks)):] {
		some := ids[:min(len(ids), len(blocks))]
		for i, id := range some {
			blocks[i] = &c.sink
			if filter := c.set.shardOf(id).bloom.Load(); filter != nil {
				blocks[i] = &filter.blockOf(id)[0]
			}
		}
		var sink uint64
		for _, block := range blocks[:len(some)] {
			sink += *block
		}
		c.sink = sink
	}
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
// The stream must be paused from the first call until their Batch is committed.
type LateClaims struct {
	set    *Set
	now    clock.Reading
	lookup idLookup
	taken  map[event.ID]bool
	uses   []idUse
	// deletes remove the old verdicts, and duplicates are the new.
	deletes    []engine.Op
	duplicates []Noted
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
	if row := string(at.Row(from)); from.Reader != "" {
		c.deletes = append(c.deletes, engine.Op{Kind: engine.OpDeleteRange, Table: owned.DuplicatesTable(c.set.stream), Row: row, End: row + "\x00"})
	}
	if use.further = true; first {
		c.taken[at.ID], c.uses = true, append(c.uses, use)
	} else {
		c.duplicates = append(c.duplicates, Noted{from, at, Duplicate})
	}
	return first, nil
}

// Batch returns the one that stores the claims and the new verdicts.
func (c *LateClaims) Batch() (*engine.Batch, error) {
	uses, err := block.Build(func(out *block.Builder) { new(useWriter).add(out, c.uses, c.now.Now) })
	if err != nil {
		return nil, err
	}
	verdicts, err := block.Build(func(out *block.Builder) { addVerdicts(out, c.duplicates) })
	return &engine.Batch{Owner: owned.Owner(c.set.stream), Writes: owned.Writes(c.deletes),
		Runs: []engine.Run{{Table: c.set.Table(), Blocks: uses}, {Table: owned.DuplicatesTable(c.set.stream), Blocks: verdicts}}}, err
}
