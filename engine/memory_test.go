package engine_test

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"counterd/base/datum"
	"counterd/engine"
	"counterd/engine/enginetest"
)

// openOnDisk keeps the store's files out of the heap that these tests measure.
func openOnDisk(t *testing.T, memory int64) *engine.Engine {
	e, err := engine.Open(t.TempDir(), engine.Options{Memory: memory, MinFreeDisk: 1, Logger: slog.New(slog.DiscardHandler)})
	noError(t, err)
	t.Cleanup(func() { noError(t, e.Close()) })
	noError(t, e.CreateTable(engine.TableSpec{Name: "hits", Feed: true, Families: []engine.Family{{Name: "pv"}}}))
	noError(t, e.CreateTable(engine.TableSpec{Name: "rollup", Feed: true, Owner: "us", Families: []engine.Family{{Name: "c"}}}))
	return e
}

func skipUnderRaceDetector(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector Pebble copies values, and may keep its cache on the heap")
	}
}

func allocatedBy(work func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

func TestLargeCellIsNotCopiedToBeRefused(t *testing.T) {
	skipUnderRaceDetector(t)
	e := openOnDisk(t, 160<<20)
	_, err := commitOps(e, "", putOp("r", "pv:a", datum.StringValue(strings.Repeat("x", 1<<20))))
	noError(t, err)
	refs := slices.Repeat([]engine.CounterRef{{Table: "hits", Row: "r", Column: "pv:a"}}, 100)
	for name, read := range map[string]func() error{
		"a read":       func() error { return e.ReadCounters(refs, func(int, int64, bool) {}) },
		"an increment": func() error { _, err := commitOps(e, "", addOp("r", "pv:a", 1)); return err },
	} {
		if used := allocatedBy(func() { err = read() }); used > 512<<10 || err == nil || !strings.Contains(err.Error(), "1048576 bytes wide (type string)") {
			t.Errorf("%s takes %d bytes, and gives %v", name, used, err)
		}
	}
}

// All that a commit allocates is more than it holds at once, so it may be twice what is reserved.
func TestWriteMemoryCoversACommit(t *testing.T) {
	skipUnderRaceDetector(t)
	long := string(noise(0, 30_000))
	for name, shape := range map[string]struct {
		ops int
		op  func(i int) engine.Op
	}{
		"counters":  {20_000, func(i int) engine.Op { return addOp(fmt.Sprint("user/", i), "pv:views", 1) }},
		"deferred":  {8000, func(i int) engine.Op { return addOp(fmt.Sprint("user/", i), "pv:views", 1) }},
		"long rows": {100, func(i int) engine.Op { return addOp(string(noise(uint64(i), 30_000)), "pv:a", 1) }},
		"escapes":   {50, func(i int) engine.Op { return addOp(strings.Repeat("\x00", 30_000), fmt.Sprint("pv:", i), 1) }},
		"values": {30, func(i int) engine.Op {
			return putOp(fmt.Sprint(i), "pv:a", datum.BytesValue(noise(uint64(i), 100_000)))
		}},
		"one value": {1, func(i int) engine.Op { return putOp("r", "pv:a", datum.BytesValue(noise(0, 3<<20))) }},
		"deletes":   {1, func(int) engine.Op { return engine.Op{Kind: engine.OpDeleteRow, Table: "hits", Row: long} }},
	} {
		e := openOnDisk(t, 640<<20) // whose memtable takes the commit without a flush
		for i := range 250 {
			if name == "deletes" { // of a row with many long keys
				_, err := e.Commit(&engine.Batch{Async: true, Writes: []engine.Write{{Ops: []engine.Op{addOp(long, fmt.Sprint("pv:", i), 1)}}}})
				noError(t, err)
			}
		}
		writes := []engine.Write{{RequestID: "id"}}
		for i := range shape.ops {
			writes[0].Ops = append(writes[0].Ops, shape.op(i))
		}
		used := allocatedBy(func() {
			_, err := e.Commit(&engine.Batch{Writes: writes})
			noError(t, err)
		})
		if want := engine.WriteMemory(writes); used > 2*want || used < want/3 {
			t.Errorf("%s: a commit allocates %d bytes, and reserves %d", name, used, want)
		}
	}
}

func TestReadMemoryCoversARead(t *testing.T) {
	e := openOnDisk(t, 20<<20)
	for _, shape := range []struct{ refs, rowSize int }{{50_000, 10}, {500, 30_000}} {
		refs := make([]engine.CounterRef, shape.refs)
		for i := range refs {
			refs[i] = engine.CounterRef{Table: "hits", Row: string(noise(uint64(i), shape.rowSize)), Column: "pv:a"}
		}
		before, held := liveHeap(), int64(0)
		noError(t, e.ReadCounters(refs, func(i int, _ int64, _ bool) {
			if i == 0 {
				held = liveHeap() - before
			}
		}))
		const columnCache = 20 << 20 / 5
		if want := engine.ReadMemory(refs); held > want+columnCache*5/4 || held < want/2 {
			t.Errorf("%v: a read holds %d bytes, and reserves %d", shape, held, want)
		}
	}
}

// The digest is stored, so it must stay the hash of the fields laid end to end.
func TestDigestIsTheSameForLargeFields(t *testing.T) {
	sized := func(dst, field []byte) []byte { return append(binary.AppendUvarint(dst, uint64(len(field))), field...) }
	for _, size := range []int{0, 100, 1000, 5000, 100_000} {
		w := engine.Write{Body: noise(9, size)}
		whole := sized(nil, w.Body)
		for i := range uint64(8) {
			data := noise(i, size/int(i+1))
			w.Ops = append(w.Ops, putOp("r", "pv:a", datum.BytesValue(data)))
			whole = append(whole, byte(engine.OpPut), byte(datum.KindBytes), 0)
			whole = append(sized(append(whole, "\x04hits\x01r\x02pv\x01a\x00"...), data), 0, 0, 0)
		}
		if w.Digest() != xxh3.Hash128(whole).Bytes() {
			t.Errorf("the digest differs with fields of %d bytes", size)
		}
	}
}

func TestLongViewsKeepTheirInstantButNoMemtables(t *testing.T) {
	s := openHits(t)
	var cursors []*engine.Cursor
	for round := range 12 {
		for _, row := range []string{"a", "b"} {
			wantValues(t, s, "", []int64{int64(round + 1)}, addOp(row, "pv:a", 1))
		}
		v, err := s.LongView()
		noError(t, err)
		defer v.Close()
		table, _ := v.Table("hits")
		c, err := v.Cursor(table)
		noError(t, err)
		c.First()
		cursors = append(cursors, c)
		// Larger than a memtable, so it returns only after a flush.
		wantValues(t, s, "", []int64{0}, putOp("large", "pv:a", datum.BytesValue(make([]byte, 3<<20))))
	}
	for deadline := time.Now().Add(time.Minute); s.PinnedMemtables() > 1; time.Sleep(time.Millisecond) { // Pebble keeps one to use again
		if time.Now().After(deadline) {
			t.Fatalf("%d flushed memtables are still in memory", s.PinnedMemtables())
		}
	}
	for round, c := range cursors {
		for _, row := range []string{"a", "b"} {
			if string(c.Row) != row || c.Value.Int() != int64(round+1) {
				t.Errorf("view %d has %s at %v: %v", round, c.Row, c.Value, c.Err())
			}
			c.Next()
		}
	}
}

// A spill's memory must grow neither with its cells nor with their changes in the feed.
func TestSpillHoldsLittleMemory(t *testing.T) {
	enginetest.SkipIfShort(t)
	e := openOnDisk(t, 20<<20)
	spill, before := e.NewSpill(), liveHeap()
	defer spill.Discard()
	const adds, rows = 100, 10
	for add := range uint64(adds) {
		deltas := map[string]int64{}
		for i := range uint64(rows) {
			deltas[string(noise(add*rows+i, 30_000))] = 1
		}
		noError(t, spill.Add([]engine.Run{runOf("rollup", deltas)}))
	}
	done := make(chan error)
	go func() {
		_, err := e.Commit(&engine.Batch{Owner: "us", Spill: spill})
		done <- err
	}()
	for held := []int64{liveHeap() - before}; ; held = append(held, liveHeap()-before) {
		select {
		case err := <-done:
			// At first Pebble is still flushing what was added.
			if peak := slices.Max(held[len(held)/2:]); err != nil || peak > adds*rows*30_000/2 {
				t.Errorf("the commit held %d bytes: %v", peak, err)
			}
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// A compaction holds one value of each sublevel.
func TestLargeValuesDoNotPileUpInLevelZero(t *testing.T) {
	enginetest.SkipIfShort(t)
	s := openHits(t)
	for range 12 {
		wantValues(t, s, "", []int64{0}, putOp("r", "pv:a", datum.BytesValue(make([]byte, 3<<20))))
		stats, err := s.Stats()
		if noError(t, err); stats.ReadAmplification > 5 {
			t.Fatalf("a read looks in %d levels and sublevels", stats.ReadAmplification)
		}
	}
}
