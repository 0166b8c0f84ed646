//go:build integration

package main

import (
	"flag"
	"runtime"
	"testing"

	"counterd/loadtest/report"
)

var allPeers = flag.Bool("all", false, "also test ClickHouse, which is a large download")

func TestChaos(t *testing.T) {
	for _, figure := range run(t, "chaos --kills 20 --binary "+binary).Figures {
		if figure.Median == 0 {
			t.Errorf("%s: none happened", figure.Measure)
		}
	}
}

// These need only Go, but start too many processes for the quick tests.
func TestSlowScenarios(t *testing.T) {
	run(t, "features scan import feed --scan-rows 1000 --binary "+binary)
}

func TestGrowth(t *testing.T) {
	for _, target := range run(t, "growth --binary "+binary).Targets {
		if runtime.GOOS == "linux" && (target.Refused || target.Verdict == report.NotMeasured) {
			t.Errorf("%s: %s", target.What, target.Measured())
		}
	}
}

func TestReportsBesidePeers(t *testing.T) {
	// DuckDB has no reach, so without ClickHouse that report, the median and the disk have no ratio.
	names, unmeasured := "duckdb", 3
	if *allPeers {
		names, unmeasured = "duckdb,clickhouse", 0
	}
	results := run(t, "reports --peers "+names+" --binary "+binary)
	for _, target := range results.Targets {
		if target.Verdict == report.NotMeasured {
			unmeasured--
		}
	}
	if unmeasured != 0 {
		t.Errorf("%d more targets were measured than expected; the notes are %q", unmeasured, results.Notes)
	}
}
