package ingest_test

import (
	"context"
	"errors"
	"testing"

	"counterd/counters/rollup"
	"counterd/engine"
	"counterd/internal/ingesttest"
)

func TestSourceCancelledDuringApplyAddsNothing(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	stream, chunk := rig.Stream("s"), rig.Chunk("t/0", 0, `{"page":"a"}`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// Whether an Add waits for the pause or comes after it, it must fail.
	const adds = 50
	added := make(chan error, adds)
	noError(t, rig.Reload(pagesConfig, rollup.ApplyOptions{Commit: func(draft *engine.Draft) error {
		for range adds {
			go func() { added <- stream.Add(ctx, chunk) }()
		}
		cancel()
		return draft.Commit()
	}}))
	for range adds {
		if err := <-added; !errors.Is(err, context.Canceled) {
			t.Fatalf("Add gives %v", err)
		}
	}
}
