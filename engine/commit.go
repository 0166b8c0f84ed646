package engine

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"

	"counterd/base/clock"
	"counterd/base/fault"
	"counterd/engine/runs"
)

// ErrUnexpected is wrapped by the error for a batch whose Expect does not hold.
var ErrUnexpected = errors.New("the stored state is not what the batch started from")

// ErrScreened is the error for a batch with Screen that has a write which would do nothing.
var ErrScreened = errors.New("a write is refused or repeated")

// Commit applies a batch and returns a result for each write.
//
// The steps, in order:
//
//  1. Wait until Pebble has room.
//  2. Lock the tables' gates, so that the tables stay as they are, and then every
//     column, request id and expected key, in key order.
//  3. Read the cells that the column cache lacks, and run the writes in memory.
//     Write large runs ahead, where nobody sees them yet.
//  4. Under the log's one lock, take a sequence number, hand Pebble the outcome,
//     and put it in the column cache.
//  5. Unlock. The next writer of a hot column goes on from the cached value.
//  6. Wait for an fsync that covers the sequence number, shared with whoever else waits.
//  7. Help with what the commit has left behind, if that is much: a flush or a compaction
//     after large values, a sweep after many cells that will expire, or merges after many runs.
//
// Holding the locks through the fsync would be simpler, but would allow a hot
// column one write an fsync. The price is that a writer can see a value that is
// not yet durable. If it writes, its own fsync covers that value too; if it is
// refused, it waits as a reader does.
func (e *Engine) Commit(b *Batch) ([]Result, error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.users.Done()
	start := time.Now()
	if b.Time == (clock.Reading{}) {
		b.Time = e.clock.Read()
	}
	c := commits.Get().(*commit)
	c.e, c.Batch = e, b
	results, err := c.run()
	size, behind, grown := c.size, c.behind, c.grown
	c.release()

	if err != nil || !b.Async || slices.ContainsFunc(results, func(r Result) bool { return r.Repeated }) {
		e.log.waitForAll()
	}
	if err != nil {
		return results, err
	}
	if e.opts.OnCommit != nil {
		e.opts.OnCommit(time.Since(start))
	}
	e.cleanUpAfter(size)
	for _, t := range behind {
		e.sweeper.assist(t)
	}
	if grown != nil {
		e.assistMerges(grown)
	}
	return results, nil
}

// commit is the working state of one batch.
type commit struct {
	e *Engine
	*Batch
	gates gateSet
	write

	keys []byte // backs the keys of slots
	// slots are the distinct keys to lock, in order. Each mention of a key
	// has an entry in slotOf, in the order in which plan met it.
	slots    []slot
	mentions []mention
	ranks    []keyRank
	slotOf   []int32

	// now is the time of the write being run.
	now     clock.Reading
	reader  *pebble.Iterator
	undo    []undo
	erased  []span
	emptied []span // those of erased that became range deletes
	deletes []rangeDelete
	// staged are the runs that have been written ahead.
	staged  runs.List
	scratch []byte
	redoKey []byte // if the commit has a redo record
	size    commitSize
	// behind are the tables whose sweep the commit must assist, and grown those that it has added runs to.
	behind, grown []*Table
}

// mention is one use of a key by the batch.
type mention struct {
	key    []byte
	table  *Table // nil for state
	family *Family
}

var commits = sync.Pool{New: func() any { return new(commit) }}

func (c *commit) release() {
	if len(c.mentions) > 4096 || cap(c.keys)+cap(c.scratch) > 1<<20 {
		return // too large to keep for the next
	}
	clear(c.slots)
	clear(c.undo[:cap(c.undo)])
	*c = commit{gates: c.gates[:0], keys: c.keys[:0], slots: c.slots[:0], mentions: c.mentions[:0],
		ranks: c.ranks[:0], slotOf: c.slotOf[:0], undo: c.undo[:0], scratch: c.scratch}
	commits.Put(c)
}

