package ingest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"counterd/counters/event"
	"counterd/engine"
	"counterd/ingest"
	"counterd/internal/ingesttest"
)

func soon(t *testing.T) context.Context {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(stop)
	return ctx
}

func TestNothingStalls(t *testing.T) {
	t.Run("on a missing table", missingTable)
	t.Run("after a failed pause", failedPause)
	t.Run("in a closed stream", closedStream)
}

func missingTable(t *testing.T) {
	rig := ingesttest.New(t, `streams: {s: {format: increments, tables: [gone, hits]}}`)
	noError(t, rig.CreateTable(engine.TableSpec{Name: "hits", Families: []engine.Family{{Name: "pv"}}}))
	got, err := rig.Stream("s").Track(soon(t), []string{
		`{"table":"gone","row":"r","columns":{"pv:a":1},"requestId":"one"}`,
		`{"table":"hits","row":"r","columns":{"pv:a":2}}`,
	}, "")
	noError(t, err)
	if got.Tally != (event.Tally{Received: 2, Counted: 1, Rejected: 1}) {
		t.Errorf("got %+v", got)
	}
	wantCells(t, rig, "hits", map[string]string{"r pv:a": "2"})
}

func failedPause(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	stream, chunk := rig.Stream("s"), rig.Chunk("t/0", 0, `{"page":"a"}`)
	_, committed := stream.Positions(event.SourceKafka)
	rig.SetDiskLow(true)
	chunk.Behind = true
	noError(t, stream.Add(t.Context(), chunk))
	time.Sleep(50 * time.Millisecond) // so that the stream is waiting for more
	if stream.Paused(func() error { return nil }) == nil {
		t.Fatal("a pause committed on a low disk")
	}
	rig.SetDiskLow(false)
	select {
	case <-committed:
	case <-soon(t).Done():
		t.Fatal("the accepted event is not committed until another comes")
	}
}

func closedStream(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	stream := rig.Stream("s")
	noError(t, rig.Service.Close())
	if _, err := stream.Boundary(); !errors.Is(err, ingest.ErrClosed) {
		t.Errorf("Mark gives %v", err)
	}
	if err := stream.Flush(soon(t)); !errors.Is(err, ingest.ErrClosed) {
		t.Errorf("Flush gives %v", err)
	}
}
