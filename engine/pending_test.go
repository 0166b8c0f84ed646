package engine_test

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"counterd/base/datum"
	"counterd/engine"
	"counterd/engine/enginetest"
)

func openOwned(t *testing.T, names ...string) *enginetest.Store {
	s := enginetest.Open(t)
	for _, name := range names {
		noError(t, s.CreateTable(engine.TableSpec{Name: name, Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	}
	return s
}

func runOf(table string, deltas map[string]int64) engine.Run {
	return engine.Run{Table: table, Family: "c", Size: len(deltas), Cells: func(emit func([]byte, string, datum.Value)) {
		for _, row := range slices.Sorted(maps.Keys(deltas)) {
			emit([]byte(row), "n", datum.IntValue(deltas[row]))
		}
	}}
}

// Whether its cells are pending, flushed or both, a table must read as a map does,
// through deletes, restarts and power cuts.
func TestPendingRunsMatchAMap(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 1))
		s, want := openOwned(t, "before", "rollup", "after"), map[string]int64{}
		anyRow := func() string { return fmt.Sprint("r", random.IntN(60)) }
		for range 300 {
			deltas := map[string]int64{}
			for range random.IntN(6) {
				deltas[anyRow()] = 1 + random.Int64N(9)
			}
			_, err := s.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{runOf("after", deltas), runOf("rollup", deltas), runOf("before", deltas)}})
			noError(t, err)
			for row, delta := range deltas {
				want[row] += delta
			}
			switch row := anyRow(); random.IntN(80) {
			case 0:
				s.Restart()
			case 1, 2:
				s = s.PowerCut(random.Uint64())
			case 3, 4:
				noError(t, s.FlushPending())
			case 5:
				noError(t, s.FlushPending())
				s = s.PowerCut(0) // which leaves the flushed records
			case 6:
				noError(t, s.TruncateTable("rollup", "us"))
				clear(want)
			case 7, 8:
				_, err := s.Commit(&engine.Batch{Owner: "us", Writes: []engine.Write{{Ops: []engine.Op{{Kind: engine.OpDeleteRange, Table: "rollup", Row: "r", End: row}}}}})
				noError(t, err)
				maps.DeleteFunc(want, func(other string, _ int64) bool { return other < row })
			}
			wander(t, s, want, random, anyRow)
		}
	}
}

// wander moves a cursor at random, beside an index into the sorted rows.
func wander(t *testing.T, s *enginetest.Store, want map[string]int64, random *rand.Rand, anyRow func() string) {
	open := s.View
	if random.IntN(2) == 0 {
		open = func() (*engine.View, error) { return s.LongView("rollup") }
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
			t.Fatalf("move %d with %s gives %v, %s, %v; want place %d of %v, in %v", move, row, on, c.Row, c.Value, at, rows, want)
		}
		value, _, err := v.Get(table, row, &table.Families[0], "n")
		if count, found := want[row]; err != nil || found != (value.Kind != 0) || found && value.Int() != count {
			t.Fatalf("%s reads as %v, %v; want %d", row, value, err, count)
		}
	}
}

