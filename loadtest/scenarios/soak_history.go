package scenarios

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
)

// A soak has ten windows. The first two are its warm-up, and the last three are evaluated against the next three.
const (
	soakWindows     = 10
	warmUpWindows   = 2
	comparedWindows = 3
)

// gauge is something that a soak follows.
type gauge struct {
	name, unit, plot string
	// metric, if it is one of the server's, is multiplied by scale.
	metric string
	scale  float64
	// growth is the most that the late windows may have over the early ones; zero is not evaluated.
	growth float64
}

var gauges = []gauge{
	{"memory", "MiB", "memory", "process_resident_memory_bytes", 1.0 / (1 << 20), 1.15},
	{name: "disk", unit: "MiB", plot: "disk", growth: 1.15},
	{"goroutines", "goroutines", "goroutines and files", "go_goroutines", 1, 1.25},
	{"open files", "files", "goroutines and files", "process_open_fds", 1, 1.5},
	{"lag", "events", "lag", "counterd_lag_records", 1, 0},
	{"index lag", "s", "index lag", "counterd_index_lag_seconds", 1, 0},
	{name: "increment p50", unit: "ms", plot: "call latency", growth: 1.5},
	{name: "increment p99", unit: "ms", plot: "call latency", growth: 2},
	{name: "read p50", unit: "ms", plot: "call latency", growth: 1.5},
	{name: "read p99", unit: "ms", plot: "call latency", growth: 2},
	{name: "query p50", unit: "ms", plot: "query latency", growth: 1.5},
	{name: "query p99", unit: "ms", plot: "query latency", growth: 2},
}

// readings are a window's points of each gauge: minutes since the server started, and a value.
type readings map[string][][2]float64

func (r readings) add(name string, s *rig.Server, value float64) {
	r[name] = append(r[name], [2]float64{time.Since(s.Started).Minutes(), value})
}

// sample adds the size of the store's files, and the server's metrics. Of several series, it takes the largest.
func (r readings) sample(ctx context.Context, s *rig.Server) error {
	r.add("disk", s, float64(s.DiskBytes())/(1<<20))
	text, err := rig.Fetch(ctx, http.MethodGet, s.URL+"/metrics", nil)
	if err != nil {
		return err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return err
	}
	for _, g := range gauges {
		if g.metric == "" {
			continue
		} else if families[g.metric] == nil {
			return fmt.Errorf("the server has no metric %s", g.metric)
		}
		var largest float64
		for _, series := range families[g.metric].Metric {
			largest = max(largest, series.GetGauge().GetValue())
		}
		r.add(g.name, s, largest*g.scale)
	}
	return nil
}

// soakHistory puts the windows in the report as they end.
type soakHistory struct {
	rig     *rig.Rig
	table   *report.Table
	points  readings
	windows int
}

func newSoakHistory(r *rig.Rig) *soakHistory {
	table := &report.Table{Title: "Soak, in each window", Columns: []string{"until"}}
	for _, g := range gauges {
		table.Columns = append(table.Columns, g.name)
	}
	r.Tables = append(r.Tables, table)
	return &soakHistory{rig: r, table: table, points: readings{}}
}

func (h *soakHistory) add(window readings) {
	h.windows++
	row := []string{(time.Duration(h.windows) * h.rig.Soak / soakWindows).String()}
	var words []string
	for _, g := range gauges {
		// The mean, since disk and memory rise and fall with each expiry.
		var mean float64
		for _, point := range window[g.name] {
			mean += point[1] / float64(len(window[g.name]))
		}
		row = append(row, strings.TrimSuffix(report.Number(mean)+" "+g.unit, " "+g.name))
		words = append(words, g.name+" "+row[len(row)-1])
		h.points[g.name] = append(h.points[g.name], window[g.name]...)
		h.rig.Draw(report.Plot{Title: "soak: " + g.plot, X: "minutes", Y: g.unit}, report.Line{Name: g.name, Points: h.points[g.name]})
		switch {
		case h.windows > soakWindows-comparedWindows:
			h.rig.Add(g.ref("late"), g.unit, mean)
		case h.windows > warmUpWindows && h.windows <= warmUpWindows+comparedWindows:
			h.rig.Add(g.ref("early"), g.unit, mean)
		}
	}
	h.table.Rows = append(h.table.Rows, row)
	h.rig.Progress("  until %s: %s", row[0], strings.Join(words, ", "))
}

func (g gauge) ref(windows string) report.Ref {
	return report.Ref{Measure: "soak " + g.name, System: windows + " windows"}
}

// evaluate fails on growth in what the server holds. A latency, which the machine's other work moves too, only misses its target.
func (h *soakHistory) evaluate() (err error) {
	for _, g := range gauges {
		if g.growth == 0 {
			continue
		}
		t := h.rig.Evaluate(report.Target{What: "soak " + g.name + ", late / early", Of: g.ref("late"), Over: []report.Ref{g.ref("early")}, AtMost: g.growth})
		if t.Verdict != report.Met && g.unit != "ms" {
			err = errors.Join(err, fmt.Errorf("%s did not stay flat: the late windows have %s of the early ones'", g.name, t.Measured()))
		}
	}
	return err
}
