// Package engine stores tables of typed cells in Pebble.
//
// A [Batch] lands whole or not at all, and survives a power cut once
// [Engine.Commit] returns nil. A [View] shows one instant, and nothing that a
// crash could take back. An Engine may be shared between goroutines; a Batch, a
// View and a Cursor may not. Errors that a caller can act on have a fault.Kind.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"counterd/base/clock"
	"counterd/base/fault"
	"counterd/engine/runs"
	"counterd/engine/scratch"
)

// Options configure an engine. Every zero field has a working default.
type Options struct {
	// Memory bounds the memtables, the block cache, the column cache and merges together.
	Memory int64
	// MinFreeDisk is the free space below which writes are refused.
	MinFreeDisk int64
	// FeedSize bounds the change feed on disk.
	FeedSize int64

	Logger *slog.Logger
	FS     vfs.FS
	// Machine gives the time. With TrustClock, its clock is believed at the start, whatever the store remembers.
	Machine    clock.Machine
	TrustClock bool
	// Horizon returns the time before which no [Write] to a table will be dated from now on. Its expired
	// cells stay until then, since such a write may find them alive. An empty name stands for request ids.
	Horizon func(table string) int64

	// Stop, once it is closed, ends an upgrade of the stored format, and so fails [Open].
	Stop <-chan struct{}

	// OnCommit is told how long each applied batch took, fsync included.
	OnCommit func(time.Duration)
	// OnLockWait is told how long a batch waited for columns that another held.
	OnLockWait func(time.Duration)
}

// Defaults of [Options].
const (
	DefaultMemory      = 160 << 20
	DefaultMinFreeDisk = 512 << 20
	DefaultFeedSize    = 1 << 30
)

// ErrClosed is returned by calls that follow [Engine.Close].
var ErrClosed = fault.Unavailable.Errorf("the store is closed")

// Engine is an open store.
type Engine struct {
	opts      Options
	dir       string
	db        *pebble.DB
	dbOptions *pebble.Options
	clock     *clock.Clock

	// changing is held to work out the next catalog.
	changing sync.Mutex
	// schema is held to change the catalog, and shared to pair it with a view
	// of the data: an old catalog over new data would show a swapped table as empty.
	schema  sync.RWMutex
	catalog atomic.Pointer[catalog]

	columns columnLocks
	redo    redoLog
	backlog backlog
	log     commitLog
	feed    feed
	health  health
	// emptied holds the ranges that have been deleted and may still take space.
	emptied   chan span
	witness   witness
	snapshots snapshotIters
	large     largeValues
	sweeper   sweeper

	scratch   scratch.Dir
	runs      *runs.Store
	runsAdded chan struct{}
	// collecting is held by whoever deletes garbage runs.
	collecting sync.Mutex

	// open guards closed and additions to users, since Pebble panics on use after Close.
	open    sync.RWMutex
	closed  bool
	users   sync.WaitGroup
	stop    context.CancelFunc
	closing <-chan struct{}
}

// Open opens the store in dir, or creates one if dir is empty or absent.
func Open(dir string, opts Options) (*Engine, error) {
	opts.Memory = cmp.Or(opts.Memory, DefaultMemory)
	opts.MinFreeDisk = cmp.Or(opts.MinFreeDisk, DefaultMinFreeDisk)
	opts.FeedSize = cmp.Or(opts.FeedSize, DefaultFeedSize)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	if opts.FS == nil {
		opts.FS = vfs.Default
	}
	if opts.Machine.Wall == nil {
		opts.Machine = clock.ThisMachine()
	}
	if opts.Horizon == nil {
		opts.Horizon = func(string) int64 { return clock.Forever }
	}
	e := &Engine{opts: opts, dir: dir, emptied: make(chan span, 256), runsAdded: make(chan struct{}, 1)}
	e.backlog.changed = make(chan struct{}, 1)
	e.scratch.FS, e.scratch.Path = opts.FS, e.path(scratchDir)
	e.scratch.Spare = func() int64 { return e.health.freeDisk.Load() - opts.MinFreeDisk }
	e.health.freeDisk.Store(math.MaxInt64) // unless the file system says
	e.columns.init(opts.Memory/5, opts.OnLockWait)
	e.snapshots.init()
	e.sweeper.e = e
	if err := e.openFolder(); err != nil {
		return nil, fmt.Errorf("open store %s: %w", dir, err)
	}
	e.checkDisk()

	var ctx context.Context
	ctx, e.stop = context.WithCancel(context.Background())
	e.closing = ctx.Done()
	e.users.Go(func() { every(ctx, 200*time.Millisecond, e.housekeep) })
	e.users.Go(func() { e.mergeRuns(ctx) })
	e.users.Go(func() { e.watchBacklog(ctx) })
	e.users.Go(func() { e.snapshots.detachAfterFlushes(ctx) })
	e.users.Go(func() { every(ctx, clockSavePause, func() { _ = e.saveClock() }) }) // after a failure, a restart only trusts the clock later
	e.users.Go(func() { every(ctx, time.Second, func() { e.sweeper.sweepDue(ctx) }) })
	return e, nil
}

func every(ctx context.Context, period time.Duration, work func()) {
	ticks := time.Tick(period)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			work()
		}
	}
}

// signal wakes the reader of a channel that has room for one, and never waits.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// housekeep does the periodic work that must not wait behind a sweep.
func (e *Engine) housekeep() {
	e.checkDisk()
	e.clock.Read()     // so that an idle store notices a jump
	e.writeBack()      // so that sweeps see every cell
	e.log.waitForAll() // bounds what asynchronous writes can lose
	_ = e.heartbeat()  // the next heartbeat makes up for one that fails
	if err := e.trimFeed(); err != nil {
		e.opts.Logger.Error("cannot trim the change feed", "error", err)
	}
}

// Close waits for commits in progress and for open views, then closes the store.
func (e *Engine) Close() error {
	e.open.Lock()
	wasClosed := e.closed
	e.closed = true
	e.open.Unlock()
	if wasClosed {
		return ErrClosed
	}
	e.stop()
	e.users.Wait()
	e.log.waitForAll()
	_ = e.heartbeat() // as in housekeep
	return errors.Join(e.saveClock(), e.db.Close())
}

// enter keeps the store open until the caller calls e.users.Done.
func (e *Engine) enter() error {
	e.open.RLock()
	defer e.open.RUnlock()
	if e.closed {
		return ErrClosed
	}
	if err := e.health.corrupt.Load(); err != nil {
		return *err
	}
	e.users.Add(1)
	return nil
}