// Merging and flushing go on beside commits. No view or power cut may find a cell
// in both places or in neither, and memory stays within bounds.
func TestRunsCountOnceWhileTheyAreFlushed(t *testing.T) {
	const commits, cells, room = 200, 1000, 1 << 20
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
			if bytes := s.PendingBytes(); err != nil || bytes > 3*room {
				t.Errorf("commit %d leaves %d bytes pending: %v", n, bytes, err)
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

func TestOverlappingRunsAreRefused(t *testing.T) {
	s := openOwned(t, "rollup")
	_, err := s.Commit(&engine.Batch{Owner: "us", Runs: []engine.Run{
		runOf("rollup", map[string]int64{"a": 1, "c": 1}), runOf("rollup", map[string]int64{"b": 1})}})
	if cells := s.Cells("rollup"); err == nil || len(cells) > 0 {
		t.Errorf("got %v, and the cells %v", err, cells)
	}
}

// A run's size says nothing of its bytes: a few long rows may each have many counters.
func TestFewLongCellsAreNotHeldInMemory(t *testing.T) {
	s := openFeed(t)
	deltas := map[string]int64{}
	for i := range 200 {
		deltas[fmt.Sprint(i, strings.Repeat("x", 30_000))] = 1
	}
	start, _ := feedExtent(t, s.Engine)
	release := s.HoldFlushes()
	_, err := s.Commit(&engine.Batch{Owner: "us", Writes: []engine.Write{{Ops: []engine.Op{addOp("r", "pv:a", 1)}}}, Runs: []engine.Run{runOf("rollup", deltas)}})
	held := s.PendingBytes()
	release()
	noError(t, err)
	changes := 0
	_, err = readFeed(s.Engine, start, func(*engine.Change) { changes++ })
	noError(t, err)
	if cells := len(s.Cells("rollup")); held > 1<<20 || cells != len(deltas) || changes != 1+len(deltas) {
		t.Errorf("%d bytes were pending, of %d cells and %d changes", held, cells, changes)
	}
}

// Otherwise a client that keeps writing to a rollup would force a flush after every commit.
func TestRefusedWriteFlushesNothing(t *testing.T) {
	s := openFeed(t)
	noError(t, commitRun(s.Engine, 1))
	_, err := s.Commit(&engine.Batch{Writes: []engine.Write{{Ops: []engine.Op{{Kind: engine.OpAdd, Table: "rollup", Row: "r", Family: "c", Delta: 1}}}}})
	if held := s.PendingBytes(); err == nil || held == 0 {
		t.Errorf("got %v, and %d bytes are pending", err, held)
	}
}

// While flushing fails at any of its steps, or the power is cut there, every
// commit that was answered stays counted, once.
func TestFlushSurvivesAFaultAtEveryStep(t *testing.T) {
	var mu sync.Mutex
	var flushing bool
	var steps, failAt int
	var cuts []*vfs.MemFS
	disk := vfs.NewCrashableMem()
	faulty := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case !flushing || op.Kind.ReadOrWrite() != errorfs.OpIsWrite:
		case failAt == 0:
			cuts = append(cuts, disk.CrashClone(vfs.CrashCloneCfg{}))
		case strings.Contains(op.Path, "scratch"): // Pebble stops the process if its own files fail
			if steps++; steps == failAt {
				return syscall.ENOSPC
			}
		}
		return nil
	}))
	open := func(disk vfs.FS) *engine.Engine {
		e, err := engine.Open("data", engine.Options{FS: disk, Memory: 20 << 20, Logger: slog.New(slog.DiscardHandler)})
		noError(t, err)
		return e
	}
	commits := int64(0)
	check := func(e *engine.Engine) {
		t.Helper()
		v, err := e.View()
		noError(t, err)
		defer v.Close()
		table, _ := v.Table("rollup")
		if value, _, err := v.Get(table, "r", &table.Families[0], "n"); err != nil || value.Int() != commits {
			t.Fatalf("after %d commits the count is %v: %v", commits, value, err)
		}
	}
	e := open(faulty)
	defer e.Close()
	noError(t, e.CreateTable(engine.TableSpec{Name: "rollup", Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	commitAndFlush := func(failing int, ops ...engine.Op) error {
		_, err := e.Commit(&engine.Batch{Owner: "us", Writes: []engine.Write{{Ops: ops}}, Runs: []engine.Run{runOf("rollup", map[string]int64{"r": 1})}})
		noError(t, err)
		commits++
		mu.Lock()
		flushing, steps, failAt, cuts = true, 0, failing, nil
		mu.Unlock()
		err = e.FlushPending()
		mu.Lock()
		defer mu.Unlock()
		flushing = false
		return err
	}
	// A write among the flushed keys makes Pebble queue the files behind its memtable.
	for _, ops := range [][]engine.Op{nil, {{Kind: engine.OpAdd, Table: "rollup", Row: "r", Family: "c", Qualifier: "n"}}} {
		noError(t, commitAndFlush(0, ops...))
		for _, disk := range append(cuts, disk.CrashClone(vfs.CrashCloneCfg{})) {
			after := open(disk)
			check(after)
			noError(t, after.FlushPending())
			check(after)
			noError(t, after.Close())
		}
	}
	failures := 0
	for step := 1; steps >= failAt; step++ {
		if commitAndFlush(step) != nil {
			failures++
		}
		check(e)
	}
	if failures == 0 {
		t.Error("no step failed")
	}
}

// Files are durable at once. Cells that outlived their position would be counted again.
func TestFlushedCellsKeepTheirPosition(t *testing.T) {
	s := openOwned(t, "rollup")
	_, err := s.Commit(&engine.Batch{Owner: "us", Async: true, Runs: []engine.Run{runOf("rollup", map[string]int64{"r": 1})},
		State: []engine.State{{Key: "position", Value: []byte("1")}}})
	noError(t, err)
	noError(t, s.FlushPending())
	after := s.PowerCut(0)
	v, err := after.View()
	noError(t, err)
	defer v.Close()
	position, err := v.State("position")
	if count := after.Cells("rollup")["r c:n"]; err != nil || count != "1" || string(position) != "1" {
		t.Errorf("at position %q, the count is %q: %v", position, count, err)
	}
}
