package scenarios

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
)

func TestSoakVerdict(t *testing.T) {
	for name, c := range map[string]struct {
		gauge         string
		value         func(window float64) float64
		fails, missed bool
	}{
		"a warm-up":        {"memory", func(window float64) float64 { return min(100, 50*window) }, false, false},
		"one spike":        {"disk", func(window float64) float64 { return map[bool]float64{true: 900, false: 100}[window == 9] }, false, false},
		"a leak":           {"memory", func(window float64) float64 { return 100 + 5*window }, true, true},
		"stray goroutines": {"goroutines", func(window float64) float64 { return 100 + 10*window }, true, true},
		"slowing calls":    {"read p50", func(window float64) float64 { return 1 + window }, false, true},
	} {
		r := &rig.Rig{Options: rig.Options{Soak: time.Minute}, Watcher: io.Discard}
		history := newSoakHistory(r)
		for window := range soakWindows {
			taken := readings{}
			for _, g := range gauges {
				taken[g.name] = [][2]float64{{float64(window), 100}}
			}
			taken[c.gauge][0][1] = c.value(float64(window))
			history.add(taken)
		}
		if err := history.evaluate(); (err != nil) != c.fails {
			t.Errorf("%s: got %v", name, err)
		}
		for _, target := range r.Targets {
			if want := c.missed && strings.Contains(target.What, c.gauge); want != (target.Verdict != report.Met) {
				t.Errorf("%s: %s is %s", name, target.What, target.Verdict)
			}
		}
	}
}

func TestAnIndexIsComparedCellByCell(t *testing.T) {
	table := indexCells{{"a", "c:n"}: 1, {"b", "c:n"}: 2.5}
	for documents, want := range map[string]string{
		`{"c":{"n":1}} {"values":{"n":2.5,"never":0}}`: "<nil>",
		`{"c":{"n":1}} {"c":{"n":3}}`:                  "n of b is 3",
		`{"c":{"n":1}} {"c":{"n":2.5,"extra":1}}`:      "extra of b is 1",
		`{"c":{"n":1}}`: "1 of the 2 cells",
		`{"c":{"n":1}} {"c":{"n":2.5}} {"recent":{"n":1}}`: "no row",
	} {
		var index []document
		for i, source := range strings.Fields(documents) {
			index = append(index, document{"abc"[i : i+1], json.RawMessage(source)})
		}
		if got := fmt.Sprint(table.compare(index)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", documents, got, want)
		}
	}
}
