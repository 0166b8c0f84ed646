package engine

import (
	"context"
	"time"
)

// HoldColumn takes a column's lock as a commit does.
func (e *Engine) HoldColumn(table, row, column string) (release func()) {
	t, _ := e.Table(table)
	name, qualifier := SplitColumn(column)
	family, _ := t.Family(name)
	slots := []slot{{key: appendCellKey(nil, t, row, family, qualifier)}}
	t.gate.RLock()
	e.columns.lock(slots)
	return func() {
		e.columns.unlock(slots)
		t.gate.RUnlock()
	}
}

// CachedColumns returns the size of the column cache.
func (e *Engine) CachedColumns() int {
	e.columns.mu.Lock()
	defer e.columns.mu.Unlock()
	return len(e.columns.byKey)
}

// StoredKeys counts a table's keys, expired ones too.
func (e *Engine) StoredKeys(table string) (n int) {
	t := requests
	if table != "" {
		t, _ = e.Table(table)
	}
	it, _ := e.db.NewIter(nil)
	defer it.Close()
	it.SetBounds(tableSpan(t.id))
	for it.First(); it.Valid(); it.Next() {
		n++
	}
	return n
}

// SweepNow sweeps every table that needs it, whether due or not.
func (e *Engine) SweepNow(ctx context.Context) {
	e.sweeper.mu.Lock()
	for _, t := range append(e.Tables(), requests) {
		sweep := e.sweeper.of(t)
		sweep.table, sweep.due, sweep.compactionDue = nil, time.Time{}, time.Time{}
	}
	e.sweeper.mu.Unlock()
	e.sweeper.sweepDue(ctx)
}

// BulkCells is the size from which runs are committed as files.
const BulkCells = bulkCells

// WaitDurable waits for the fsync that an asynchronous commit skipped.
func (e *Engine) WaitDurable() { e.log.waitForAll() }

// FlushPending moves the pending cells into the store.
func (e *Engine) FlushPending() error { return e.flushPending(0) }

// PendingBytes returns the size of the pending cells.
func (e *Engine) PendingBytes() (bytes int) {
	list := e.pending.current()
	for _, cells := range list {
		bytes += len(cells.data)
	}
	return bytes
}

// HoldFlushes keeps pending cells as they are.
func (e *Engine) HoldFlushes() (release func()) {
	e.pending.maintenance.Lock()
	return e.pending.maintenance.Unlock
}

// ScratchFiles lists the scratch folder.
func (e *Engine) ScratchFiles() []string {
	names, _ := e.opts.FS.List(e.path(scratchDir))
	return names
}

// DetachLongViews does what follows the flush of a memtable.
func (e *Engine) DetachLongViews() { e.snapshots.detachAll() }

// PinnedMemtables counts the memtables that have been flushed but are still in memory.
func (e *Engine) PinnedMemtables() int64 { return e.db.Metrics().MemTable.ZombieCount }

// Digest identifies what a write asks for.
func (w *Write) Digest() [digestSize]byte { return w.digest() }
