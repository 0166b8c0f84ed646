package engine

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"counterd/base/fault"
)

type health struct {
	freeDisk atomic.Int64
	diskLow  atomic.Bool
	corrupt  atomic.Pointer[error]
	// complained is when a background error was last logged, in Unix seconds.
	complained atomic.Int64
}

// Writable returns why the store takes no writes at present, or nil.
func (e *Engine) Writable() error {
	if err := e.Corrupt(); err != nil {
		return err
	}
	if e.health.diskLow.Load() {
		return fault.Unavailable.Errorf("disk space is low: %s free, under the minimum of %s; writes resume when space is freed",
			humanize.IBytes(uint64(e.health.freeDisk.Load())), humanize.IBytes(uint64(e.opts.MinFreeDisk)))
	}
	return nil
}

// Corrupt returns the damage that has been found in the store, or nil.
// A damaged store refuses every call.
func (e *Engine) Corrupt() error {
	if err := e.health.corrupt.Load(); err != nil {
		return *err
	}
	return nil
}

// checkDisk stops writes before the disk fills, since Pebble cannot recover from that.
func (e *Engine) checkDisk() {
	usage, err := e.opts.FS.GetDiskUsage(e.dir)
	if err != nil {
		return // not every file system reports it
	}
	e.health.freeDisk.Store(int64(usage.AvailBytes))
	low := int64(usage.AvailBytes) < e.opts.MinFreeDisk
	switch wasLow := e.health.diskLow.Swap(low); {
	case low && !wasLow:
		e.opts.Logger.Error("writes are refused and ingest is paused", "error", e.Writable())
	case wasLow && !low:
		e.opts.Logger.Info("disk space is back; writes and ingest resume")
	}
}

// backgroundError slows Pebble down, which retries a failed flush or compaction without a pause.
func (e *Engine) backgroundError(err error) {
	if now := time.Now().Unix(); now-e.health.complained.Load() >= 10 && e.Corrupt() == nil {
		e.health.complained.Store(now)
		e.opts.Logger.Error("cannot write the store's files; trying again", "error", err.Error())
	}
	time.Sleep(50 * time.Millisecond)
}

func (e *Engine) setCorrupt(cause error) {
	err := corruptError(cause)
	if e.health.corrupt.CompareAndSwap(nil, &err) {
		e.opts.Logger.Error("every read and write is now refused", "error", err)
	}
}

func corruptError(cause error) error {
	return fmt.Errorf("the store is corrupt; restore a backup, or count again from Kafka in an empty folder: %w", cause)
}
