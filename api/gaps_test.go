package api

import (
	"testing"
	"time"

	"counterd/counters/query"
	"counterd/engine/enginetest"
	"counterd/ingest/kafka"
	"counterd/internal/ingesttest"
)

func TestALossBeforeTheOldestBucketIsAGap(t *testing.T) {
	rig := ingesttest.New(t, "streams: {s: {}}\nrollups: {r: {stream: s, every: [day], counters: {n: {}}}}")
	rig.Send("s", rig.Chunk("t/0", 0, `{}`))
	losses := []kafka.GapReport{{Message: "lost", Until: enginetest.Start.Add(-72 * time.Hour)}}
	for from, want := range map[string]int{"": 1, "2026-12-01": 1, "2026-12-10": 0} {
		result, err := rig.Query(query.Query{Rollup: "r", From: from})
		if err != nil {
			t.Fatal(err)
		}
		if gaps := describeGaps(result, losses); len(gaps) != want {
			t.Errorf("from %q gives the gaps %v", from, gaps)
		}
	}
}
