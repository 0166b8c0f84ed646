package query_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"counterd/base/memory"
	"counterd/counters/query"
	"counterd/internal/ingesttest"
)

func TestHeavyQueriesTakeTurnsAndCheapOnesNeedNone(t *testing.T) {
	rig := ingesttest.New(t, `{streams: {s: {}}, rollups: {r: {stream: s, by: [site, ad], counters: {n: {}}}}}`)
	events := []string{`{"site":1,"ad":77}`}
	for ad := range 30_000 {
		events = append(events, fmt.Sprintf(`{"site":%d,"ad":%d}`, ad%3, ad))
	}
	rig.Send("s", rig.Chunk("t/0", 0, events...))
	budget := memory.NewBudget(8 << 20)
	runner := query.NewRunner(budget)
	run := func(ctx context.Context, q query.Query, want string) error {
		reservation := budget.Reserve()
		defer reservation.Release()
		result, err := runner.Run(memory.With(ctx, reservation), rig.Engine, q)
		if err == nil && !slices.Equal(ingesttest.Lines(result), []string{want}) {
			t.Errorf("%+v gives %q, not %q", q, ingesttest.Lines(result), want)
		}
		return err
	}
	heavy := query.Query{Rollup: "r", GroupBy: []string{"ad"}, OrderBy: "n", Limit: 1}

	release := runner.TakeAllTurns()
	if err := run(t.Context(), query.Query{Rollup: "r", Where: map[string][]*string{"site": {new("2")}}}, "10000"); err != nil {
		t.Error(err)
	}
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := run(brief, heavy, ""); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no turn free, a heavy query gives %v", err)
	}
	release()

	// Together they need several times the budget.
	var queries sync.WaitGroup
	for range 12 {
		queries.Go(func() {
			if err := run(t.Context(), heavy, `"77" 2`); err != nil {
				t.Error(err)
			}
		})
	}
	if queries.Wait(); budget.Used() != 0 {
		t.Errorf("%d bytes are still held", budget.Used())
	}
}

// Groups, ranks and a page each have a share of the budget. Others may hold some of it, and then they must make do.
func TestQueryMakesDoWithWhatIsFree(t *testing.T) {
	rig := pagesRig(t)
	budget := memory.NewBudget(16 << 20)
	if err := budget.Reserve().TryGrow(budget.Largest() - 3<<20); err != nil {
		t.Fatal(err)
	}
	runner, rows := query.NewRunner(budget), 0
	for q := (query.Query{Rollup: "r", GroupBy: []string{"b"}, OrderBy: "n"}); rows == 0 || q.PageToken != ""; {
		reservation := budget.Reserve()
		result, err := runner.Run(memory.With(t.Context(), reservation), rig.Engine, q)
		if reservation.Release(); err != nil {
			t.Fatal(err)
		}
		rows, q.PageToken = rows+len(result.Rows), result.NextPageToken
	}
	if rows != 6000 {
		t.Errorf("got %d rows", rows)
	}
}
