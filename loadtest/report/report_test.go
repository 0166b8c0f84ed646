package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func sample() (r *Report, ours, slow, fast Ref) {
	r = &Report{}
	ours, slow, fast = Ref{"ingest", "counterd"}, Ref{"ingest", "slow"}, Ref{"ingest", "fast"}
	for ref, rounds := range map[Ref][]float64{ours: {10, 40, 90}, slow: {1, 1, 1}, fast: {5, 40, 30}} {
		for _, value := range rounds {
			r.Add(ref, "events/s", value)
		}
	}
	return r, ours, slow, fast
}

func TestEvaluate(t *testing.T) {
	r, ours, slow, fast := sample()
	absent := Ref{"ingest", "absent"}
	for want, target := range map[string]Target{
		// The median of the ratios is 2; the ratio of the medians would be 1.33.
		"at least 2x, 2x fast: met":                   {Of: ours, Over: []Ref{slow, absent, fast}, AtLeast: 2},
		"at least 2.1x, 2x: missed":                   {Of: ours, Over: []Ref{fast}, AtLeast: 2.1},
		"at most 3x, 40x slow: missed":                {Of: ours, Over: []Ref{fast, slow}, AtMost: 3},
		"at most 50 events/s, 40 events/s: met":       {Of: ours, AtMost: 50},
		"at least 1,000 events/s, 1 events/s: missed": {Of: slow, AtLeast: 1000},
		"at least 1x, -: not measured":                {Of: ours, Over: []Ref{absent}, AtLeast: 1},
		"at most 1x, -: not measured":                 {Of: absent, Over: []Ref{ours}, AtMost: 1},
		"at most 12x, refused: missed":                {Of: absent, Over: []Ref{ours}, AtMost: 12, Refused: true},
	} {
		r.Evaluate(target)
		evaluated := r.Targets[len(r.Targets)-1]
		if got := evaluated.Wanted() + ", " + evaluated.Measured() + ": " + evaluated.Verdict; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSave(t *testing.T) {
	r, ours, _, _ := sample()
	r.Failures = []string{"<script>"}
	r.Draw(Plot{Title: "progress"}, Line{"first round", [][2]float64{{0, 0}, {9, 9}}})
	r.Draw(Plot{Title: "progress"}, Line{"first round", [][2]float64{{0, 0}, {4, 100}}})
	dir := filepath.Join(t.TempDir(), "new")
	if err := r.Save(dir); err != nil {
		t.Fatal(err)
	}
	html, _ := os.ReadFile(filepath.Join(dir, "report.html"))
	for _, want := range []string{"&lt;script&gt;", "The run failed", `400.0,-160.0 "/></g>`, "width: 75.0%"} {
		if !strings.Contains(string(html), want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	data, _ := os.ReadFile(filepath.Join(dir, "results.json"))
	var loaded Report
	if err := json.Unmarshal(data, &loaded); err != nil || loaded.Figure(ours).Median != 40 {
		t.Errorf("got %v from %s", err, data)
	}
}
