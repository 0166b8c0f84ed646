package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"counterd/base/datum"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/s2"
)

// pendingRuns holds the runs of small commits until they are worth flushing to sstables.
//
// Live ingest commits a few thousand cells every few milliseconds. Putting each
// in Pebble's memtable would cost more than all the rest of counting, and make
// every other commit wait. So such a commit stores its runs as one record, and
// keeps them in memory as a sorted segment, which views merge with the stored cells:
//
//	pendingID (4) | number (8)  →  the segment's data, S2-compressed
//
// A flush has Pebble ingest many segments as sstables, in one step with the
// number of their last record. Start-up reads the records after that number.
//
// Invariant: a cell's value is what Pebble has, merged with what is pending. So
// whatever else reads or changes an owned table's cells in Pebble must flush first.
type pendingRuns struct {
	// list is replaced under commitLog.order, and never modified. It is oldest first.
	list atomic.Pointer[[]*pendingCells]
	// room is the size from which they are flushed.
	room int
	wake chan struct{}

	// numbering is held from giving a record its number until it is in the list.
	numbering sync.Mutex
	numbered  uint64

	// maintenance is held to merge or flush the start of the list.
	maintenance sync.Mutex
}

// pendingCells is the segment of some consecutive records.
type pendingCells struct {
	segment
	// holders counts the views that have reserved its memory.
	holders     atomic.Int32
	first, last uint64
	logged      int // bytes of those records
	// cuts are the keys at which a new file should begin.
	cuts map[string]bool
}

// maxPendingRecords bounds what start-up must read.
const maxPendingRecords = 2048

func (p *pendingRuns) init(room int64) {
	p.room, p.wake = int(min(room, maxSegmentBytes)), make(chan struct{}, 1)
	p.list.Store(new([]*pendingCells))
}

func (p *pendingRuns) current() []*pendingCells { return *p.list.Load() }

// fullness is 1 or more once the list should be flushed.
func (p *pendingRuns) fullness() int {
	var held, logged, records int
	for _, cells := range p.current() {
		held, logged, records = held+len(cells.data)+4*len(cells.cells), logged+cells.logged, records+int(cells.last-cells.first+1)
	}
	return max(held/p.room, logged/p.room, records/maxPendingRecords)
}

// pendingOf returns the segments that have cells of a table.
func pendingOf(all []*pendingCells, t *Table) (some []*pendingCells) {
	if t.Owner == "" {
		return nil
	}
	start := appendTableID(nil, t.id)
	for _, p := range all {
		if at := p.search(start); at < len(p.cells) && bytes.HasPrefix(p.key(at), start) {
			some = append(some, p)
		}
	}
	return some
}

func pendingKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64(appendTableID(nil, pendingID), number)
}

var errRunsTooLarge = errors.New("the runs of a commit are too large for the log")

// applyPending commits the batch with a record of the runs, which have about size
// cells. If they take over maxBytes, it does nothing and returns errRunsTooLarge.
func (c *commit) applyPending(batch *pebble.Batch, size, maxBytes int) error {
	p := &c.e.pending
	if p.fullness() >= 2 { // flushing has fallen behind, or is failing
		if err := c.e.flushPending(1); err != nil {
			return err
		}
	}
	const usualCell = 64
	cells := &pendingCells{cuts: map[string]bool{}}
	cells.data, cells.cells = make([]byte, 0, size*usualCell), make([]uint32, 0, 2*size)
	var ends []int
	add := func(key, stored []byte) {
		if len(cells.data) <= maxBytes {
			cells.add(key, stored)
		}
	}
	addChange := func(table string, row []byte, family, qualifier string, v datum.Value) {
		if len(cells.data) <= maxBytes {
			c.changes.addMerge(table, row, family, qualifier, v)
		}
	}
	c.changes.seal()
	changes := c.changes
	for _, run := range c.Runs {
		if err := c.emit(run, add, addChange); err != nil {
			return err
		}
		if len(cells.data) > maxBytes {
			c.changes = changes
			return errRunsTooLarge
		}
		ends = append(ends, len(cells.cells))
		cells.cuts[string(appendRowBound(nil, c.gates.table(run.Table).id, run.Prefix))] = true
	}
	if !cells.sortRuns(ends) {
		return errors.New("the cells of a commit's runs are out of order")
	}
	c.scratch = s2.Encode(c.scratch[:cap(c.scratch)], cells.data)

	p.numbering.Lock()
	defer p.numbering.Unlock()
	cells.first, cells.last, cells.logged = p.numbered+1, p.numbered+1, len(c.scratch)
	_ = batch.Set(pendingKey(cells.last), c.scratch, nil)
	return c.e.applyLogged(batch, &c.changes, func(seqNum uint64) {
		c.publish(seqNum)
		p.numbered++
		p.list.Store(new(append(slices.Clip(p.current()), cells)))
		signal(p.wake)
	})
}

