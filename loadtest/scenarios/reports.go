package scenarios

import "counterd/loadtest/reports"

func init() {
	register(Scenario{Name: "reports", About: "six reports over a month of events, and the disk that they need, against DuckDB and ClickHouse", Run: reports.Compare})
	register(Scenario{Name: "reports-live", About: "the same reports during steady ingest, against their time when idle", Run: reports.Live})
}
