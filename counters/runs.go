package counters

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"counterd/base/block"
	"counterd/base/cores"
	"counterd/counters/bucket"
	"counterd/counters/coverage"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/counters/rowtable"
	"counterd/counters/rules"
	"counterd/counters/sum"
	"counterd/engine"
)

// partRows is the size from which a rule's rows are worth building on several cores, and
// sharedRows that from which a batch's rules are.
var partRows, sharedRows = 128 << 10, 8 << 10

// runBuilders is how many blocks of a batch are built at once.
var runBuilders = min(cores.Count, 4)

// runPart is some of the rows that a batch adds to a table.
type runPart struct {
	table string
	rows  int
	add   func(*block.Builder)
}

// buildRuns joins consecutive parts of one table, which must be in order, into a run.
func buildRuns(parts []runPart) (runs []engine.Run, err error) {
	blocks, order, rows := make([][]block.Encoded, len(parts)), make([]int, len(parts)), 0
	for i := range parts {
		order[i], rows = i, rows+parts[i].rows
	}
	// With the largest first, the builders finish at about the same time.
	slices.SortStableFunc(order, func(i, j int) int { return parts[j].rows - parts[i].rows })
	var next atomic.Int32
	build := func() (err error) {
		for k := int(next.Add(1)); k <= len(order) && err == nil; k = int(next.Add(1)) {
			blocks[order[k-1]], err = block.Build(parts[order[k-1]].add)
		}
		return err
	}
	var others errgroup.Group
	for range min(runBuilders-1, rows/sharedRows) {
		others.Go(build)
	}
	if err := errors.Join(build(), others.Wait()); err != nil {
		return nil, err
	}
	for i, part := range parts {
		if last := len(runs) - 1; last >= 0 && runs[last].Table == part.table {
			runs[last].Blocks = append(runs[last].Blocks, blocks[i]...)
		} else if len(blocks[i]) > 0 {
			runs = append(runs, engine.Run{Table: part.table, Blocks: blocks[i]})
		}
	}
	return runs, nil
}

// RollupRuns returns what some aggregators of a stream add to its rollups, without
// the buckets before each rule's cutoffs.
func RollupRuns(s *rules.Stream, aggregators []*sum.Aggregator, kept []rules.Cutoffs, sorters *rowtable.SorterPool) ([]engine.Run, error) {
	return buildRuns(rollupParts(s, aggregators, kept, sorters))
}

// sizesByName is the order of a rollup's rows.
var sizesByName = slices.SortedFunc(slices.Values([]bucket.Size{bucket.Minute, bucket.Quarter, bucket.Hour, bucket.Day, bucket.Week, bucket.Month, bucket.Total}),
	func(a, b bucket.Size) int { return strings.Compare(a.String(), b.String()) })

func rollupParts(s *rules.Stream, aggregators []*sum.Aggregator, kept []rules.Cutoffs, sorters *rowtable.SorterPool) (all []runPart) {
	for i, r := range s.Rules {
		if rejected := sum.Rejected(aggregators, r, &kept[i]); rejected != nil {
			all = append(all, countsPart(rollup.RejectedTable(r.Table), rejected))
		}
		rows := sum.RowCount(aggregators, i)
		parts := min(1+rows/partRows, runBuilders)
		for _, size := range sizesByName {
			for part := 0; part < parts && rows > 0 && slices.Contains(r.Sizes, size); part++ {
				which := sum.Selection{Rule: i, Size: size, Cutoff: kept[i][size], Part: part, Parts: parts}
				all = append(all, runPart{r.Table, rows / parts, func(out *block.Builder) { sum.AddRows(out, aggregators, which, sorters) }})
			}
		}
	}
	return all
}

func coveragePart(stream string, aggregators []*sum.Aggregator) runPart {
	var counts coverage.Counts
	for _, s := range aggregators {
		counts = s.Coverage.AddTo(counts)
	}
	return countsPart(rollup.CoverageTable(stream), counts.Cells())
}

func countsPart(table string, counts owned.Counts) runPart {
	return runPart{table, len(counts), counts.AddTo}
}
