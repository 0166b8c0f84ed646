package report

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"math"
	"os"
	"path/filepath"
	"strings"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"number": Number, "barLength": barLength, "layOut": layOut,
}).Parse(pageSource))

// Save writes results.json and report.html, which needs no other file, into dir.
func (r *Report) Save(dir string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	var html bytes.Buffer
	if err := errors.Join(err, page.Execute(&html, r), os.MkdirAll(dir, 0o755)); err != nil {
		return fmt.Errorf("save the report: %w", err)
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.json"), append(data, '\n'), 0o644),
		os.WriteFile(filepath.Join(dir, "report.html"), html.Bytes(), 0o644))
}

// barLength returns a figure's percentage of the largest in its group.
func barLength(figure *Figure, group []*Figure) string {
	largest := math.SmallestNonzeroFloat64
	for _, f := range group {
		largest = max(largest, f.Median)
	}
	return fmt.Sprintf("%.1f", 100*figure.Median/largest)
}

// The size of the area inside a plot's axes, as page.html draws it.
const plotWidth, plotHeight = 400, 160

// layout is a plot in the page's coordinates.
type layout struct {
	XTicks, YTicks []tick
	Paths          []string // by line
}

type tick struct {
	At    int
	Label string
}

func layOut(plot *Plot) layout {
	var right, top float64
	for _, line := range plot.Lines {
		for _, point := range line.Points {
			right, top = max(right, point[0]), max(top, point[1])
		}
	}
	var l layout
	top, l.YTicks = axis(top, plotHeight)
	if plot.Marks == nil {
		right, l.XTicks = axis(right, plotWidth)
	}
	for i, label := range plot.Marks {
		right = float64(i)
		l.XTicks = append(l.XTicks, tick{i * plotWidth / (len(plot.Marks) - 1), label})
	}
	for _, line := range plot.Lines {
		var path strings.Builder
		for _, point := range line.Points {
			fmt.Fprintf(&path, "%.1f,%.1f ", point[0]/right*plotWidth, -point[1]/top*plotHeight)
		}
		l.Paths = append(l.Paths, path.String())
	}
	return l
}

// axis returns a round end for an axis that must reach largest, and its ticks.
func axis(largest float64, length int) (float64, []tick) {
	const mostSteps = 5
	step := 0.001
	for i := 0; step*mostSteps < largest; i++ {
		step *= [...]float64{2, 2.5, 2}[i%3] // 1, 2, 5, 10
	}
	steps := max(1, int(math.Ceil(largest/step)))
	ticks := make([]tick, steps+1)
	for i := range ticks {
		ticks[i] = tick{i * length / steps, Number(float64(i) * step)}
	}
	return float64(steps) * step, ticks
}
