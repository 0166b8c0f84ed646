package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"counterd/base/fault"
	"counterd/counters/event"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/internal/ingesttest"
)

const pagesConfig = `
streams: {s: {id: {field: id}}}
rollups:
  pages: {stream: s, by: [page], every: [total], counters: {n: {}}}
`

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCells(t *testing.T, rig *ingesttest.Rig, table string, want map[string]string) {
	t.Helper()
	if got := rig.Cells(table); !maps.Equal(got, want) {
		if len(got) > 20 {
			t.Fatalf("the %d cells differ from the %d wanted", len(got), len(want))
		}
		t.Fatalf("got %v, want %v", got, want)
	}
}

const readers, perReader = 3, 40_000

// logRecord is a reader's record. Each fifth has an id that the other readers have too.
func logRecord(reader, offset int) (text string, id int) {
	if id = offset*readers + reader; offset%5 == 0 {
		id = offset * readers
	}
	if offset%1000 == 1 {
		return "broken", -1
	}
	return fmt.Sprintf(`{"id":%d,"page":%d}`, id, id*id%50_021), id
}

func storedOffsets(rig *ingesttest.Rig) (offsets [readers]int) {
	positions, _ := rig.Stream("s").Positions(event.SourceKafka)
	for reader := range offsets {
		offsets[reader], _ = strconv.Atoi(string(positions[strconv.Itoa(reader)].Data))
	}
	return offsets
}

// feed sends each reader's records from its stored position on, in chunks of changing size.
func feed(ctx context.Context, rig *ingesttest.Rig) *sync.WaitGroup {
	var running sync.WaitGroup
	for reader, offset := range storedOffsets(rig) {
		running.Go(func() {
			for offset < perReader {
				values := make([]string, min(1+offset*7%1500, perReader-offset))
				for i := range values {
					values[i], _ = logRecord(reader, offset+i)
				}
				chunk := rig.Chunk(strconv.Itoa(reader), offset, values...)
				chunk.Behind = offset > perReader/2
				if rig.Stream("s").Add(ctx, chunk) != nil {
					return
				}
				offset += len(values)
			}
		})
	}
	return &running
}

// wantRecount checks that the store holds just the records before its positions.
func wantRecount(t *testing.T, rig *ingesttest.Rig) {
	t.Helper()
	var want event.Tally
	seen, pages := map[int]bool{}, map[int]int{}
	for reader, end := range storedOffsets(rig) {
		for offset := range end {
			want.Received++
			switch _, id := logRecord(reader, offset); {
			case id < 0:
				want.Rejected++
			case seen[id]:
				want.Duplicates++
			default:
				want.Counted++
				seen[id] = true
				pages[id*id%50_021]++
			}
		}
	}
	cells := map[string]string{}
	for page, n := range pages {
		cells[fmt.Sprintf("total/%d c:n", page)] = strconv.Itoa(n)
	}
	wantCells(t, rig, "pages", cells)
	rejects, err := rig.Stream("s").Rejects(event.KeptRejects)
	if got := rig.Stream("s").Status().Tally; got != want || int64(len(rejects)) != want.Rejected || err != nil {
		t.Fatalf("got %+v with %d rejects kept (%v), want %+v", got, len(rejects), err, want)
	}
}

func TestPowerCutsNeverLoseOrDoubleAnEvent(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	for seed := uint64(0); storedOffsets(rig) != [readers]int{perReader, perReader, perReader}; seed++ {
		ctx, stop := context.WithCancel(t.Context())
		_, committed := rig.Stream("s").Positions(event.SourceKafka)
		running := feed(ctx, rig)
		<-committed
		time.Sleep(time.Duration(seed%4) * time.Millisecond)
		answered := storedOffsets(rig)
		after := rig.PowerCut(seed)
		stop()
		running.Wait()
		noError(t, errors.Join(rig.Service.Close(), rig.Close()))

		rig = after
		for reader, offset := range storedOffsets(rig) {
			if offset < answered[reader] {
				t.Fatalf("seed %d: reader %d went back from %d to %d", seed, reader, answered[reader], offset)
			}
		}
		wantRecount(t, rig)
	}
}

