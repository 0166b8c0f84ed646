package counters_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"counterd/internal/ingesttest"
)

func TestAFieldThatStopsWarnsAndARareOneDoesNot(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	until := func(n int, before, after string) func(int) string {
		return func(i int) string {
			if i < n {
				return before
			}
			return after
		}
	}
	oneIn := func(n int) func(int) string {
		return func(i int) string {
			if i == 0 || random.IntN(n) == 0 {
				return `"cost":1`
			}
			return `"other":1`
		}
	}
	for name, test := range map[string]struct {
		member  func(i int) string
		warning string
	}{
		"renamed":         {until(1, `"cost":1`, `"totalCost":1`), `has it become "totalCost"?`},
		"moved":           {until(500, `"cost":1`, `"bid":{"cost":1}`), "has stopped arriving"},
		"dropped":         {until(50, `"cost":1`, `"other":1`), "none of the last 59950 events has it; check the producers"},
		"null from then":  {until(50, `"cost":1`, `"cost":null`), "has stopped arriving"},
		"empty from then": {until(50, `"cost":1`, `"cost":""`), "has stopped arriving"},
		"seen once":       {until(1, `"cost":1`, `"other":1`), ""},
		"half":            {oneIn(2), ""},
		"one in 300":      {oneIn(300), ""},
		"one in 4000":     {oneIn(4000), ""},
	} {
		t.Run(name, func(t *testing.T) {
			rig := ingesttest.New(t, "streams: {s: {}}\nrollups: {r: {stream: s, counters: {spend: {sum: cost}}}}")
			var warnings string
			for i := 0; i < 60_000; {
				var events []string
				for size := 1 + random.IntN(3000); len(events) < size && i < 60_000; i++ {
					events = append(events, "{"+test.member(i)+"}")
				}
				rig.Send("s", rig.Chunk("t/0", 0, events...))
				if warnings = strings.Join(rig.Stream("s").Status().Warnings, "\n"); test.warning == "" && warnings != "" {
					t.Fatalf("after %d events: %s", i, warnings)
				}
			}
			if !strings.Contains(warnings, test.warning) {
				t.Errorf("the warnings are %q", warnings)
			}
		})
	}
}
