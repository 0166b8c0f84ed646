// Package query reads rollups: totals and series with a [Runner], single counters with [Read].
//
// It gives an error or a [Gap] rather than a total that is quietly incomplete.
package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/suggest"
	"counterd/base/unique"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/engine/runs"
	"counterd/engine/scratch"
)

// Limits on a query.
const (
	// PageRows is the most rows in one reply.
	PageRows = 10_000
	// MaxWhereValues is the most values that `where` may list in all.
	MaxWhereValues = 10_000
)

// queryLimits are variables so that tests can reach them with little data.
var queryLimits = struct {
	pageRows int
	// groupMemory bounds the groups that a query adds up at once, however large the budget.
	groupMemory int
}{PageRows, 24 << 20}

// Query asks a rollup for totals. Only Rollup is required.
type Query struct {
	Rollup   string
	Counters []string
	// Where lists the wanted values of fields; nil is the missing value.
	Where   map[string][]*string
	GroupBy []string
	// StartGroup and StopGroup, if set, bound the text of the rollup's first field. StopGroup is exclusive.
	StartGroup, StopGroup string
	// From is inclusive and To exclusive. A time without a zone is in the query's.
	From, To string
	Every    string
	Zone     string
	// OrderBy names a counter to sort by, largest first. Without it, and among
	// equals, rows are in order of time and then of the rollup's fields.
	OrderBy string
	// Limit is the most rows over all pages.
	Limit int
	// Fill gives each group of a series a row in every bucket.
	Fill      bool
	PageToken string
}

// Result is a page of a query's answer.
type Result struct {
	Rollup *rollup.Stored
	// Counters and GroupBy name the entries of each row's Values and Group.
	Counters []*rules.Counter
	GroupBy  []string
	// Series says whether rows have a time.
	Series bool
	// From and To are the range that was read; zero where it is open.
	From, To time.Time
	// Asked is where missing events start to matter. Without a from it may be
	// before From, since they may be why no older bucket is stored.
	Asked time.Time
	Gaps  []Gap

	Rows          []Row
	NextPageToken string
	// memory is that of the rows; see rowMemory.
	memory int64
}

// Row is the totals of one group, in one bucket if the query is a series.
type Row struct {
	// Time is the bucket's start in the query's zone.
	Time   time.Time
	Group  []rules.GroupValue
	Values []Figure
}

// execution is a query being answered.
type execution struct {
	Query
	ctx     context.Context
	rollup  *rollup.Stored
	table   *engine.Table
	view    *engine.View
	scratch *scratch.Dir
	// cursor finds stored buckets.
	cursor *runs.Cursor
	result *Result

	timeline
	grouping

	// shown are the result's counters, and ranked the one that orders it (or -1).
	shown  []int
	ranked int
	// stored are the counters that must be read for those, and totalOf gives a
	// counter's place among them.
	stored  []string
	totalOf []int
	// groupSets is the most that one group's sets of uniques can take.
	groupSets int

	*allowance
	source  source
	workers []*worker
	// wanted is how many rows the caller needs, if it knows.
	wanted int
	// unvisited is at least the number of groups that are left in the slice. empty is set if it had none.
	unvisited int
	empty     bool
	// fillWork is what it took to find the keys to fill.
	fillWork int64
}

// prepare checks a query. The caller must close what it returns.
func prepare(ctx context.Context, v *engine.View, q Query, a *allowance) (x *execution, err error) {
	rollup, table, err := rollup.Find(v, q.Rollup)
	if err != nil {
		return nil, err
	}
	x = &execution{Query: q, allowance: a, ctx: ctx, rollup: rollup, table: table, view: v, scratch: v.Scratch(), result: &Result{Rollup: rollup, Series: q.Every != ""}}
	if q.Limit < 0 {
		return nil, fault.Invalid.Errorf("limit %d is negative", q.Limit)
	}
	if err := x.chooseCounters(); err != nil {
		return nil, err
	}
	if err := x.chooseGroups(); err != nil {
		return nil, err
	}
	if x.cutoffs, err = rollup.CutoffsIn(v); err != nil {
		return nil, err
	}
	if err := cmp.Or(table.Usable(), x.grow(workerMemory)); err != nil {
		return nil, err
	}
	x.source.grouping = &x.grouping
	x.source.reader, x.source.list = v.Runs(table)
	x.source.reader.Reserve = x.grow
	x.cursor = x.source.reader.Cursor(x.source.list)
	x.newWorker()
	if err = x.chooseRange(); err == nil {
		err = x.findGaps(v)
	}
	if err = cmp.Or(x.source.reader.Err(), err); err != nil { // a failed read looks like an empty range
		x.close()
		return nil, err
	}
	return x, nil
}

func (x *execution) close() {
	x.source.reader.Close()
	for _, w := range x.workers {
		w.close()
	}
}

func (x *execution) chooseCounters() (err error) {
	r := x.rollup
	for _, name := range x.Counters {
		i, err := r.CounterIndex(name)
		if err != nil {
			return err
		}
		if !slices.Contains(x.shown, i) {
			x.shown = append(x.shown, i)
		}
	}
	if len(x.Counters) == 0 {
		for i := range r.Counters {
			x.shown = append(x.shown, i)
		}
	}
	needed := slices.Clone(x.shown)
	if x.ranked = -1; x.OrderBy != "" {
		if x.ranked, err = r.CounterIndex(x.OrderBy); err != nil {
			return err
		}
		needed = append(needed, x.ranked)
	}
	for _, i := range x.shown {
		x.result.Counters = append(x.result.Counters, &r.Counters[i])
	}
	for _, i := range needed {
		if c := &r.Counters[i]; c.Kind == 0 {
			x.stored = append(x.stored, c.Ratio...)
		} else {
			x.stored = append(x.stored, c.Name)
		}
	}
	slices.Sort(x.stored) // as a row's cells are
	x.stored = slices.Compact(x.stored)
	for i := range r.Counters {
		x.totalOf = append(x.totalOf, slices.Index(x.stored, r.Counters[i].Name))
		if r.Counters[i].Kind == datum.KindUnique && x.totalOf[i] >= 0 {
			x.groupSets += unique.MaxSize
		}
	}
	x.mostWorkers = max(1, min(x.mostWorkers, x.groupMemory/(2*x.groupSets+1))) // each may need them all
	return nil
}

func fieldIndex(r *rollup.Stored, name string) (int, error) {
	switch at := slices.Index(r.Def.By, name); {
	case at >= 0:
		return at, nil
	case len(r.Def.By) == 0:
		return 0, fault.Invalid.Errorf("rollup %q has no field %.100q; it is not grouped by any", r.Name, name)
	}
	return 0, fault.Invalid.Errorf("rollup %q has no field %.100q; %s", r.Name, name, suggest.Hint(name, r.Def.By))
}

func (x *execution) figure(counter int, totals []datum.Total) (Figure, error) {
	if c := &x.rollup.Counters[counter]; c.Kind != 0 {
		return totalFigure(c, &totals[x.totalOf[counter]])
	}
	return counterFigure(x.rollup, counter, func(counter int) *datum.Total { return &totals[x.totalOf[counter]] })
}