func (c *commit) run() ([]Result, error) {
	if err := c.enterGates(); err != nil {
		return nil, err
	}
	defer c.gates.unlock()
	if slices.ContainsFunc(c.gates, func(use tableUse) bool { return use.alone }) {
		c.e.writeBack() // a delete must find every cell in Pebble, and invalidates the cache
	}
	results := make([]Result, len(c.Writes))
	if err := c.plan(results); err != nil {
		return nil, err
	}
	c.e.columns.lock(c.slots)
	defer c.e.columns.unlock(c.slots)

	c.batch, c.changes.time = c.e.db.NewBatch(), c.Time.Now
	defer c.batch.Close()
	defer func() { c.changes.spilled.Remove() }()
	err := c.evaluate(results, c.batch)
	if c.reader != nil {
		err = errors.Join(err, c.reader.Close())
	}
	if errors.Is(err, ErrScreened) {
		return results, err
	} else if err == nil {
		err = c.editRuns()
	}
	if err == nil {
		err = c.e.apply(&c.write, c.publish)
	}
	if err != nil {
		c.e.runs.Discard(c.staged)
		return nil, err
	}
	if c.Spill != nil {
		c.Spill.tables = nil
	}
	c.e.reclaimSoon(c.emptied)
	c.behind = c.e.sweeper.charge(c.slots)
	for i := 0; len(c.edits) > 0 && i < len(c.gates); i++ {
		if t := c.gates[i].table; t != nil {
			c.grown = append(c.grown, t)
		}
	}
	return results, nil
}

func (c *commit) enterGates() error {
	grows := c.hasRuns() || len(c.Writes) == 0
	for _, w := range c.Writes {
		if len(w.Ops) > MaxOps {
			return fault.Limit.Errorf("%d operations in one call are over the limit of %d", len(w.Ops), MaxOps)
		}
		for i := range w.Ops {
			op := &w.Ops[i]
			grows = grows || op.Kind <= OpPut
			if op.Table != requests.Name || op.Kind != opExpire {
				c.gates.need(op.Table, !op.onColumn())
			}
		}
	}
	for _, run := range c.Runs {
		c.gates.need(run.Table, false)
	}
	for _, spilled := range c.Spill.all() {
		c.gates.need(spilled.table, false)
	}
	if grows {
		if err := c.e.Writable(); err != nil {
			return err
		}
	}
	if err := c.e.admit(); err != nil {
		return err
	}
	return c.gates.lock(c.e, !c.Screen || c.hasRuns())
}

func (c *commit) tableOf(op *Op) *Table {
	if op.Kind == opExpire && op.Table == requests.Name {
		return requests
	}
	return c.gates.table(op.Table)
}

// plan checks the writes and lists the keys to lock.
func (c *commit) plan(results []Result) error {
	// Mentions point into keys, so they would keep each array that it outgrew.
	count, size := len(c.Expect), 0
	for i := range c.Writes {
		keys, bytes := c.Writes[i].keySizes()
		count, size = count+keys, size+bytes
	}
	c.keys, c.mentions = slices.Grow(c.keys, size), slices.Grow(c.mentions, count)
	c.ranks, c.slots = slices.Grow(c.ranks, count), slices.Grow(c.slots, count)
	for _, expected := range c.Expect {
		start := len(c.keys)
		c.keys = append(appendTableID(c.keys, stateID), expected.Key...)
		c.mention(start, nil, nil)
	}
	for i := range c.Writes {
		before := len(c.mentions)
		if err := c.planWrite(&c.Writes[i]); err != nil {
			if !c.Screen {
				return err
			}
			results[i].Err, c.mentions = err, c.mentions[:before]
		}
	}
	for i := range c.mentions {
		c.ranks = append(c.ranks, rankOf(c.mentions[i].key, i))
	}
	sortRanks(c.ranks, func(i, j int32) int { return bytes.Compare(c.mentions[i].key, c.mentions[j].key) })
	c.slotOf = slices.Grow(c.slotOf, len(c.mentions))[:len(c.mentions)]
	for i, rank := range c.ranks {
		if m := &c.mentions[rank.index]; i == 0 || !bytes.Equal(m.key, c.slots[len(c.slots)-1].key) {
			c.slots = append(c.slots, slot{key: m.key, table: m.table, family: m.family})
		}
		c.slotOf[rank.index] = int32(len(c.slots) - 1)
	}
	return nil
}

