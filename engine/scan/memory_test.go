package scan

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"counterd/base/fault"
	"counterd/base/memory"
)

func regexSpec(pattern string) Spec {
	return Spec{Filter: &Filter{Row: &Match{By: Regex, Operand: pattern}}}
}

func TestCompiledSpecIsReserved(t *testing.T) {
	var prefixes, columns []string
	var numbers, rows []*Filter
	for i := range 20_000 {
		prefixes, columns = append(prefixes, fmt.Sprint(i, "/")), append(columns, fmt.Sprint("f:", i))
	}
	for i := range 5000 {
		numbers = append(numbers, &Filter{Value: &Match{By: Number, Operand: "9e999"}})
		rows = append(rows, &Filter{Row: &Match{Operand: fmt.Sprint(i)}})
	}
	nested := &Filter{Any: rows}
	for range 30 {
		nested = &Filter{Any: []*Filter{nested}}
	}
	liveHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	view, table := openTable(t, 1, 1)
	for name, spec := range map[string]Spec{
		"repeats":  regexSpec(strings.Repeat(`a{1,1000}`, 30)),
		"classes":  regexSpec(strings.Repeat(`\pL`, 500)),
		"one pass": regexSpec(`^\pL{900}$`),
		"groups":   regexSpec(strings.Repeat(`(a?)`, 500)),
		"prefixes": {Prefixes: prefixes},
		"columns":  {Columns: columns},
		"numbers":  {Filter: &Filter{Any: numbers}},
		"nested":   {Filter: nested},
	} {
		reservation := memory.NewBudget(1 << 30).Reserve()
		s := &scanner{Spec: spec, ctx: memory.With(t.Context(), reservation), table: table}
		liveHeap() // a second collection empties the pools
		before := liveHeap()
		ranges, err := s.prepare(view)
		if err == nil {
			_, err = s.filter.decide([]byte("aaa"))
		}
		held := liveHeap() - before
		if err != nil || held > reservation.Used() {
			t.Errorf("%s: %d bytes are held and %d reserved: %v", name, held, reservation.Used(), err)
		}
		runtime.KeepAlive([]any{s, ranges})
	}
}

func TestRegexTooLargeForMemoryIsRefused(t *testing.T) {
	view, table := openTable(t, 1, 1)
	ctx := memory.With(t.Context(), memory.NewBudget(32<<20).Reserve())
	if _, err := Run(ctx, view, table, regexSpec(strings.Repeat(`a{1,1000}`, 900)), ignore); fault.KindOf(err) != fault.Limit {
		t.Errorf("got %v", err)
	}
}
