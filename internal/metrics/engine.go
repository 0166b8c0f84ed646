package metrics

import (
	"strconv"

	"counterd/engine"
)

// WatchEngine adds the store's disk and Pebble figures.
func (m *Metrics) WatchEngine(e *engine.Engine) {
	m.OnScrape(func(s Scrape) error {
		s.Flag("store_corrupt", "1 if the store is damaged, and refuses every call.", e.Corrupt() != nil)
		s.Flag("clock_warning", "1 while the machine's clock is in doubt, and for an hour after it has jumped.", e.Clock().Warning() != "")
		stats, err := e.Stats()
		if err != nil {
			return err
		}
		s.Counter("commits_total", "Batches applied.", float64(stats.Commits))
		s.Counter("syncs_total", "Fsyncs of the log; concurrent commits share one.", float64(stats.Syncs))
		s.Gauge("disk_used_bytes", "Size of the store.", float64(stats.DiskBytes))
		s.Gauge("disk_free_bytes", "Free space on the store's file system.", float64(stats.FreeDiskBytes))
		s.Flag("disk_low", "1 while writes are refused and ingest is paused for lack of space.", stats.DiskLow)
		s.Gauge("feed_bytes", "Size of the change feed.", float64(stats.FeedBytes))
		s.Gauge("pebble_memtable_bytes", "Memory held by memtables.", float64(stats.MemtableBytes))
		s.Gauge("pebble_cache_bytes", "Memory held by the block cache.", float64(stats.CacheBytes))
		s.Counter("pebble_cache_hits_total", "Blocks found in the cache.", float64(stats.CacheHits))
		s.Counter("pebble_cache_misses_total", "Blocks read from files.", float64(stats.CacheMisses))
		s.Counter("pebble_flushes_total", "Memtable flushes.", float64(stats.Flushes))
		s.Counter("pebble_compactions_total", "Compactions.", float64(stats.Compactions))
		s.Gauge("pebble_compaction_debt_bytes", "Bytes that compactions have yet to rewrite.", float64(stats.CompactionDebtBytes))
		s.Counter("pebble_log_written_bytes_total", "Bytes written to the write-ahead log.", float64(stats.LogBytesWritten))
		s.Gauge("pebble_read_amplification", "Sorted runs that a read may have to search.", float64(stats.ReadAmplification))
		for level, size := range stats.LevelBytes {
			s.Gauge("pebble_level_bytes", "Size of one level of the LSM tree.", float64(size), "level", strconv.Itoa(level))
		}
		return nil
	})
}
