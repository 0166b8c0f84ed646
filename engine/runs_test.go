package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"counterd/engine"
	"counterd/engine/enginetest"
	"counterd/engine/runs"
)

func openOwned(t *testing.T, names ...string) *enginetest.Store {
	s := enginetest.Open(t)
	for _, name := range names {
		noError(t, s.CreateTable(engine.TableSpec{Name: name, Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	}
	return s
}

func runOf(table string, deltas map[string]int64) engine.Run {
	return enginetest.Run(table, "n", 0, deltas)
}

// However its runs are merged, a table must read as a map does, through deletes, restarts and power cuts.
func TestRunsMatchAMap(t *testing.T) {
	for seed := range uint64(6) {
		if testing.Short() && seed > 0 {
			break
		}
		random := rand.New(rand.NewPCG(seed, 1))
		s, want := openOwned(t, "before", "rollup", "after"), map[string]int64{}
		// Long rows make blocks of few rows, and steps of few blocks.
		padding, rows := strings.Repeat("x", []int{0, 3000, 9000}[seed%3]), 60<<(2*(seed%3))
		rowAt := func(n int) string { return fmt.Sprintf("r%d/%04d%s", n/100, n, padding) }
		anyRow := func() string { return rowAt(random.IntN(rows)) }
		for range 150 {
			deltas, from, spread := map[string]int64{}, random.IntN(rows), 1+random.IntN(rows)
			for range random.IntN(1 << random.IntN(7)) {
				deltas[rowAt((from+random.IntN(spread))%rows)] = 1 + random.Int64N(9)
			}
			batch := &engine.Batch{Owner: "us", Runs: []engine.Run{runOf("after", map[string]int64{"r": 1}),
				enginetest.Run("rollup", "n", 1, deltas), runOf("before", map[string]int64{"r": 1})}}
			for range max(random.IntN(24)-20, 0) {
				start := random.IntN(rows)
				op := engine.Op{Kind: engine.OpDeleteRange, Table: "rollup", Row: rowAt(start), End: []string{rowAt(start + random.IntN(rows/8)), ""}[random.IntN(12)/11]}
				batch.Writes = append(batch.Writes, engine.Write{Ops: []engine.Op{op}})
				maps.DeleteFunc(want, func(row string, _ int64) bool { return op.Row <= row && (op.End == "" || row < op.End) })
			}
			_, err := s.Commit(batch)
			noError(t, err)
			for row, delta := range deltas {
				want[row] += delta
			}
			switch n := random.IntN(100); {
			case n == 0:
				s.Restart()
			case n < 3:
				s = s.PowerCut(random.Uint64())
			case n < 4:
				noError(t, s.TruncateTable("rollup", "us"))
				clear(want)
			case n < 20:
				noError(t, s.MergeAll())
			case n < 50:
				noError(t, s.MergeStep("rollup"))
			}
			wander(t, s, want, random, anyRow)
		}
		noError(t, s.MergeAll())
		if list := s.RunsOf("rollup"); len(list) > 1 || len(list) == 1 && list[0].Rows != int64(len(want)) || len(s.Cells("rollup")) != len(want) {
			t.Errorf("seed %d: %d rows are in %d runs", seed, len(want), len(list))
		}
		for _, table := range []string{"before", "rollup", "after"} {
			noError(t, s.DropTable(table, "us"))
		}
		if noError(t, s.MergeAll()); s.BlockKeys() > 0 {
			t.Errorf("seed %d: %d keys outlive their tables", seed, s.BlockKeys())
		}
	}
}

// wander moves a cursor at random, beside an index into the sorted rows.
func wander(t *testing.T, s *enginetest.Store, want map[string]int64, random *rand.Rand, anyRow func() string) {
	open := s.View
	if random.IntN(2) == 0 {
		open = s.LongView
	}
	v, err := open()
	noError(t, err)
	defer v.Close()
	table, err := v.Table("rollup")
	noError(t, err)
	c, err := v.Cursor(table)
	noError(t, err)
	rows, at, on := slices.Sorted(maps.Keys(want)), 0, false
	for range 30 {
		row, move := anyRow(), random.IntN(12)
		if random.IntN(3) == 0 {
			s.DetachLongViews()
		}
		place, _ := slices.BinarySearch(rows, row)
		switch {
		case move == 0:
			end := anyRow()
			c.Within([]byte(row), []byte(end))
			rows = slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(other string) bool { return other < row || other >= end })
			at, on = 0, c.First()
		case move == 1:
			at, on = len(rows)-1, c.Last()
		case move == 2:
			at, on = place-1, c.SeekBefore([]byte(row))
		case move <= 5 || !on:
			at, on = place, c.SeekRow([]byte(row))
		case move <= 8:
			at, on = at+1, c.Next()
		default:
			at, on = at-1, c.Prev()
		}
		if on != (at >= 0 && at < len(rows)) || on && (string(c.Row) != rows[at] || c.Value.Int() != want[rows[at]]) {
			t.Fatalf("move %d with %.8s gives %v, %.8s, %v; want place %d of %.8s: %v", move, row, on, c.Row, c.Value, at, rows, c.Err())
		}
		value, _, err := v.Get(table, row, &table.Families[0], "n")
		if count, found := want[row]; err != nil || found != (value.Kind != 0) || found && value.Int() != count {
			t.Fatalf("%.8s reads as %v, %v; want %d", row, value, err, count)
		}
	}
}

// Merges go on beside commits. No view or power cut may find a cell in two runs or in none.
func TestRunsCountOnceWhileTheyAreMerged(t *testing.T) {
	const commits, cells = 200, 1000
	s := openOwned(t, "rollup")
	var done atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		defer done.Store(true)
		for n := 1; n <= commits; n++ {
			deltas := map[string]int64{"all": 1}
			for i := range cells {
				deltas[strconv.Itoa(n*cells+i)] = 1
			}
			_, err := s.Commit(&engine.Batch{Owner: "us", Async: n%2 == 0, Runs: []engine.Run{runOf("rollup", deltas)},
				State: []engine.State{{Key: "position", Value: fmt.Append(nil, n)}}})
			if err != nil {
				t.Error(err)
				return
			}
		}
	})
	check := func(s *enginetest.Store) {
		v, err := s.View()
		noError(t, err)
		defer v.Close()
		position, err := v.State("position")
		noError(t, err)
		table, _ := v.Table("rollup")
		all, _, err := v.Get(table, "all", &table.Families[0], "n")
		if err != nil || position != nil && all.String() != string(position) || position == nil && all.Kind != 0 {
			t.Errorf("at position %s, the count is %v: %v", position, all, err)
		}
	}
	for seed := uint64(0); !done.Load() && !t.Failed(); seed++ {
		if check(s); seed%50 == 0 {
			after := s.PowerCut(seed / 50)
			check(after)
			noError(t, after.Close())
		}
	}
	if got := len(s.Cells("rollup")); got != commits*cells+1 {
		t.Errorf("%d cells are stored", got)
	}
}

