package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"counterd/base/datum"
)

// column is the lock of one key. It outlives its holders for as long as there is
// room, and so also caches the counter: a hot one is never read from Pebble.
type column struct {
	sync.Mutex
	key string
	// deferred is set while Pebble has the cell's last write only in a redo record.
	deferred atomic.Bool

	// The rest is written under columnLocks.mu. The lock's holder may read it
	// without, since nobody else changes a pinned column's cell.
	pins   int32 // holders, waiters, and one while deferred
	reused bool  // since eviction last looked
	exists bool
	// cachedAt is the table's delete count, plus one, when the value was cached.
	// A later row or range delete changes that count, which invalidates the value.
	cachedAt       uint64
	count, written int64
	// seqNum is at least that of the cell's last write. A reader waits until it is durable.
	seqNum uint64
}

func (c *column) cell(t *Table) (cell cellState, known bool) {
	if c.exists {
		cell = counterState(c.count, c.written)
	}
	return cell, c.cachedAt == t.gate.deletes+1
}

func (c *column) remember(t *Table, cell cellState, seqNum uint64) {
	c.exists, c.count, c.written, c.seqNum = cell.kind != 0, cell.count, cell.written, seqNum
	if c.cachedAt = t.gate.deletes + 1; cell.kind > datum.KindInt || t.Owner != "" { // only counters are cached, and not those that runs may change
		c.cachedAt = 0
	}
}

// columnOverhead is about what a column costs beside its key.
const columnOverhead = 136

type columnLocks struct {
	mu    sync.Mutex
	byKey map[string]*column
	room  int64 // bytes
	// evicted is the highest seqNum of the columns that have been evicted.
	evicted uint64
	onWait  func(time.Duration)
}

func (l *columnLocks) init(room int64, onWait func(time.Duration)) {
	l.byKey, l.room, l.onWait = map[string]*column{}, room, onWait
}

// find returns a key's column, which it adds if need be. The caller holds mu.
func (l *columnLocks) find(key []byte) *column {
	c := l.byKey[string(key)]
	if c != nil {
		c.reused = true
		return c
	}
	c = &column{key: string(key), seqNum: l.evicted}
	l.byKey[c.key] = c
	l.room -= int64(len(key)) + columnOverhead
	return c
}

// lock locks the slots' columns. The slots are distinct and in key order.
func (l *columnLocks) lock(slots []slot) {
	l.mu.Lock()
	for i := range slots {
		slots[i].column = l.find(slots[i].key)
		slots[i].column.pins++
	}
	l.mu.Unlock()

	var waited time.Duration
	for i := range slots {
		if c := slots[i].column; !c.TryLock() {
			start := time.Now()
			c.Lock()
			waited += time.Since(start)
		}
	}
	if waited > 0 && l.onWait != nil {
		l.onWait(waited)
	}
}

func (l *columnLocks) unlock(slots []slot) {
	for i := range slots {
		slots[i].column.Unlock()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range slots {
		slots[i].column.pins--
	}
	l.evict()
}

// evict makes room by dropping idle columns, sparing once those that were used
// again. Go starts each walk of a map at a random place. The caller holds mu.
func (l *columnLocks) evict() {
	const slack = 64 * columnOverhead
	if l.room >= 0 {
		return
	}
	for key, c := range l.byKey {
		if c.reused || c.pins > 0 {
			c.reused = false
			continue
		}
		delete(l.byKey, key)
		l.evicted = max(l.evicted, c.seqNum)
		if l.room += int64(len(key)) + columnOverhead; l.room >= slack {
			return
		}
	}
}