func TestReloadsBesideTrafficLoseNothing(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	running := feed(t.Context(), rig)
	for range 5 {
		noError(t, rig.Reload(pagesConfig, rollup.ApplyOptions{}))
		time.Sleep(3 * time.Millisecond)
	}
	running.Wait()
	rig.Restart()
	wantRecount(t, rig)
	if got := rig.Stream("s").Status().Received; got != readers*perReader {
		t.Errorf("a clean stop kept %d events", got)
	}
}

func TestAnIDWhoseCommitFailsCountsOnce(t *testing.T) {
	const e1 = `{"id":"e1","page":"a"}`
	rig := ingesttest.New(t, pagesConfig)
	rig.SetDiskLow(true)
	noError(t, rig.Stream("s").Add(t.Context(), rig.Chunk("t/0", 0, e1)))
	for rig.Stream("s").Status().Err == nil {
		time.Sleep(time.Millisecond)
	}
	if _, err := rig.Stream("s").Track(t.Context(), []string{e1}, ""); fault.KindOf(err) != fault.Unavailable {
		t.Errorf("Track on a low disk gives %v", err)
	}
	// Either the process dies before the commit can be tried again, or it does not.
	crashed := rig.PowerCut(0)
	rig.SetDiskLow(false)
	for _, rig := range []*ingesttest.Rig{rig, crashed} {
		rig.Send("s", rig.Chunk("t/1", 0, e1), rig.Chunk("t/2", 0, e1))
		wantCells(t, rig, "pages", map[string]string{"total/a c:n": "1"})
	}
}

func TestFullBatchHoldsSourcesBack(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	rig.SetDiskLow(true)
	accepted := 0
	for ; accepted < 1_000_000; accepted += 1000 {
		values := make([]string, 1000)
		for i := range values {
			values[i] = fmt.Sprintf(`{"page":%d}`, accepted+i)
		}
		ctx, stop := context.WithTimeout(t.Context(), 300*time.Millisecond)
		err := rig.Stream("s").Add(ctx, rig.Chunk("t/0", accepted, values...))
		if stop(); err != nil {
			break
		}
	}
	if accepted > 200_000 {
		t.Fatalf("16 MiB took %d groups", accepted)
	}
	rig.SetDiskLow(false)
	if rig.Send("s"); len(rig.Cells("pages")) != accepted {
		t.Errorf("%d of %d accepted events are counted", len(rig.Cells("pages")), accepted)
	}
}

func TestOldIDsAreDropped(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	for day := range 5 {
		rig.Send("s", rig.Chunk("t/0", day, fmt.Sprintf(`{"id":%d}`, day)))
		rig.Advance(rules.DefaultIDWindow + 5*time.Minute)
	}
	ids := 0
	for _, table := range rig.Tables() {
		if strings.HasPrefix(table.Name, "ids/") {
			ids += len(rig.Cells(table.Name)) / 2 // a use and an arrival
		}
	}
	if ids > 2 {
		t.Errorf("%d ids are stored", ids)
	}
}

