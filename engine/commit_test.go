package engine_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/engine"
	"counterd/engine/enginetest"
)

// openHits returns a store with the table hits, of families pv and uv.
func openHits(t testing.TB) *enginetest.Store {
	s := enginetest.Open(t)
	noError(t, s.CreateTable(engine.TableSpec{Name: "hits", Families: []engine.Family{{Name: "pv"}, {Name: "uv"}}}))
	return s
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func addOp(row, column string, delta int64) engine.Op {
	family, qualifier := engine.SplitColumn(column)
	return engine.Op{Table: "hits", Row: row, Family: family, Qualifier: qualifier, Delta: delta}
}

func putOp(row, column string, v datum.Value) engine.Op {
	op := addOp(row, column, 0)
	op.Kind, op.Value = engine.OpPut, v
	return op
}

func commitOps(e *engine.Engine, requestID string, ops ...engine.Op) ([]int64, error) {
	results, err := e.Commit(&engine.Batch{Writes: []engine.Write{{Ops: ops, RequestID: requestID}}})
	if err != nil {
		return nil, err
	}
	return results[0].Values, nil
}

func wantValues(t *testing.T, s *enginetest.Store, requestID string, want []int64, ops ...engine.Op) {
	t.Helper()
	if got, err := commitOps(s.Engine, requestID, ops...); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func wantRefusal(t *testing.T, s *enginetest.Store, kind fault.Kind, words string, ops ...engine.Op) {
	t.Helper()
	before := s.Cells("hits")
	if _, err := commitOps(s.Engine, "", ops...); err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error of kind %d with %q", err, kind, words)
	}
	if after := s.Cells("hits"); !maps.Equal(before, after) {
		t.Fatalf("a refused write changed %v to %v", before, after)
	}
}

func TestIncrementsAsInHBase(t *testing.T) {
	s := openHits(t)
	wantValues(t, s, "", []int64{1, 2, 3, 4}, addOp("r", "pv:a", 1), addOp("r", "pv:b", 2), addOp("r", "uv:c", 3), addOp("r", "uv:d", 4))
	wantValues(t, s, "", []int64{3, 5, 1}, addOp("r", "pv:b", 1), addOp("r", "uv:d", 1), addOp("r", "uv:e", 1))
	wantValues(t, s, "", []int64{1, 0}, addOp("r", "pv:a", 0), addOp("r", "pv:zero", 0))
	want := map[string]string{"r pv:a": "1", "r pv:b": "3", "r uv:c": "3", "r uv:d": "5", "r uv:e": "1", "r pv:zero": "0"}
	if got := s.Cells("hits"); !maps.Equal(got, want) {
		t.Fatalf("got %v", got)
	}
	wantRefusal(t, s, fault.Invalid, "its families are pv, uv", addOp("r", "pv:a", 1), addOp("r", "xx:a", 1))

	deleteRow := engine.Op{Kind: engine.OpDeleteRow, Table: "hits", Row: "q"}
	wantValues(t, s, "", []int64{5}, addOp("q", "pv:a", 5))
	wantValues(t, s, "", []int64{0}, deleteRow)
	wantValues(t, s, "", []int64{5}, addOp("q", "pv:a", 5))
	wantValues(t, s, "", []int64{10, 0, 5}, addOp("q", "pv:a", 5), deleteRow, addOp("q", "pv:a", 5))

	wantValues(t, s, "", []int64{0, 0}, putOp("w", "pv:text", datum.StringValue("12345678")), putOp("w", "pv:raw", datum.BytesValue([]byte{0, 0, 0, 0, 0, 0, 1, 0})))
	wantValues(t, s, "", []int64{257}, addOp("w", "pv:raw", 1))
	wantRefusal(t, s, fault.Precondition, "Field is not a long, it's 8 bytes wide", addOp("w", "pv:text", 1))
}

func TestOverflowFailsWhole(t *testing.T) {
	s := openHits(t)
	wantValues(t, s, "", []int64{math.MaxInt64, math.MinInt64}, addOp("r", "pv:up", math.MaxInt64), addOp("r", "pv:down", math.MinInt64))
	wantRefusal(t, s, fault.OutOfRange, `"pv:up"`, addOp("other", "pv:a", 1), addOp("r", "pv:up", 1))
	wantRefusal(t, s, fault.OutOfRange, `"pv:down"`, addOp("r", "pv:down", -1))
	wantValues(t, s, "", []int64{1}, addOp("other", "pv:a", 1)) // nor did the cache keep the refused one
}

func TestLimitsOnAWrite(t *testing.T) {
	s := openHits(t)
	wantRefusal(t, s, fault.Limit, "32767", addOp(strings.Repeat("r", 32768), "pv:a", 1))
	wantRefusal(t, s, fault.Limit, "100000", make([]engine.Op, engine.MaxOps+1)...)
	wantRefusal(t, s, fault.NotFound, `did you mean "hits"`, engine.Op{Table: "hit", Row: "r"})
}

func TestRequestIDs(t *testing.T) {
	s := openHits(t)
	wantValues(t, s, "first", []int64{1}, addOp("r", "pv:a", 1))
	wantValues(t, s, "", []int64{11}, addOp("r", "pv:a", 10))
	s = s.PowerCut(0)
	s.Advance(engine.RequestWindow - time.Second)
	s.SweepNow(t.Context())
	wantValues(t, s, "first", []int64{1}, addOp("r", "pv:a", 1))
	if _, err := commitOps(s.Engine, "first", addOp("r", "pv:a", 2)); fault.KindOf(err) != fault.Invalid {
		t.Fatalf("the same id with another body gives %v", err)
	}

	var racers sync.WaitGroup
	for range 20 {
		racers.Go(func() {
			if got, err := commitOps(s.Engine, "raced", addOp("r", "pv:a", 1)); err != nil || got[0] != 12 {
				t.Errorf("a racing retry got %v, %v", got, err)
			}
		})
	}
	racers.Wait()

	s.Advance(time.Second)
	s.SweepNow(t.Context())
	if n := s.StoredKeys(""); n != 1 {
		t.Errorf("%d ids are stored after the first has expired", n)
	}
	wantValues(t, s, "first", []int64{13}, addOp("r", "pv:a", 1))
}

func TestConcurrentWritersAndReadersSeeWholeIncrements(t *testing.T) {
	s := openHits(t)
	rounds := 1000
	if testing.Short() {
		rounds = 100
	}
	var writers, readers sync.WaitGroup
	for i := range int64(100) {
		writers.Go(func() {
			for range rounds {
				v, err := commitOps(s.Engine, "", addOp("r", "uv:c", 3*i), addOp("r", "pv:a", i), addOp("r", "pv:b", 2*i))
				if err != nil || v[0] != 3*v[1] || v[2] != 2*v[1] {
					t.Errorf("a reply was %v, %v", v, err)
					return
				}
			}
		})
	}
	var done atomic.Bool
	readers.Go(func() {
		for !done.Load() {
			if v := readCounters(t, s.Engine, "r", "pv:a", "pv:b", "uv:c"); v[1] != 2*v[0] || v[2] != 3*v[0] {
				t.Errorf("a read saw %v", v)
				return
			}
		}
	})
	writers.Wait()
	done.Store(true)
	readers.Wait()
	n := int64(4950 * rounds)
	if got := readCounters(t, s.Engine, "r", "pv:a", "pv:b", "uv:c"); !slices.Equal(got, []int64{n, 2 * n, 3 * n}) {
		t.Errorf("the totals are %v", got)
	}
}

var reads atomic.Int64

// readCounters reads through the column cache and through a view, in turn.
func readCounters(t testing.TB, e *engine.Engine, row string, columns ...string) []int64 {
	values := make([]int64, len(columns))
	if reads.Add(1)%2 == 0 {
		var refs []engine.CounterRef
		for _, column := range columns {
			refs = append(refs, engine.CounterRef{Table: "hits", Row: row, Column: column})
		}
		if err := e.ReadCounters(refs, func(i int, count int64, _ bool) { values[i] = count }); err != nil {
			t.Error(err)
		}
		return values
	}
	v, err := e.View()
	if err != nil {
		t.Error(err)
		return values
	}
	defer v.Close()
	table, _ := v.Table("hits")
	for i, column := range columns {
		name, qualifier := engine.SplitColumn(column)
		family, _ := table.Family(name)
		value, _, err := v.Get(table, row, family, qualifier)
		if err != nil {
			t.Error(err)
		}
		values[i] = value.Int()
	}
	return values
}

func TestHeldColumnDelaysOnlyItself(t *testing.T) {
	s := openHits(t)
	release := s.HoldColumn("hits", "r", "pv:1")
	held := make(chan error)
	go func() {
		_, err := commitOps(s.Engine, "", addOp("r", "pv:1", 1))
		held <- err
	}()
	// These would never return under a row lock.
	wantValues(t, s, "", []int64{1, 1}, addOp("r", "uv:1", 1), addOp("r", "pv:2", 1))
	if got := readCounters(t, s.Engine, "r", "pv:1"); got[0] != 0 {
		t.Errorf("the held column reads as %d", got[0])
	}
	select {
	case <-held:
		t.Fatal("the held column was written")
	case <-time.After(50 * time.Millisecond):
	}
	release()
	noError(t, <-held)
}

func TestRacingCallersUseAllOfACapAndNoMore(t *testing.T) {
	s := openHits(t)
	budget, frequency := int64(1000), int64(15)
	var granted atomic.Int64
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			spend, shown := addOp("campaign", "pv:spend", 1), addOp(fmt.Sprint("user", i), "uv:shown", 1)
			spend.Max, shown.Max = &budget, &frequency
			for {
				v, err := commitOps(s.Engine, "", shown, spend)
				if capped, ok := errors.AsType[*engine.CapError](err); ok && capped.Value == *capped.Op.Max {
					return
				}
				if err != nil || v[0] > frequency || v[1] > budget {
					t.Errorf("got %v, %v", v, err)
					return
				}
				granted.Add(1)
			}
		})
	}
	callers.Wait()
	var shown int64
	for i := range 100 {
		shown += readCounters(t, s.Engine, fmt.Sprint("user", i), "uv:shown")[0]
	}
	if spent := readCounters(t, s.Engine, "campaign", "pv:spend")[0]; granted.Load() != budget || spent != budget || shown != budget {
		t.Errorf("granted %d, spent %d and shown %d of %d", granted.Load(), spent, shown, budget)
	}

	lowered, floor := int64(10), int64(999)
	refund := addOp("campaign", "pv:spend", -1)
	refund.Min, refund.Max = nil, &lowered
	wantValues(t, s, "", []int64{999}, refund)
	refund.Min, refund.Max = &floor, nil
	wantRefusal(t, s, fault.Precondition, "is 999: adding -1 would pass its min of 999", refund)
}

