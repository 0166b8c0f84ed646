package engine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"counterd/base/datum"
	"counterd/engine"
)

// Large batches defer their counters, small ones do not, and reads fill the
// cache. Mixed with every other write and with power cuts, all must agree with a map.
func TestCacheAndRedoRecordsMatchAMap(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, want := openHits(t), map[string]string{}
		anyRow := func() string { return fmt.Sprint("r", random.IntN(30)) }
		for step := range 400 {
			var ops []engine.Op
			for range []int{1, 2, 25}[random.IntN(3)] {
				row := anyRow()
				op, cell := addOp(row, "pv:a", random.Int64N(9)), row+" pv:a"
				count, err := strconv.ParseInt(want[cell], 10, 64)
				switch choice := random.IntN(100); {
				case choice == 0:
					op = engine.Op{Kind: engine.OpDeleteRange, Table: "hits", Row: row, End: engine.PrefixEnd(row)}
					maps.DeleteFunc(want, func(cell, _ string) bool { return strings.HasPrefix(cell, row) })
				case choice == 1:
					op, want[cell] = putOp(row, "pv:a", datum.StringValue("text")), "text"
				case choice == 2 || err != nil && want[cell] != "":
					op.Kind = engine.OpDeleteCell
					delete(want, cell)
				default:
					want[cell] = fmt.Sprint(count + op.Delta)
				}
				ops = append(ops, op)
			}
			_, err := commitOps(s.Engine, "", ops...)
			noError(t, err)

			switch random.IntN(60) {
			case 0:
				s.Restart()
			case 1:
				s = s.PowerCut(seed)
			case 2:
				noError(t, s.TruncateTable("hits", ""))
				clear(want)
			case 3, 4:
				if got := s.Cells("hits"); !maps.Equal(got, want) {
					t.Fatalf("seed %d, step %d: got %v, want %v", seed, step, got, want)
				}
			}
			row, got := anyRow(), ""
			err = s.ReadCounters([]engine.CounterRef{{Table: "hits", Row: row, Column: "pv:a"}}, func(_ int, count int64, found bool) {
				if found {
					got = fmt.Sprint(count)
				}
			})
			if err != nil {
				got = "text"
			}
			if got != want[row+" pv:a"] {
				t.Fatalf("seed %d, step %d: %s reads as %q (%v), want %q", seed, step, row, got, err, want[row+" pv:a"])
			}
		}
	}
}

// Each batch moves amounts between columns, so any one instant sums to zero.
// Row deletes elsewhere keep invalidating the cache.
func TestReadsOfDeferredCountersSeeOneInstant(t *testing.T) {
	s := openHits(t)
	var columns []string
	for i := range 40 {
		columns = append(columns, fmt.Sprint("pv:", i))
	}
	var running sync.WaitGroup
	for caller := range uint64(6) {
		running.Go(func() {
			random := rand.New(rand.NewPCG(caller, 1))
			for range 500 {
				var ops []engine.Op
				for range 1 + random.IntN(8) {
					ops = append(ops, addOp("r", columns[random.IntN(40)], 7), addOp("r", columns[random.IntN(40)], -7))
				}
				if random.IntN(30) == 0 {
					ops = append(ops, engine.Op{Kind: engine.OpDeleteRow, Table: "hits", Row: "other"})
				}
				_, err := commitOps(s.Engine, "", ops...)
				var sum int64
				for _, count := range readCounters(t, s.Engine, "r", columns...) {
					sum += count
				}
				if sum != 0 || err != nil {
					t.Errorf("the columns sum to %d (%v)", sum, err)
					return
				}
			}
		})
	}
	running.Wait()
}
