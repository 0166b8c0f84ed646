package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"counterd/counters/event"
)

func TestEachEventGetsItsFate(t *testing.T) {
	plan, err := Compile(Definitions{
		Streams: map[string]StreamDef{"ads": {Time: TimeDef{Field: "t"}, ID: &IDDef{Fields: []string{"id"}}, Where: Where{"bot": {Exists: new(false)}}}},
		Rollups: map[string]RollupDef{
			"all":   {Stream: "ads", Counters: []CounterDef{{Name: "n"}}},
			"spend": {Stream: "ads", By: []string{"ad"}, Every: []string{"day"}, Keep: map[string]time.Duration{"day": 48 * time.Hour}, Counters: []CounterDef{{Name: "usd", Sum: "usd"}}},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC).UnixMilli()
	for text, want := range map[string]string{
		`{"t":"2026-12-01T10:00Z","ad":"a/b","usd":0.25}`: "all total n 1; spend day/2026-12-01/a%2Fb usd 0.25",
		`{"t":"2026-12-01T10:00Z","usd":2}`:               "all total n 1; spend day/2026-12-01/% usd 2",
		`{"t":"2026-12-01T10:00Z","usd":"x"}`:             "all total n 1; spend bad_number",
		`{"t":"2026-11-01T10:00Z","usd":1}`:               "all total n 1; spend expired",
		`{"t":"2026-12-01T10:00Z","id":{}}`:               "bad_value",
		`{"t":"2027-12-01T10:00Z"}`:                       "bad_time",
		`{"bot":true}`:                                    "skipped",
		`{"t":`:                                           "malformed",
	} {
		var got []string
		for _, x := range plan.Streams["ads"].Explain(event.Record{Value: []byte(text), Time: now}) {
			for _, i := range x.Increments {
				got = append(got, fmt.Sprint(i.Rollup, " ", i.Row, " ", i.Counter, " ", i.Value))
			}
			for _, r := range x.Rejects {
				got = append(got, strings.TrimSpace(r.Rollup+" "+r.Reason))
			}
			if x.Skipped {
				got = append(got, "skipped")
			}
		}
		if got := strings.Join(got, "; "); got != want {
			t.Errorf("%s gives %q, not %q", text, got, want)
		}
	}
}