func TestScreenFindsEveryWriteThatWouldDoNothing(t *testing.T) {
	s := openHits(t)
	batch := &engine.Batch{Screen: true, State: []engine.State{{Key: "position", Value: []byte("1")}}, Writes: []engine.Write{
		{Ops: []engine.Op{addOp("r", "pv:a", math.MaxInt64)}},
		{Ops: []engine.Op{addOp("r", "pv:b", 1), addOp("r", "pv:a", 1)}, RequestID: "x"},
		{Ops: []engine.Op{addOp("r", "pv:b", 7), addOp("r", "no:a", 1)}},
		{Ops: []engine.Op{addOp("r", "pv:b", 1)}, RequestID: "x"},
		{Ops: []engine.Op{addOp("r", "pv:b", 1)}, RequestID: "x"},
	}}
	results, err := s.Commit(batch)
	var got []byte
	for _, r := range results {
		got = fmt.Append(got, r.Err != nil, r.Repeated, r.Values, ";")
	}
	if want := "false false [9223372036854775807];true false [];true false [];false false [1];false true [1];"; !errors.Is(err, engine.ErrScreened) ||
		string(got) != want || len(s.Cells("hits")) > 0 {
		t.Fatalf("got %s and %v, and the cells %v", got, err, s.Cells("hits"))
	}
	batch.Writes, batch.Expect = []engine.Write{batch.Writes[0], batch.Writes[3]}, []engine.State{{Key: "position"}}
	_, err = s.Commit(batch)
	noError(t, err)
	if _, err = s.Commit(batch); !errors.Is(err, engine.ErrUnexpected) || s.Cells("hits")["r pv:b"] != "1" {
		t.Errorf("a batch from another state gives %v, and the cells %v", err, s.Cells("hits"))
	}
}

