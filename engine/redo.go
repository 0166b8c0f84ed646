package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"counterd/base/datum"
	"counterd/base/sized"

	"github.com/cockroachdb/pebble/v2"
)

// Putting a key in Pebble's memtable costs more than all the rest of an
// increment, and batches keep coming back to the same counters. So a commit of
// many counters stores them as one redo record, which is as durable, and leaves
// them in the column cache. A write-back later sets each counter once, and
// deletes the records. A record is
//
//	redoID (4) | number (8)  →  for each counter: key (sized) | stored value (sized)
//
// Invariant: a deferred column is pinned and cached, and every write to it goes to
// a redo record. So whatever reads cells from Pebble, or writes one directly that
// may be deferred, must write back first.
type redoLog struct {
	// numbered is the number of the last record. A commit takes the next while it
	// holds its columns' locks, so a column's records are numbered in order.
	numbered atomic.Uint64

	// These belong to commitLog.order.
	columns []*column
	ranks   []keyRank
	keys    [][]byte
	bytes   int
}

const (
	// A commit of fewer counters gains nothing from a record.
	minDeferred = 8
	// These bound a write-back, during which commits wait, to about ten milliseconds.
	maxDeferred      = 8192
	maxRedoRecords   = 512
	maxDeferredBytes = 1 << 20
)

// deferCounters adds the commit's redo record to batch, if it should have one.
func (c *commit) deferCounters(batch *pebble.Batch) {
	deferrable := func(s *slot) bool { return s.dirty && s.kind == datum.KindInt }
	counters, size, hasDeferred, blocked := 0, 0, false, false
	for i := range c.slots {
		s := &c.slots[i]
		if deferrable(s) {
			counters, size = counters+1, size+len(s.key)
		}
		if s.dirty && s.column.deferred.Load() {
			hasDeferred, blocked = true, blocked || !deferrable(s)
		}
	}
	if blocked || counters > maxDeferred || size > maxDeferredBytes || len(c.erased) > 0 {
		if hasDeferred {
			c.e.writeBack()
		}
		return
	}
	if counters < minDeferred && !hasDeferred {
		return
	}
	record := c.scratch[:0]
	for i := range c.slots {
		if s := &c.slots[i]; deferrable(s) {
			var stored [2 * binary.MaxVarintLen64]byte
			record, s.deferred = sized.Append(sized.Append(record, s.key), s.appendStored(stored[:0])), true
		}
	}
	c.scratch = record
	c.redoKey = binary.BigEndian.AppendUint64(appendTableID(nil, redoID), c.e.redo.numbered.Add(1))
	_ = batch.Set(c.redoKey, record, nil)
}

// hold pins a column until the next write-back. The caller holds commitLog.order and columnLocks.mu.
func (r *redoLog) hold(c *column) {
	if !c.deferred.Load() {
		c.deferred.Store(true)
		c.pins++
		r.columns, r.bytes = append(r.columns, c), r.bytes+len(c.key)
	}
}

// noteRedo lists a commit's record, and writes back once enough is deferred. The caller holds commitLog.order.
func (e *Engine) noteRedo(key []byte) {
	r := &e.redo
	if r.keys = append(r.keys, key); len(r.columns) >= maxDeferred || len(r.keys) >= maxRedoRecords || r.bytes >= maxDeferredBytes {
		e.writeBackLocked()
	}
}

func (e *Engine) writeBack() {
	e.log.order.Lock()
	defer e.log.order.Unlock()
	e.writeBackLocked()
}

// writeBackLocked needs no sequence number: if a crash takes it back, the records remain.
func (e *Engine) writeBackLocked() {
	r := &e.redo
	if len(r.keys) == 0 {
		return
	}
	batch := e.db.NewBatch()
	defer batch.Close()
	for _, key := range r.keys {
		_ = batch.Delete(key, nil)
	}
	r.ranks = r.ranks[:0]
	for i, c := range r.columns {
		r.ranks = append(r.ranks, rankOf(c.key, i))
	}
	sortRanks(r.ranks, func(i, j int32) int { return strings.Compare(r.columns[i].key, r.columns[j].key) })
	var key, stored []byte
	for _, rank := range r.ranks {
		c := r.columns[rank.index]
		cell := counterState(c.count, c.written)
		key, stored = append(key[:0], c.key...), cell.appendStored(stored[:0])
		_ = batch.Set(key, stored, nil)
	}
	if err := e.db.Apply(batch, pebble.NoSync); err != nil { // Pebble stops the process if its log fails
		panic(fmt.Errorf("write back counters: %w", err))
	}
	e.columns.mu.Lock()
	for _, c := range r.columns {
		c.deferred.Store(false)
		c.pins--
	}
	e.columns.mu.Unlock()
	clear(r.columns)
	r.columns, r.keys, r.bytes = r.columns[:0], r.keys[:0], 0
}

// replayRedo writes back the records that the last run left.
func (e *Engine) replayRedo() error {
	start, end := tableSpan(redoID)
	it, err := e.db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return err
	}
	batch := e.db.NewBatch()
	defer batch.Close()
	for it.First(); it.Valid(); it.Next() {
		for record := it.Value(); len(record) > 0; {
			var key, stored []byte
			key, record = sized.Cut(record)
			stored, record = sized.Cut(record)
			_ = batch.Set(key, stored, nil)
		}
		_ = batch.Delete(it.Key(), nil)
	}
	if err := it.Close(); err != nil {
		return errors.Join(errors.New("read the redo records"), err)
	}
	return e.db.Apply(batch, pebble.Sync)
}
