package engine

import (
	"context"
	"sync/atomic"
	"time"
)

// When Pebble stalls a write, the writer holds locks that readers need too. So
// writers wait here instead, before they take any, at limits below Pebble's own.
const (
	// From slowDepth sublevels in level 0 each write pauses, for longer the deeper it is.
	slowDepth, stopDepth = 24, 32
	// stopMemtables counts the one that is being filled.
	stopMemtables = 4
)

// backlog is how far Pebble's flushes and compactions are behind.
type backlog struct {
	depth     atomic.Int32
	unflushed atomic.Bool
	// changed is signalled when Pebble has started a memtable, or ended a flush or a compaction.
	changed chan struct{}
}

func (b *backlog) full() bool { return b.depth.Load() >= stopDepth || b.unflushed.Load() }

func (e *Engine) watchBacklog(ctx context.Context) {
	// An event may come just before what it tells of, so each is followed by a second look.
	again := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.backlog.changed:
			again.Reset(10 * time.Millisecond)
		case <-again.C:
			again.Reset(200 * time.Millisecond)
		}
		m := e.db.Metrics()
		e.backlog.depth.Store(m.Levels[0].Sublevels)
		e.backlog.unflushed.Store(m.MemTable.Count > 1 && m.MemTable.Size > (stopMemtables-1)*e.dbOptions.MemTableSize)
	}
}

// admit waits until Pebble has room for a write.
func (e *Engine) admit() error {
	if over := e.backlog.depth.Load() - slowDepth; over >= 0 {
		time.Sleep(time.Duration(1+over) * time.Millisecond)
	}
	for e.backlog.full() {
		select {
		case <-e.closing:
			return ErrClosed
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}