// A batch that has been through an encoding must do just what it would have done.
func TestBatchIsPlainData(t *testing.T) {
	enginetest.SkipIfShort(t)
	batch := &engine.Batch{Time: clock.At(enginetest.Start.UnixMilli() - 5), Owner: "us", Screen: true, Runs: []engine.Run{onesRun(manyCells)},
		Writes: []engine.Write{{Ops: []engine.Op{addOp("r", "pv:a", 2)}, RequestID: "x", Answer: []byte("done")}}, State: []engine.State{{Key: "k", Value: []byte("v")}}}
	encoded, err := json.Marshal(batch)
	noError(t, err)
	var decoded engine.Batch
	noError(t, json.Unmarshal(encoded, &decoded))
	var feeds [2][]string
	for i, batch := range []*engine.Batch{batch, &decoded} {
		s := openFeed(t)
		start, _ := feedExtent(t, s.Engine)
		s.Advance(time.Duration(i) * time.Hour)
		_, err := s.Commit(batch)
		noError(t, err)
		_, err = readFeed(s.Engine, start, func(c *engine.Change) { feeds[i] = append(feeds[i], fmt.Sprint(c)) })
		noError(t, err)
	}
	if len(feeds[0]) != 1+manyCells || !slices.Equal(feeds[0], feeds[1]) {
		t.Errorf("%d changes differ from %d", len(feeds[1]), len(feeds[0]))
	}
}

func TestColumnCacheIsBounded(t *testing.T) {
	s := openHits(t)
	for round := range int64(2) {
		for block := range 60 {
			ops := make([]engine.Op, 1000)
			for i := range ops {
				ops[i] = addOp(fmt.Sprint(block, "-", i), "pv:a", 1)
			}
			wantValues(t, s, "", slices.Repeat([]int64{round + 1}, len(ops)), ops...)
		}
	}
	if n := s.CachedColumns(); n > 30_000 {
		t.Errorf("%d columns are cached in 4 MiB", n)
	}
}
