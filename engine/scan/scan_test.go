package scan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"counterd/base/datum"
	"counterd/engine"
)

// Package api checks what scans return against a model. These tests are about what they cost.

// openTable makes a table of counters, and a view of it.
func openTable(t testing.TB, rows, columns int) (*engine.View, *engine.Table) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := engine.Open(t.TempDir(), engine.Options{MinFreeDisk: 1})
	must(err)
	t.Cleanup(func() { must(store.Close()) })
	must(store.CreateTable(engine.TableSpec{Name: "t", Families: []engine.Family{{Name: "f"}}}))
	var ops []engine.Op
	for i := range rows * columns {
		ops = append(ops, engine.Op{Table: "t", Row: fmt.Sprintf("%05d", i/columns), Family: "f", Qualifier: fmt.Sprintf("%05d", i%columns), Delta: 1})
	}
	_, err = store.Commit(&engine.Batch{Writes: []engine.Write{{Ops: ops}}})
	must(err)
	view, err := store.View()
	must(err)
	t.Cleanup(view.Close)
	table, err := view.Table("t")
	must(err)
	return view, table
}

// metered counts a scan's checks for cancellation, which come at a fixed rate of cells read.
type metered struct {
	context.Context
	checks int
}

func (m *metered) Err() error {
	m.checks++
	return nil
}

func ignore(*engine.Cell, bool) error { return nil }

func requireCheap(t *testing.T, view *engine.View, table *engine.Table, wantRows int64, specs map[string]Spec) {
	t.Helper()
	cost := func(spec Spec) (rows int64, checks int) {
		meter := &metered{Context: t.Context()}
		rows, err := Run(meter, view, table, spec, ignore)
		if err != nil {
			t.Fatal(err)
		}
		return rows, meter.checks
	}
	if _, checks := cost(Spec{}); checks < 50 {
		t.Fatalf("a full scan made only %d checks, so they measure nothing", checks)
	}
	for name, spec := range specs {
		for _, spec.Reversed = range []bool{false, true} {
			if rows, checks := cost(spec); rows != wantRows || checks > 1 {
				t.Errorf("%s, reversed %t: %d rows for about %d cells read; want %d rows", name, spec.Reversed, rows, checks*cellsPerCheck, wantRows)
			}
		}
	}
}

func TestRowsBetweenPrefixesAreNotRead(t *testing.T) {
	view, table := openTable(t, 20_000, 1)
	row := func(op Op, by Comparator, operand string) *Filter { return &Filter{Row: &Match{op, by, operand}} }
	requireCheap(t, view, table, 20, map[string]Spec{
		"prefixes":       {Prefixes: []string{"1999", "0001", "00012", "5"}},
		"prefix filters": {Filter: &Filter{Any: []*Filter{row(Equal, Prefix, "0001"), row(Equal, Prefix, "1999")}}},
		"row filters":    {Filter: &Filter{All: []*Filter{row(Greater, Binary, "10000"), row(LessOrEqual, Binary, "10020")}}},
		"limit":          {Limit: 20},
	})
}

func TestUnwantedColumnsOfWideRowsAreNotRead(t *testing.T) {
	view, table := openTable(t, 2, 10_000)
	requireCheap(t, view, table, 2, map[string]Spec{
		"columns":    {Columns: []string{"f:05000", "f:09000"}},
		"first cell": {FirstCellOnly: true},
	})
}

func TestWideRowsTakeNoMemory(t *testing.T) {
	view, table := openTable(t, 2, 10_000)
	last := &ColumnMatch{Column: "f:09999", Value: Match{Equal, Number, "1"}, Required: true}
	cells := 0
	scan := func() {
		cells = 0
		_, _ = Run(t.Context(), view, table, Spec{Reversed: true, Filter: &Filter{Column: last}}, func(*engine.Cell, bool) error {
			cells++
			return nil
		})
	}
	// Under the race detector, Pebble gives some iterators a checker that allocates at each step.
	allocations := testing.AllocsPerRun(1, scan)
	for tries := 0; allocations > 500 && tries < 50; tries++ {
		allocations = testing.AllocsPerRun(1, scan)
	}
	if cells != 20_000 || allocations > 500 {
		t.Errorf("%d cells took %v allocations", cells, allocations)
	}
}

func TestCancelEndsAScanThatFindsNothing(t *testing.T) {
	view, table := openTable(t, 10, 1)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, view, table, Spec{MinTime: math.MaxInt64}, ignore); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestNumbersAreComparedExactly(t *testing.T) {
	decimal, _ := datum.DecimalValue("9007199254740993.000000000000000001")
	for _, c := range []struct {
		value datum.Value
		match Match
		want  bool
	}{
		{datum.IntValue(9007199254740993), Match{Greater, Number, "9007199254740992"}, true},
		{datum.IntValue(math.MaxInt64), Match{Less, Number, "9223372036854775808"}, true},
		{datum.IntValue(-1), Match{Less, Number, "-.5"}, true},
		{decimal, Match{Greater, Number, "9007199254740993."}, true},
		{datum.DoubleValue(0.1), Match{Equal, Number, "0.1"}, true},
		{datum.DoubleValue(math.NaN()), Match{Less, Number, "0"}, false},
		{datum.StringValue("10"), Match{Greater, Number, "9"}, true},
		{datum.StringValue("ten"), Match{NotEqual, Number, "9"}, false},
	} {
		if test, err := numberTest(&c.match); err != nil || test(c.value) != c.want {
			t.Errorf("%v against %v: want %t (%v)", c.value, c.match, c.want, err)
		}
	}
}

func BenchmarkRun(b *testing.B) {
	const rows, columns = 20_000, 5
	view, table := openTable(b, rows, columns)
	for name, spec := range map[string]Spec{"forward": {}, "reversed": {Reversed: true}, "count": {FirstCellOnly: true}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Run(b.Context(), view, table, spec, ignore); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows*columns), "ns/cell")
		})
	}
}
