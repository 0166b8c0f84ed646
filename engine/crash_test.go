package engine_test

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"counterd/base/block"
	"counterd/engine"
	"counterd/engine/enginetest"
)

// highest keeps the largest value that anyone has been told.
type highest struct{ atomic.Int64 }

func (h *highest) note(n int64) {
	for old := h.Load(); n > old && !h.CompareAndSwap(old, n); old = h.Load() {
	}
}

// Each counter is observed in one way only, so that one way's wait for the fsync cannot hide that another lacks it.
func TestPowerCutTakesBackNothingAnswered(t *testing.T) {
	for _, witness := range []string{"write", "read", "refusal"} {
		t.Run(witness, func(t *testing.T) {
			s := openHits(t)
			var told highest
			var done atomic.Bool
			var running sync.WaitGroup
			loop := func(step func()) {
				running.Go(func() {
					for !done.Load() {
						step()
						time.Sleep(20 * time.Microsecond)
					}
				})
			}
			for range 4 {
				loop(func() {
					results, err := s.Commit(&engine.Batch{Async: witness != "write",
						Writes: []engine.Write{{Ops: []engine.Op{addOp("r", "pv:a", 1), addOp("r", "uv:b", 2)}}}})
					if err != nil {
						t.Error(err)
					} else if witness == "write" {
						told.note(results[0].Values[0])
					}
				})
			}
			switch witness {
			case "read":
				loop(func() { told.note(readCounters(t, s.Engine, "r", "pv:a")[0]) })
			case "refusal":
				capped := addOp("r", "pv:a", 1)
				capped.Max = new(int64)
				loop(func() {
					_, err := commitOps(s.Engine, "", capped)
					if refusal, ok := errors.AsType[*engine.CapError](err); ok {
						told.note(refusal.Value)
					}
				})
			}
			defer running.Wait()
			defer done.Store(true)
			for seed := uint64(0); seed < 10; time.Sleep(2 * time.Millisecond) {
				answered := told.Load()
				if answered == 0 {
					continue
				}
				seed++
				after := s.PowerCut(seed)
				if got := readCounters(t, after.Engine, "r", "pv:a", "uv:b"); got[0] < answered || got[1] != 2*got[0] {
					t.Fatalf("seed %d: %d was answered, and %v is left", seed, answered, got)
				}
				noError(t, after.Close())
			}
		})
	}
}

// manyCells are too many for one write.
const manyCells = 40_000

func onesRun(cells int) engine.Run {
	blocks, _ := block.Build(func(out *block.Builder) {
		for i := range cells {
			out.Row(fmt.Appendf(nil, "%06d", i), 0)
			out.AddInt(out.Column("n"), 1)
		}
	})
	return engine.Run{Table: "rollup", Blocks: blocks}
}

// Small runs are in their commit's write, and large ones are written ahead. Either way a run
// lands with its state, and with every commit before it.
func TestPowerCutKeepsRunsWithTheirState(t *testing.T) {
	enginetest.SkipIfShort(t)
	s := openHits(t)
	noError(t, s.CreateTable(engine.TableSpec{Name: "rollup", Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	var told highest
	var done atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for n := int64(1); !done.Load(); n++ {
			_, asyncErr := s.Commit(&engine.Batch{Async: true, Writes: []engine.Write{{Ops: []engine.Op{addOp("r", "pv:before", 1)}}}})
			cells := []int{manyCells, 10, manyCells}[n%3]
			_, err := s.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{onesRun(cells)},
				State: []engine.State{{Key: "position", Value: fmt.Append(nil, n)}}})
			if err := errors.Join(asyncErr, err); err != nil {
				t.Error(err)
				return
			}
			told.note(n)
		}
	})
	defer running.Wait()
	defer done.Store(true)
	for seed := uint64(0); seed < 12 && !t.Failed(); time.Sleep(3 * time.Millisecond) {
		answered := told.Load()
		if answered == 0 {
			continue
		}
		seed++
		after := s.PowerCut(seed)
		v, err := after.View()
		noError(t, err)
		stored, err := v.State("position")
		noError(t, err)
		v.Close()
		n, _ := strconv.ParseInt(string(stored), 10, 64)
		cells, before := after.Cells("rollup"), readCounters(t, after.Engine, "r", "pv:before")[0]
		if n < answered || before < n || cells["000000 c:n"] != fmt.Sprint(n) || n > 1 && cells["016000 c:n"] != fmt.Sprint(n-(n+2)/3) {
			t.Fatalf("seed %d: %d was answered; left are position %d, %d earlier writes, and cells %s and %s",
				seed, answered, n, before, cells["000000 c:n"], cells["016000 c:n"])
		}
		noError(t, after.Close())
	}
}
