package query_test

import (
	"strconv"
	"strings"
	"testing"

	"counterd/base/fault"
	"counterd/counters/query"
	"counterd/internal/ingesttest"
)

func TestQueryPastItsLimitIsRefused(t *testing.T) {
	query.ShrinkScans(t, 5000)
	rig := ingesttest.New(t, `{streams: {s: {time: {field: t}}}, rollups: {r: {stream: s, by: [page], every: [minute, day], counters: {n: {}, users: {unique: user}}}}}`)
	var lines []string
	for page := range 6000 {
		lines = append(lines, `{"t":"2026-12-01T10:00Z","page":`+strconv.Itoa(page)+`}`)
	}
	// An outlier leaves 29 million empty minutes, which must be leapt over.
	rig.Send("s", rig.Chunk("t/0", 0, append(lines, `{"t":"1971-01-01T00:00Z","page":7}`)...))
	if _, err := rig.Query(query.Query{Rollup: "r"}); fault.KindOf(err) != fault.Limit || !strings.Contains(err.Error(), "narrow") {
		t.Errorf("a wide query gives %v", err)
	}
	result, err := rig.Query(query.Query{Rollup: "r", Every: "minute", Where: map[string][]*string{"page": {new("7")}}})
	if err != nil || len(result.Rows) != 2 {
		t.Errorf("a narrow query gives %+v, %v", result, err)
	}
	if _, err := rig.Query(query.Query{Rollup: "r", PageToken: "e30"}); fault.KindOf(err) != fault.Invalid {
		t.Errorf("a foreign page token gives %v", err)
	}
}
