package engine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"counterd/base/fault"
	"counterd/engine"
	"counterd/engine/enginetest"
)

// A spilled batch must be invisible until its commit, whole after it, and
// counted once however often the commit has failed.
func TestSpilledBatchMatchesAMap(t *testing.T) {
	s, random := openFeed(t), rand.New(rand.NewPCG(1, 2))
	noError(t, s.CreateTable(engine.TableSpec{Name: "other", Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	totals := map[string]int64{}
	someRuns := func() (runs []engine.Run) {
		for _, prefix := range []string{"hour/", "day\x00\x01/", "m"} {
			deltas := map[string]int64{}
			for range 500 {
				deltas[prefix+strconv.FormatUint(uint64(random.IntN(100_000))*0x9e3779b97f4a7c15, 36)] = 1 + random.Int64N(9)
			}
			for row, delta := range deltas {
				totals[row+" c:n"] += delta
			}
			for _, table := range []string{"rollup", "other"} {
				runs = append(runs, runOf(table, deltas))
			}
		}
		return runs
	}
	spill := s.NewSpill()
	var adding sync.WaitGroup
	adds := 60
	if testing.Short() {
		adds = 8
	}
	for range adds {
		runs := someRuns()
		adding.Go(func() {
			if err := spill.Add(runs); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	noError(t, s.TruncateTable("other", "us"))
	start, _ := feedExtent(t, s.Engine)
	batch := &engine.Batch{Owner: "us", Spill: spill, Runs: someRuns(), State: []engine.State{{Key: "position", Value: []byte("1")}}}
	check := func(s *enginetest.Store, want map[string]string, wantPosition string) {
		t.Helper()
		v, err := s.View()
		noError(t, err)
		defer v.Close()
		position, err := v.State("position")
		noError(t, err)
		changes := map[string]string{}
		_, err = readFeed(s.Engine, start, func(c *engine.Change) {
			cell := fmt.Sprintf("%s %s:%s", c.Row, c.Family, c.Qualifier)
			before, _ := strconv.ParseInt(changes[cell], 10, 64)
			changes[cell] = fmt.Sprint(before + c.Value.Int())
		}, "rollup")
		noError(t, err)
		for name, got := range map[string]map[string]string{"rollup": s.Cells("rollup"), "other": s.Cells("other"), "the feed": changes} {
			if !maps.Equal(got, want) || string(position) != wantPosition {
				t.Fatalf("at position %q, %s has %d cells that differ from the %d wanted", position, name, len(got), len(want))
			}
		}
	}

	// This fails last of all, once the feed has been written ahead.
	misfit := enginetest.Run("other", "n", 1, map[string]int64{"a/b": 1})
	if _, err := s.Commit(&engine.Batch{Owner: "us", Spill: spill, Runs: append(slices.Clip(batch.Runs), misfit)}); err == nil {
		t.Fatal("rows of another shape were taken")
	}
	check(s, nil, "")
	after := s.PowerCut(1)
	check(after, nil, "")
	if noError(t, after.MergeAll()); after.BlockKeys() > 0 {
		t.Errorf("%d keys of the spill outlive a power cut", after.BlockKeys())
	}

	_, err := s.Commit(batch)
	noError(t, err)
	spill.Discard()
	_, err = s.Commit(&engine.Batch{Owner: "us", Spill: spill}) // which is now empty
	noError(t, err)
	want := map[string]string{}
	for cell, total := range totals {
		want[cell] = fmt.Sprint(total)
	}
	check(s, want, "1")
	check(s.PowerCut(0), want, "1")
	if left := s.ScratchFiles(); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

func TestSpillIsRefusedOnAFullDisk(t *testing.T) {
	s := openOwned(t, "rollup")
	s.SetDiskLow(true)
	if err := s.NewSpill().Add([]engine.Run{runOf("rollup", map[string]int64{"r": 1})}); fault.KindOf(err) != fault.Unavailable {
		t.Errorf("got %v", err)
	}
}
