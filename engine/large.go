package engine

import (
	"bytes"
	"context"
	"sync"
	"time"
)

// Pebble holds a batch, or a value, whole. A commit that is large beside the
// engine's memory therefore cleans up after itself before it returns, while its
// caller's reservation still covers it.

// commitSize is what a commit's writes have given Pebble.
type commitSize struct {
	bytes int
	// largest and largestKey are of the largest value, if it is larger than a usual block.
	largest    int
	largestKey []byte
}

// largeValues counts the bytes of large values since level 0 was last compacted for them.
type largeValues struct {
	mu    sync.Mutex
	bytes int64
}

// cleanUpAfter follows a commit, which holds no lock by then.
func (e *Engine) cleanUpAfter(size commitSize) {
	if uint64(size.bytes) > e.dbOptions.MemTableSize {
		e.awaitFlush()
	}
	// A compaction or a scan holds a block of each sublevel of level 0 at once,
	// and a block is as large as its value. So large values must not pile up there.
	room := e.opts.Memory / 3
	if int64(size.largest*e.dbOptions.L0CompactionThreshold) <= room {
		return
	}
	e.large.mu.Lock()
	defer e.large.mu.Unlock()
	if e.large.bytes += int64(size.largest); e.large.bytes > room {
		e.large.bytes = 0
		ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
		defer cancel()
		// This takes along the files of level 0 that overlap the key's. Pebble logs a failure.
		_ = e.db.Compact(ctx, size.largestKey, append(bytes.Clone(size.largestKey), 0), false)
	}
}

// cleanUpTimeout ends the wait for a flush or a compaction that keeps failing.
const cleanUpTimeout = 10 * time.Second

// awaitFlush waits for Pebble to let go of a batch that is larger than a memtable.
func (e *Engine) awaitFlush() {
	if flushed, err := e.db.AsyncFlush(); err == nil {
		select {
		case <-flushed:
		case <-time.After(cleanUpTimeout):
		}
	}
}
