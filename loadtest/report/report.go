// Package report collects a run's figures, evaluates them against their targets,
// and writes them as a table, JSON and one HTML page.
//
// A figure has one value for each round. A ratio is the median of the rounds'
// ratios, so a machine that slows down for a while moves both sides of it.
package report

import (
	"slices"
	"time"
)

// Report is one run. It is not safe for concurrent use.
type Report struct {
	Started  time.Time `json:"started"`
	Setup    []Fact    `json:"setup"`
	Targets  []*Target `json:"targets"`
	Figures  []*Figure `json:"figures"`
	Tables   []*Table  `json:"tables"`
	Plots    []*Plot   `json:"plots"`
	Checked  int       `json:"cellsChecked"`
	Notes    []string  `json:"notes"`
	Failures []string  `json:"failures"`
}

// Fact is one line about the machine or the settings.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Ref names a figure.
type Ref struct {
	Measure string `json:"measure"`
	System  string `json:"system"`
}

// Figure is one measure of one system.
type Figure struct {
	Ref
	Unit   string    `json:"unit"`
	Rounds []float64 `json:"rounds"`
	Median float64   `json:"median"`
}

// Add records a figure's value in its next round.
func (r *Report) Add(ref Ref, unit string, value float64) {
	figure := r.Figure(ref)
	if figure == nil {
		figure = &Figure{Ref: ref, Unit: unit}
		r.Figures = append(r.Figures, figure)
	}
	figure.Rounds = append(figure.Rounds, value)
	figure.Median = Median(figure.Rounds)
}

// Figure returns nil if there is none of that name.
func (r *Report) Figure(ref Ref) *Figure {
	for _, figure := range r.Figures {
		if figure.Ref == ref {
			return figure
		}
	}
	return nil
}

// Measures returns the figures in groups that share a measure.
func (r *Report) Measures() [][]*Figure {
	var groups [][]*Figure
	for _, figure := range r.Figures {
		i := slices.IndexFunc(groups, func(g []*Figure) bool { return g[0].Measure == figure.Measure })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], figure)
	}
	return groups
}

// The verdicts on a target.
const (
	Met         = "met"
	Missed      = "missed"
	NotMeasured = "not measured"
)

// Target is a bound on a figure, or on its ratio to another.
type Target struct {
	What string `json:"what"`
	Of   Ref    `json:"of"`
	// Over makes it a ratio, to whichever of these figures is hardest to beat.
	Over []Ref `json:"over,omitempty"`
	// One of the bounds is set.
	AtLeast float64 `json:"atLeast,omitempty"`
	AtMost  float64 `json:"atMost,omitempty"`
	// Refused is set if the server would not do the work, which misses the target.
	Refused bool `json:"refused,omitempty"`

	// Evaluate sets the rest.
	Value   float64 `json:"value"`
	Unit    string  `json:"unit"`
	Rival   *Ref    `json:"rival,omitempty"`
	Verdict string  `json:"verdict"`
}

// Evaluate works out a target from the figures so far, and adds it to the report.
func (r *Report) Evaluate(t Target) *Target {
	r.Targets = append(r.Targets, &t)
	t.Verdict, t.Unit = NotMeasured, "x"
	if t.Refused {
		t.Verdict = Missed
		return &t
	}
	figure := r.Figure(t.Of)
	if figure == nil {
		return &t
	}
	if t.Over == nil {
		t.Value, t.Unit = figure.Median, figure.Unit
	}
	for _, ref := range t.Over {
		rival := r.Figure(ref)
		if rival == nil {
			continue
		}
		ratios := make([]float64, min(len(figure.Rounds), len(rival.Rounds)))
		for i := range ratios {
			ratios[i] = figure.Rounds[i] / rival.Rounds[i]
		}
		if ratio := Median(ratios); t.Rival == nil || t.worse(ratio, t.Value) {
			t.Value, t.Rival = ratio, &ref
		}
	}
	switch {
	case t.Over != nil && t.Rival == nil:
	case t.worse(t.Value, t.AtLeast+t.AtMost):
		t.Verdict = Missed
	default:
		t.Verdict = Met
	}
	return &t
}

func (t *Target) worse(a, b float64) bool {
	if t.AtMost != 0 {
		return a > b
	}
	return a < b
}

// Median needs at least one value.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Table is a scenario's own arrangement of its results.
type Table struct {
	Title   string     `json:"title"`
	Columns []string   `json:"columns"`
	Rows    [][]string `json:"rows"`
}

// Plot is a set of lines on shared axes that start at zero.
type Plot struct {
	Title string `json:"title"`
	X     string `json:"x"`
	Y     string `json:"y"`
	// Marks, if set, label the tick marks of the x axis, which are then at 0, 1, 2 and so on.
	Marks []string `json:"marks,omitempty"`
	Lines []Line   `json:"lines"`
}

// Line is one line of a plot.
type Line struct {
	Name   string       `json:"name"`
	Points [][2]float64 `json:"points"`
}

// Draw adds a line to the plot of that title. A line of the same name, from an
// earlier round, gives way to it.
func (r *Report) Draw(plot Plot, line Line) {
	i := slices.IndexFunc(r.Plots, func(p *Plot) bool { return p.Title == plot.Title })
	if i < 0 {
		i, r.Plots = len(r.Plots), append(r.Plots, &plot)
	}
	others := slices.DeleteFunc(r.Plots[i].Lines, func(l Line) bool { return l.Name == line.Name })
	r.Plots[i].Lines = append(others, line)
}
