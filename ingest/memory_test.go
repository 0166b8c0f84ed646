package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"counterd/base/fault"
	"counterd/counters/query"
	"counterd/engine"
	"counterd/engine/enginetest"
	"counterd/ingest"
	"counterd/internal/ingesttest"
)

// smallRig has a budget of 4 MiB.
func smallRig(t *testing.T, config string) *ingesttest.Rig {
	rig := ingesttest.New(t, config)
	rig.Memory = 4 << 20
	rig.Restart()
	return rig
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("waited in vain until " + what)
		}
	}
}

func expectRows(t *testing.T, rig *ingesttest.Rig, q query.Query, want ...string) {
	t.Helper()
	result, err := rig.Query(q)
	if err != nil {
		t.Fatal(err)
	}
	if got := ingesttest.Lines(result); !slices.Equal(got, want) {
		t.Errorf("%+v gives %.200q, not %q", q, got, want)
	}
}

func TestATrackLargerThanMemoryLandsWholeAndOnce(t *testing.T) {
	enginetest.SkipIfShort(t)
	rig := smallRig(t, `
streams: {s: {id: id}}
rollups:
  items: {stream: s, each: items, by: [items, note], every: [hour, total], counters: {n: {}, spend: {sum: usd}, users: {unique: user}}}
  users: {stream: s, by: [user], counters: {n: {}}}
`)
	// Each event has more rows than are kept at once, and together they take 24 MB.
	var items, events []string
	for item := range 200 {
		items = append(items, fmt.Sprint(item))
	}
	for i := range 121 {
		events = append(events, fmt.Sprintf(`{"id":%d,"user":%d,"usd":0.5,"note":"%d%s","items":[%s]}`, i%120, i%7, i%60, strings.Repeat("x", 2000), strings.Join(items, ",")))
	}
	// Its last item is refused, and so are all the others, though the other rollup takes it.
	events = append(events, fmt.Sprintf(`{"id":"bad","user":0,"note":"%s","items":[%s,{}]}`, strings.Repeat("y", 2000), strings.Join(items, ",")))

	var peak int64
	tracked := make(chan struct{})
	go func() {
		defer close(tracked)
		outcome, err := rig.Stream("s").Track(context.Background(), events, "once")
		if err != nil || outcome.Counted != 120 || outcome.Duplicates != 1 || outcome.Rejected != 1 {
			t.Errorf("Track gives %+v, %v", outcome, err)
		}
	}()
	for waiting := true; waiting; peak = max(peak, rig.Budget.Used()) {
		select {
		case <-tracked:
			waiting = false
		case <-time.After(time.Millisecond):
		}
	}
	if peak > rig.Budget.Size() {
		t.Errorf("it held %d bytes of a budget of %d", peak, rig.Budget.Size())
	}
	for _, rig := range []*ingesttest.Rig{rig, rig.PowerCut(1)} {
		expectRows(t, rig, query.Query{Rollup: "items"}, "24000 12000 7")
		expectRows(t, rig, query.Query{Rollup: "items", Where: map[string][]*string{"items": {new("199")}}}, "120 60 7")
		expectRows(t, rig, query.Query{Rollup: "users"}, "121")
	}
}

func TestATrackThatExpandsPastItsLimitCountsNothing(t *testing.T) {
	rig := smallRig(t, `{streams: {s: {}}, rollups: {r: {stream: s, each: items, by: [items, note], counters: {n: {}}}}}`)
	huge := fmt.Sprintf(`{"note":"%s","items":[%s0]}`, strings.Repeat("x", 10_000), strings.Repeat("0,", 999))
	if _, err := rig.Stream("s").Track(context.Background(), slices.Repeat([]string{huge}, 500), ""); fault.KindOf(err) != fault.Limit {
		t.Errorf("Track gives %v", err)
	}
	if status := rig.Stream("s").Status(); status.Received != 0 || status.Err != nil {
		t.Errorf("the stream's status is %+v", status)
	}
}

func TestIdleStreamsHoldNextToNoMemory(t *testing.T) {
	enginetest.SkipIfShort(t)
	config := "streams:\n"
	for i := range 10 {
		config += fmt.Sprintf("  s%d: {id: id}\n", i)
	}
	rig := ingesttest.New(t, config+"rollups: {r: {stream: s0, by: [id], counters: {n: {}}}}")
	var events []string
	for id := range 50_000 {
		events = append(events, fmt.Sprintf(`{"id":%d}`, id))
	}
	// The second copy meets a filter that has grown meanwhile, and the third one that is read back.
	rig.Send("s0", rig.Chunk("t/0", 0, events...), rig.Chunk("t/0", len(events), events...))
	rig.Restart()
	rig.Send("s0", rig.Chunk("t/1", 0, events...))
	expectRows(t, rig, query.Query{Rollup: "r"}, "50000")

	filters := rig.Budget.Size() / 8
	waitUntil(t, "the busy stream's filter has all the memory for filters, and its batches none", func() bool {
		return rig.Budget.Used() > filters*3/4 && rig.Budget.Used() < filters*3/2
	})
	if err := rig.Service.Close(); err != nil || rig.Budget.Used() != 0 {
		t.Errorf("closed streams hold %d bytes; %v", rig.Budget.Used(), err)
	}
}

func TestIncrementsThatDoNotFitAreRefusedWhole(t *testing.T) {
	rig := smallRig(t, `streams: {s: {format: increments, tables: [hits]}}`)
	if err := rig.CreateTable(engine.TableSpec{Name: "hits", Families: []engine.Family{{Name: "f"}}}); err != nil {
		t.Fatal(err)
	}
	records := slices.Repeat([]string{`{"table":"hits","row":"r","column":"f:n","delta":1}`}, 5000)
	if err := rig.Stream("s").Add(context.Background(), rig.Chunk("t/0", 0, records...)); !errors.Is(err, ingest.ErrTooManyIncrements) {
		t.Errorf("a chunk larger than the budget gives %v", err)
	}
	var columns []string
	for column := range 400 {
		columns = append(columns, fmt.Sprintf(`"f:%d":1`, column))
	}
	wide := fmt.Sprintf(`{"table":"hits","row":"%s","columns":{%s}}`, strings.Repeat("r", 30_000), strings.Join(columns, ","))
	rig.Send("s", rig.Chunk("t/0", 0, append(records[:300], wide)...))
	status := rig.Stream("s").Status()
	if status.Received != 301 || status.Counted != 300 || status.Causes[0].Reason != "too_large" || rig.Budget.Used() != 0 {
		t.Errorf("the status is %+v, and %d bytes are held", status, rig.Budget.Used())
	}
}
