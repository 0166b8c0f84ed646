package metrics

import v1 "counterd/api/counterd/v1"

// WatchIndexes adds what the status says of each search index.
func (m *Metrics) WatchIndexes(status func() ([]*v1.IndexStatus, error)) {
	m.OnScrape(func(s Scrape) error {
		indexes, err := status()
		for _, index := range indexes {
			labels := []string{"index", index.Index, "table", index.Table, "url", index.Url}
			s.Gauge("index_lag_seconds", "Age of the oldest change that an index lacks, or of its rebuild.", index.LagSeconds, labels...)
			s.Gauge("index_lag_changes", "Changes in the feed from the first that an index lacks.", float64(index.Lag), labels...)
			s.Flag("index_failing", "1 if the status shows an error for the index.", index.Error != "", labels...)
			s.Flag("index_rebuilding", "1 until the whole table has been copied to the index.", index.Rebuilding, labels...)
			s.Flag("index_fields_full", "1 if the index's mapping has no room for more columns.", index.FieldsFull, labels...)
			s.Gauge("index_refused_rows", "Rows that an index lacks because they were refused, up to 100.", float64(len(index.RefusedRows)), labels...)
			s.Counter("index_failures_total", "Attempts on an index that failed and were retried.", float64(index.Failures), labels...)
			s.Counter("index_written_total", "Documents written or deleted.", float64(index.Written), labels...)
			s.Counter("index_refused_total", "Documents refused for good.", float64(index.Refused), labels...)
			s.Counter("index_rebuilds_total", "Copies of the whole table that were started.", float64(index.Rebuilds), labels...)
		}
		return err
	})
}
