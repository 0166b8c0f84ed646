package engine

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/s2"

	"counterd/base/datum"
	"counterd/base/sized"
	"counterd/engine/runs"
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

// WaitDurable waits for the fsync that an asynchronous commit skipped.
func (e *Engine) WaitDurable() { e.log.waitForAll() }

// MergeAll leaves each owned table in one run, and deletes the garbage.
func (e *Engine) MergeAll() error { return e.mergeWhileDue(context.Background(), true) }

// MergeStep does one step of that for a table.
func (e *Engine) MergeStep(table string) error {
	t, _ := e.Table(table)
	_, err := e.mergeStep(t, true)
	return err
}

// HoldMerges stops those that run in the background.
func (e *Engine) HoldMerges() (release func()) {
	e.collecting.Lock()
	return e.collecting.Unlock
}

// RunsOf returns a table's.
func (e *Engine) RunsOf(table string) runs.List {
	t, _ := e.Table(table)
	return e.runs.List(t.id)
}

// BlockKeys counts the keys of all blocks, and of their index and lists.
func (e *Engine) BlockKeys() (n int) {
	it, _ := e.db.NewIter(&pebble.IterOptions{LowerBound: appendTableID(nil, pendingID), UpperBound: appendTableID(nil, firstID)})
	defer it.Close()
	for it.First(); it.Valid(); it.Next() {
		n++
	}
	return n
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

// HoldsWritesBack reports whether writers must wait for Pebble.
func (e *Engine) HoldsWritesBack() bool { return e.backlog.full() }

// WriteFormat1 adds one to a column of some rows, as format 1 did: first as cells, and then in pending records.
func (e *Engine) WriteFormat1(table string, cells []string, pending ...[]string) {
	t, _ := e.Table(table)
	one := appendStored(nil, datum.IntValue(1), 1000)
	for _, row := range cells {
		_ = e.db.Merge(appendCellKey(nil, t, row, &t.Families[0], "n"), one, pebble.NoSync)
	}
	for i, rows := range pending {
		var record []byte
		for _, row := range rows {
			record = sized.Append(sized.Append(record, appendCellKey(nil, t, row, &t.Families[0], "n")), one)
		}
		_ = e.db.Set(binary.BigEndian.AppendUint64(appendTableID(nil, pendingID), uint64(i+1)), s2.Encode(nil, record), pebble.Sync)
	}
}
