package counters

import (
	"maps"
	"slices"

	"counterd/base/datum"
	"counterd/counters/coverage"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/counters/rowtable"
	"counterd/counters/rules"
	"counterd/counters/sum"
	"counterd/engine"
)

// partRows is the size from which a rule's rows are worth writing on several cores.
var partRows = 128 << 10

// RollupRuns returns what some aggregators of a stream add to its rollups, without
// the buckets before each rule's cutoffs.
func RollupRuns(s *rules.Stream, aggregators []*sum.Aggregator, kept []rules.Cutoffs, sorters *rowtable.SorterPool) (runs []engine.Run) {
	for i, r := range s.Rules {
		if rejected := sum.Rejected(aggregators, r, &kept[i]); rejected != nil {
			runs = append(runs, countsRun(rollup.RejectedTable(r.Table), rejected))
		}
		rows := sum.RowCount(aggregators, i)
		if rows == 0 {
			continue
		}
		parts := min(1+rows/partRows, engine.RunWriters)
		for _, size := range r.Sizes {
			for part := range parts {
				which := sum.Selection{Rule: i, Size: size, Cutoff: kept[i][size], Part: part, Parts: parts}
				runs = append(runs, engine.Run{Table: r.Table, Family: owned.Family, Prefix: size.String() + "/", Size: rows / parts,
					Cells: func(emit sum.Emit) { sum.EmitCells(aggregators, which, sorters, emit) }})
			}
		}
	}
	return runs
}

func coverageRun(stream string, aggregators []*sum.Aggregator) engine.Run {
	var counts coverage.Counts
	for _, s := range aggregators {
		counts = s.Coverage.AddTo(counts)
	}
	cells := make(map[[2]string]int64, len(counts))
	for key, n := range counts {
		cells[[2]string{string(key.Row()), key.Qualifier()}] = n
	}
	return countsRun(rollup.CoverageTable(stream), cells)
}

// countsRun returns a run of counts that are given by row and qualifier.
func countsRun(table string, counts map[[2]string]int64) engine.Run {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	return engine.Run{Table: table, Family: owned.Family, Size: len(keys), Cells: func(emit sum.Emit) {
		for _, key := range keys {
			emit([]byte(key[0]), key[1], datum.IntValue(counts[key]))
		}
	}}
}