// maintainPending keeps the list short and small.
func (e *Engine) maintainPending(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.pending.wake:
		}
		e.mergePending()
		if err := e.flushPending(1); err != nil {
			e.opts.Logger.Error("cannot flush pending cells; they stay in the log", "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}
}

// mergePending merges the newest segments once there are several of like size.
// A cell is then copied only a few times, and a read looks in few segments.
func (e *Engine) mergePending() {
	const fewest = 6
	p := &e.pending
	p.maintenance.Lock()
	defer p.maintenance.Unlock()
	list, from, size, cells := p.current(), 0, 0, 0
	for from = len(list); from > 0 && (from == len(list) || len(list[from-1].data) <= size*3/2); from-- {
		size, cells = size+len(list[from-1].data), cells+len(list[from-1].cells)
	}
	if len(list)-from < fewest && len(list) > 3*fewest { // each is smaller than the last, so none is of like size
		from = len(list) - fewest
	}
	if len(list)-from < fewest || p.fullness() > 0 {
		return
	}
	merged := joined(list[from:])
	merged.data, merged.cells = make([]byte, 0, size), make([]uint32, 0, cells)
	walk := newSegmentWalk(list[from:])
	for walk.seek(nil, 1); walk.key != nil; walk.next() {
		merged.add(walk.key, walk.stored)
	}
	e.log.order.Lock()
	defer e.log.order.Unlock()
	p.list.Store(new(slices.Concat(list[:from], []*pendingCells{merged}, p.current()[len(list):])))
}

// joined returns the record numbers, logged bytes and cuts of some consecutive segments, without their cells.
func joined(list []*pendingCells) *pendingCells {
	all := &pendingCells{first: list[0].first, last: list[len(list)-1].last, cuts: map[string]bool{}}
	for _, cells := range list {
		all.logged += cells.logged
		maps.Copy(all.cuts, cells.cuts)
	}
	return all
}

// flushPendingOf flushes if one of some tables is wanted and has pending cells.
func (e *Engine) flushPendingOf(tables gateSet, wanted func(tableUse) bool) error {
	for _, use := range tables {
		if use.table != nil && wanted(use) && len(pendingOf(e.pending.current(), use.table)) > 0 {
			return e.flushPending(0)
		}
	}
	return nil
}

// flushPending moves all pending cells into the store, if [pendingRuns.fullness] is at least that given.
func (e *Engine) flushPending(fullness int) error {
	p := &e.pending
	p.maintenance.Lock()
	defer p.maintenance.Unlock()
	list := p.current()
	if len(list) == 0 || p.fullness() < fullness {
		return nil
	}
	files := bulkFiles{e: e}
	defer files.discard()
	all, walk := joined(list), newSegmentWalk(list)
	files.set(rawKey(metaID, flushedKey), binary.BigEndian.AppendUint64(nil, all.last))
	files.cutAt(slices.Collect(maps.Keys(all.cuts)))
	for walk.seek(nil, 1); walk.key != nil; walk.next() {
		files.merge(walk.key, walk.stored)
	}
	if err := files.finish(); err != nil {
		return err
	}
	done := e.db.NewBatch()
	defer done.Close()
	for number := all.first; number <= all.last; number++ {
		_ = done.Delete(pendingKey(number), nil)
	}
	e.log.order.Lock()
	defer e.log.order.Unlock()
	if err := files.ingest(); err != nil {
		return err
	}
	p.list.Store(new(slices.Clone(p.current()[len(list):])))
	return e.db.Apply(done, pebble.NoSync) // if a crash takes it back, start-up deletes them
}

// loadPending reads the records that the last run left unflushed.
func (e *Engine) loadPending() error {
	it, err := e.db.NewIter(nil)
	if err != nil {
		return err
	}
	p := &e.pending
	flushed, err := seekExact(it, rawKey(metaID, flushedKey))
	if flushed != nil {
		p.numbered = binary.BigEndian.Uint64(flushed)
	}
	done := e.db.NewBatch()
	defer done.Close()
	it.SetBounds(tableSpan(pendingID))
	for more := err == nil && it.First(); more; more = it.Next() {
		number := binary.BigEndian.Uint64(it.Key()[tableIDSize:])
		if number <= p.numbered {
			_ = done.Delete(it.Key(), nil)
			continue
		}
		data, err := s2.Decode(nil, it.Value())
		if err == nil && number != p.numbered+1 {
			err = errors.New("the one before is missing")
		}
		if err != nil {
			return errors.Join(corruptError(fmt.Errorf("pending record %d: %w", number, err)), it.Close())
		}
		p.numbered = number
		p.list.Store(new(append(p.current(), &pendingCells{segment: parseSegment(data), first: number, last: number, logged: len(it.Value())})))
		e.mergePending()
	}
	if err := errors.Join(err, it.Close()); err != nil {
		return err
	}
	return e.db.Apply(done, pebble.NoSync)
}
