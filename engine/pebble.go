package engine

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/crlib/fifo"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"

	"counterd/base/cores"
	"counterd/base/limits"
)

// PebbleMemory returns the part of [Options.Memory] that Pebble holds. It lies
// outside the Go heap, and so outside Go's memory limit, in a build with cgo.
func PebbleMemory(memory int64) int64 { return memory * 7 / 10 }

// The engine runs one compaction for so many bytes of [Options.Memory]. Each holds a few MiB of blocks and indexes.
const compactionMemory = 20 << 20

const blockSize = 8 << 10

func (e *Engine) pebbleOptions() *pebble.Options {
	opts := &pebble.Options{
		FS:                 e.opts.FS,
		Logger:             pebbleLogger{e.opts.Logger},
		Merger:             &pebble.Merger{Name: "counterd.cell.v1", Merge: newCellMerger},
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// Memtables are charged to the cache.
		CacheSize:                   PebbleMemory(e.opts.Memory),
		MemTableSize:                uint64(min(e.opts.Memory/10, 64<<20)),
		MemTableStopWritesThreshold: stopMemtables + 1,
		// A deeper level 0 means fewer rewrites of scattered keys; bloom filters
		// keep point reads cheap.
		L0CompactionThreshold: 20,
		L0StopWritesThreshold: 2 * stopDepth,
		LBaseMaxBytes:         256 << 20,
		CompactionConcurrencyRange: func() (int, int) {
			return 1, max(1, min(cores.Count/2, int(e.opts.Memory/compactionMemory)))
		},
		// A block may hold a value of 10 MiB, which no reader can reserve for until it is loaded.
		LoadBlockSema: fifo.NewSemaphore(max(2, e.opts.Memory/(2*limits.MaxValueSize))),
		// Space under a range delete comes back only after it is flushed.
		FlushDelayDeleteRange: 5 * time.Second,
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { e.setCorrupt(info.Details) },
			BackgroundError: e.backgroundError,
			FlushEnd:        func(pebble.FlushInfo) { signal(e.snapshots.flushed); signal(e.backlog.changed) },
			WALCreated:      func(pebble.WALCreateInfo) { signal(e.backlog.changed) },
			CompactionEnd:   func(pebble.CompactionInfo) { signal(e.backlog.changed) },
		},
	}
	// Row blocks are a fifth cheaper than columnar ones to write and compact.
	opts.Experimental.EnableColumnarBlocks = func() bool { return false }
	for i := range opts.Levels {
		// A file's writer holds its index, which with long keys is most of the file.
		opts.TargetFileSizes[i] = min(8<<20<<i, max(e.opts.Memory/4, 4<<20))
		opts.Levels[i] = pebble.LevelOptions{
			BlockSize: blockSize,
			// Readers hold the top of an index whole, which has a key for each of these.
			IndexBlockSize: 256 << 10,
			FilterPolicy:   bloom.FilterPolicy(10),
			Compression:    func() *sstable.CompressionProfile { return sstable.SnappyCompression },
		}
	}
	// Level 0 is soon rewritten.
	opts.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	opts.EnsureDefaults()
	return opts
}

type pebbleLogger struct{ *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.Debug("storage", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.Error("storage error", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would report the failed write as a success.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.Error("storage failed; stopping so that no write is answered wrongly", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}

// Stats are figures for monitoring. Totals run from when the store was opened.
type Stats struct {
	Commits, Syncs uint64

	DiskBytes     uint64
	FreeDiskBytes int64
	DiskLow       bool
	FeedBytes     uint64

	MemtableBytes          uint64
	CacheBytes             int64
	CacheHits, CacheMisses int64
	Flushes, Compactions   int64
	CompactionDebtBytes    uint64
	LogBytesWritten        uint64
	ReadAmplification      int
	LevelBytes             []int64
}

// Stats returns the current figures.
func (e *Engine) Stats() (Stats, error) {
	if err := e.enter(); err != nil {
		return Stats{}, err
	}
	defer e.users.Done()
	m := e.db.Metrics()
	stats := Stats{
		Commits:             e.log.issued.Load(),
		Syncs:               e.log.syncs.Load(),
		DiskBytes:           m.DiskSpaceUsage(),
		FreeDiskBytes:       e.health.freeDisk.Load(),
		DiskLow:             e.health.diskLow.Load(),
		FeedBytes:           e.feed.size(),
		MemtableBytes:       m.MemTable.Size,
		CacheBytes:          m.BlockCache.Size,
		CacheHits:           m.BlockCache.Hits,
		CacheMisses:         m.BlockCache.Misses,
		Flushes:             m.Flush.Count,
		Compactions:         m.Compact.Count,
		CompactionDebtBytes: m.Compact.EstimatedDebt,
		LogBytesWritten:     m.WAL.BytesWritten,
		ReadAmplification:   m.ReadAmp(),
	}
	for _, level := range m.Levels {
		stats.LevelBytes = append(stats.LevelBytes, level.TablesSize)
	}
	return stats, nil
}