func (c *commit) planWrite(w *Write) error {
	if w.RequestID != "" {
		if err := checkRequestID(w.RequestID); err != nil {
			return err
		}
		c.mentionCell(requests, w.RequestID, &requests.Families[0], w.receiptQualifier())
	}
	for i := range w.Ops {
		op := &w.Ops[i]
		t := c.tableOf(op)
		if t == nil {
			return c.gates.missing(op.Table)
		}
		family, err := op.check(t, c.Owner)
		if err != nil {
			return err
		}
		if op.onColumn() {
			c.mentionCell(t, op.Row, family, op.Qualifier)
		}
	}
	return nil
}

func (c *commit) mentionCell(t *Table, row string, f *Family, qualifier string) {
	start := len(c.keys)
	c.keys = appendCellKey(c.keys, t, row, f, qualifier)
	c.mention(start, t, f)
}

func (c *commit) mention(start int, t *Table, f *Family) {
	c.mentions = append(c.mentions, mention{c.keys[start:], t, f})
}

// evaluate runs the batch, all but its runs, and writes the outcome to batch.
func (c *commit) evaluate(results []Result, batch *pebble.Batch) error {
	for _, expected := range c.Expect {
		stored, err := c.read(c.nextSlot().key)
		if err != nil {
			return err
		}
		if !bytes.Equal(stored, expected.Value) {
			return fmt.Errorf("%q: %w", expected.Key, ErrUnexpected)
		}
	}
	for i := range c.Writes {
		if results[i].Err != nil {
			continue
		}
		if err := c.runWrite(&c.Writes[i], &results[i]); err != nil {
			if !c.Screen || fault.KindOf(err) == fault.Internal {
				return err
			}
			results[i] = Result{Err: err}
		}
	}
	if c.Screen && slices.ContainsFunc(results, func(r Result) bool { return r.Repeated || r.Err != nil }) {
		return ErrScreened
	}
	c.presize(batch)
	if err := c.erase(batch); err != nil {
		return err
	}
	c.deferCounters(batch)
	for i := range c.slots {
		switch s := &c.slots[i]; {
		case !s.dirty || s.deferred:
		case s.kind == 0:
			_ = batch.Delete(s.key, nil)
		default:
			s.setIn(batch, s.key)
		}
	}
	writeState(batch, c.State)
	return nil
}

// presize gives a large batch its room at once, since Pebble would double it again and again.
func (c *commit) presize(batch *pebble.Batch) {
	const perRecord, large = 32, 256 << 10
	c.changes.seal()
	size := c.changes.size + perRecord*len(c.changes.chunks) + pointDeleteBytes(len(c.erased))
	for i := range c.slots {
		if s := &c.slots[i]; s.dirty {
			if size += perRecord + len(s.key) + len(s.data); len(s.data) > max(c.size.largest, blockSize) {
				c.size.largest, c.size.largestKey = len(s.data), bytes.Clone(s.key)
			}
		}
	}
	for _, erased := range c.erased {
		size += perRecord + len(erased.start) + len(erased.end)
	}
	if c.size.bytes = size; size >= large {
		_ = batch.SetRepr(make([]byte, batchrepr.HeaderLen, size+size/64)) // an empty batch is valid
	}
}

func writeState(batch *pebble.Batch, state []State) {
	for _, s := range state {
		switch key := rawKey(stateID, s.Key); {
		case s.End != "":
			_ = batch.DeleteRange(key, rawKey(stateID, s.End), nil)
		case s.Value == nil:
			_ = batch.Delete(key, nil)
		default:
			_ = batch.Set(key, s.Value, nil)
		}
	}
}

// write is all that Pebble is handed at once.
type write struct {
	batch   *pebble.Batch
	changes changeList
	// runs is the writer of the batch's edits, if it has any.
	runs  *runs.Writer
	edits []runs.Edit
}

// apply gives a write its place in the feed and in the log. applied is as for [commitLog.apply].
func (e *Engine) apply(w *write, applied func(seqNum uint64)) error {
	return e.appendToFeed(w, func() error { return e.appendToLog(w, applied) })
}

func (e *Engine) appendToLog(w *write, applied func(seqNum uint64)) error {
	return w.runs.Apply(w.edits, func() error {
		if w.batch.Empty() {
			return nil
		}
		return e.log.apply(func() error { return e.db.Apply(w.batch, pebble.NoSync) }, applied)
	})
}
