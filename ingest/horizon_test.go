package ingest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/internal/ingesttest"
)

func idTables(rig *ingesttest.Rig) (names []string) {
	for _, table := range rig.Tables() {
		if strings.HasPrefix(table.Name, "ids/") {
			names = append(names, table.Name)
		}
	}
	return names
}

func TestIDsStayUntilKafkaHasBeenRead(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	rig.Send("s", rig.Chunk("t/0", 0, `{"id":1,"page":"a"}`))
	retry, first := rig.Chunk("t/0", 1, `{"id":1,"page":"a"}`), idTables(rig)[0]
	rig.Backlog = true
	rig.Restart()
	for range 20 { // calls go on while Kafka is away
		rig.Advance(rules.DefaultIDWindow)
		_, err := rig.Stream("s").Track(t.Context(), []string{`{"id":2,"page":"b"}`}, "")
		noError(t, err)
	}
	if tables := idTables(rig); len(tables) > 4 {
		t.Errorf("a lookup must read all of %v", tables)
	}
	rig.Send("s", retry)
	wantCells(t, rig, "pages", map[string]string{"total/a c:n": "1", "total/b c:n": "20"})
	rig.Stream("s").CaughtUp(rig.Now())
	if rig.Send("s"); idTables(rig)[0] == first {
		t.Error("the oldest ids are still stored")
	}
}

func TestIDsOfAClockThatWasAheadAreKeptForAWindowAndThenDropped(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	const ahead = 365 * 24 * time.Hour
	rig.Advance(ahead)
	rig.Send("s")
	rig.Advance(-ahead)
	noError(t, rig.Reload(pagesConfig, rollup.ApplyOptions{}))
	for day := range 5 {
		event := fmt.Sprintf(`{"id":%d,"page":"a"}`, day)
		rig.Send("s", rig.Chunk("t/0", 2*day, event))
		rig.Advance(23 * time.Hour)
		rig.Send("s", rig.Chunk("t/0", 2*day+1, event))
		rig.Advance(2 * time.Hour)
	}
	wantCells(t, rig, "pages", map[string]string{"total/a c:n": "5"})
	stored := 0
	for _, table := range idTables(rig) {
		stored += len(rig.Cells(table)) / 2 // a use and an arrival
	}
	if stored > 2 {
		t.Errorf("%d ids are stored in %v", stored, idTables(rig))
	}
}

func TestAnExpiredCellStaysUntilKafkaHasBeenRead(t *testing.T) {
	rig := ingesttest.New(t, "streams: {s: {format: increments, tables: caps}}")
	noError(t, rig.CreateTable(engine.TableSpec{Name: "caps", Families: []engine.Family{{Name: "f", TTL: time.Second}}}))
	noError(t, rig.CreateTable(engine.TableSpec{Name: "other", Families: []engine.Family{{Name: "f", TTL: time.Second}}, Feed: true}))
	const one = `{"table":"caps","row":"r","column":"f:n","delta":1}`
	rig.Send("s", rig.Chunk("t/0", 0, one))
	_, err := rig.Commit(&engine.Batch{Writes: []engine.Write{{Ops: []engine.Op{{Table: "other", Row: "r", Family: "f", Delta: 1}}}}})
	noError(t, err)
	rig.Stream("s").CaughtUp(rig.Now())

	v, err := rig.View()
	noError(t, err)
	_, newest, err := v.FeedExtent()
	v.Close()
	noError(t, err)

	backlog := rig.Chunk("t/0", 1)
	for range 10 {
		rig.Advance(900 * time.Millisecond)
		backlog.Records = append(backlog.Records, rig.Chunk("t/0", 1, one).Records...)
	}
	// The sweeper takes tables in order of name, so it has passed caps once the other's cell is gone.
	noError(t, rig.WaitForChanges(t.Context(), newest))
	rig.Send("s", backlog)
	wantCells(t, rig, "caps", map[string]string{"r f:n": "11"})
}