func TestTrackRetryGetsTheFirstAnswer(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	events := []string{`{"page":"a"}`, `{"page":"a"`, `{"id":1,"page":"a"}`, `{"id":1,"page":"a"}`}
	track := func() {
		got, err := rig.Stream("s").Track(t.Context(), events, "r1")
		if want := (event.Tally{Received: 4, Counted: 2, Rejected: 1, Duplicates: 1, WithoutID: 1}); err != nil || got.Tally != want || got.Rejects[0].Offset != 1 {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	var racers sync.WaitGroup
	for range 10 {
		racers.Go(track)
	}
	racers.Wait()
	rig = rig.PowerCut(0)
	track()
	if _, err := rig.Stream("s").Track(t.Context(), events[:1], "r1"); fault.KindOf(err) != fault.Invalid {
		t.Errorf("the same id with other events gives %v", err)
	}
	rig.Send("s", rig.Chunk("t/0", 0, events[2]))
	wantCells(t, rig, "pages", map[string]string{"total/a c:n": "2"})
}

func TestTrackKeepsItsReceiptWhenAnIncrementTakesItsID(t *testing.T) {
	rig := ingesttest.New(t, `streams: {s: {format: increments, tables: [hits]}}`)
	noError(t, rig.CreateTable(engine.TableSpec{Name: "hits", Families: []engine.Family{{Name: "pv"}}}))
	// The first event takes the id after Track has looked for a receipt, and before it writes its own.
	events := []string{`{"table":"hits","row":"r","columns":{"pv:a":1},"requestId":"same"}`, `{"table":"hits","row":"r","columns":{"pv:b":1}}`}
	for range 2 {
		if got, err := rig.Stream("s").Track(t.Context(), events, "same"); err != nil || got.Counted != 2 {
			t.Fatalf("got %+v, %v", got, err)
		}
	}
	wantCells(t, rig, "hits", map[string]string{"r pv:a": "1", "r pv:b": "1"})
}

func TestIncrementRecordsFailAloneInAnyBatch(t *testing.T) {
	records := []string{
		`{"table":"hits","row":"r","columns":{"pv:a":"9223372036854775806","pv:b":1}}`,
		`{"table":"hits","row":"r","columns":{"pv:a":2,"pv:b":100}}`,
		`{"table":"hits","row":"r","columns":{"pv:a":1},"requestId":"once"}`,
		`{"table":"hits","row":"r","columns":{"pv:a":1},"requestId":"once"}`,
		`{"table":"hits","row":"r","columns":{"pv:b":100},"limits":{"pv:b":{"max":1000}}}`,
		`{"table":"secret","row":"r","columns":{"pv:b":100}}`,
		`{"table":"hits","row":"r","columns":{"uv:b":100}}`,
		`{"table":"hits","row":"r","colums":{"pv:b":100}}`,
		`{"table":"hits","row":"r","columns":{"pv:b":-3}}`,
	}
	for _, size := range []int{1, 2, len(records)} {
		rig := ingesttest.New(t, `streams: {s: {format: increments, tables: [hits]}}`)
		for _, name := range []string{"hits", "secret"} {
			noError(t, rig.CreateTable(engine.TableSpec{Name: name, Families: []engine.Family{{Name: "pv"}}}))
		}
		for from := 0; from < len(records); from += size {
			rig.Send("s", rig.Chunk("t/0", from, records[from:min(from+size, len(records))]...))
		}
		answer, err := rig.Stream("s").Track(t.Context(), []string{records[1], records[8]}, "id")
		again, _ := rig.Stream("s").Track(t.Context(), []string{records[1], records[8]}, "id")
		if want := (event.Tally{Received: 2, Counted: 1, Rejected: 1}); err != nil || answer.Tally != want || again.Tally != want {
			t.Errorf("Track gives %+v and then %+v, %v", answer, again, err)
		}
		rig = rig.PowerCut(0)
		wantCells(t, rig, "hits", map[string]string{"r pv:a": "9223372036854775807", "r pv:b": "-5"})
		if got := rig.Stream("s").Status().Tally; got != (event.Tally{Received: 11, Counted: 4, Rejected: 6, Duplicates: 1}) {
			t.Errorf("in batches of %d the tally is %+v", size, got)
		}
	}
}

func TestOnlyTheLatestRejectsAreKept(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	for from := 0; from < 1500; from += 500 {
		rig.Send("s", rig.Chunk("t/0", from, strings.Split(strings.Repeat("x,", 499)+"x", ",")...))
	}
	rejects, err := rig.Stream("s").Rejects(5000)
	noError(t, err)
	if len(rejects) != event.KeptRejects || rejects[0].Offset != 1499 || rejects[999].Offset != 500 || rig.Stream("s").Status().Causes[0].Count != 1500 {
		t.Errorf("%d are kept, from %+v", len(rejects), rejects[0])
	}
}
