package ingest_test

import (
	"slices"
	"strings"
	"testing"

	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/internal/ingesttest"
)

func TestIdleIDsLastForTheirWindowAndNoLonger(t *testing.T) {
	const event = `{"id":1,"page":"a"}`
	for name, test := range map[string]struct {
		config   string
		verdicts int
	}{
		"the id is removed":     {"streams: {s: {}}", 0},
		"the stream is removed": {"streams: {other: {}}", 2}, // a recount needs them if it comes back
	} {
		t.Run(name, func(t *testing.T) {
			rig := ingesttest.New(t, pagesConfig)
			rig.Send("s", rig.Chunk("t/0", 0, event, event))
			idle := func() {
				noError(t, rig.Reload(test.config, rollup.ApplyOptions{}))
				noError(t, rig.Service.DropIdleIDs())
			}
			idle()
			noError(t, rig.Reload(pagesConfig, rollup.ApplyOptions{}))
			rig.Send("s", rig.Chunk("t/0", 2, event))
			wantCells(t, rig, "pages", map[string]string{"total/a c:n": "1"})

			idle()
			rig.Advance(2 * rules.DefaultIDWindow)
			noError(t, rig.Service.DropIdleIDs())
			if slices.ContainsFunc(rig.Tables(), func(t *engine.Table) bool { return strings.HasPrefix(t.Name, "ids/") }) {
				t.Error("the ids are still stored")
			}
			if left := rig.Cells("duplicates/s"); len(left) != test.verdicts {
				t.Errorf("%d verdicts are stored", len(left))
			}
		})
	}
}

func TestIDsInUseAreNotIdle(t *testing.T) {
	rig := ingesttest.New(t, pagesConfig)
	rig.Send("s", rig.Chunk("t/0", 0, `{"id":1,"page":"a"}`))
	noError(t, rig.Reload(strings.Replace(pagesConfig, "field: id", "field: id, window: 30d", 1), rollup.ApplyOptions{}))
	rig.Advance(3 * rules.DefaultIDWindow)
	noError(t, rig.Service.DropIdleIDs())
	rig.Send("s", rig.Chunk("t/0", 1, `{"id":1,"page":"a"}`))
	wantCells(t, rig, "pages", map[string]string{"total/a c:n": "1"})
}