func TestBlocksThatOverlapAreRefused(t *testing.T) {
	s := openOwned(t, "rollup")
	run := runOf("rollup", map[string]int64{"a": 1, "c": 1})
	run.Blocks = append(run.Blocks, runOf("rollup", map[string]int64{"b": 1}).Blocks...)
	if _, err := s.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{run}}); err == nil || len(s.Cells("rollup")) > 0 {
		t.Errorf("got %v, and the cells %v", err, s.Cells("rollup"))
	}
}

func TestWritersThatOutrunTheMergesDoThem(t *testing.T) {
	s := openOwned(t, "rollup")
	defer s.HoldMerges()()
	for range 3 * runs.MaxRuns {
		noError(t, commitRun(s.Engine, 10))
	}
	if list, cell := s.RunsOf("rollup"), s.Cells("rollup")["000007 c:n"]; len(list) > runs.MaxRuns || cell != fmt.Sprint(3*runs.MaxRuns) {
		t.Errorf("there are %d runs, and a cell is %s", len(list), cell)
	}
}

// Most writes are to recent buckets. Merging them must neither rewrite the others nor leave small blocks behind.
func TestMergesLeaveOldBlocksAloneAndFewNewOnes(t *testing.T) {
	enginetest.SkipIfShort(t)
	s := openOwned(t, "rollup")
	noError(t, commitRun(s.Engine, manyCells))
	before, written := s.BlockKeys(), s.Now()
	s.Advance(time.Minute)
	for n := range 50 {
		_, err := s.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{runOf("rollup", map[string]int64{fmt.Sprint("020000-", n): 1, fmt.Sprint("1", 100+n): 1})}})
		noError(t, errors.Join(err, s.MergeAll()))
	}
	v, err := s.View()
	noError(t, err)
	defer v.Close()
	table, _ := v.Table("rollup")
	_, old, _ := v.Get(table, "005000", &table.Families[0], "n")
	_, recent, _ := v.Get(table, "1149", &table.Families[0], "n")
	if old != written || recent != s.Now() || s.BlockKeys() > before+4 {
		t.Errorf("cells of %d and %d have the times %d and %d, and %d keys have become %d", written, s.Now(), old, recent, before, s.BlockKeys())
	}
}
