// Package rig gives scenarios their Kafka, their counterd and their report.
//
// It knows counterd only as a binary with an API. The same scenario can run
// on servers that the rig starts on loopback, or on an operator's own: there it
// writes only to the topic and the table that they name, and checks what the
// counters gained. A Rig is not safe for concurrent use.
package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"counterd/internal/broker"
	"counterd/loadtest/pace"
	"counterd/loadtest/peers"
	"counterd/loadtest/report"
)

// Counterd is counterd's name among the systems of a report.
const Counterd = "counterd"

// Rig is one run of the load test.
type Rig struct {
	Options
	report.Report

	// Scratch is a folder for data, which Close removes.
	Scratch string
	// Watcher is told of the run's progress.
	Watcher io.Writer

	scenario   string
	log        *os.File // of every server that is started
	kafka      broker.Cluster
	partitions int // of the operator's topic
	topics     int
	cleanups   []func()
}

// New prepares a run, building counterd if need be. The caller must Close it.
func New(ctx context.Context, options Options, progress io.Writer) (_ *Rig, err error) {
	r := &Rig{Options: options, Watcher: progress}
	r.Started = time.Now()
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	if r.Scratch, err = os.MkdirTemp(r.Dir, "counterd-loadtest-"); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.Out, 0o755); err != nil {
		return nil, err
	}
	if r.Attached() {
		return r, r.inspectOwn(ctx)
	}
	if r.log, err = os.Create(filepath.Join(r.Out, "counterd.log")); err != nil {
		return nil, err
	}
	r.Own.Prefix, r.Own.Table = "", "hits"
	if r.Binary == "" {
		r.Progress("building counterd")
		r.Binary = filepath.Join(r.Scratch, "counterd")
		if output, err := exec.CommandContext(ctx, "go", "build", "-o", r.Binary, "counterd/cmd/counterd").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("build counterd; run from its source, or pass --binary: %w\n%s", err, output)
		}
	}
	version, err := exec.CommandContext(ctx, r.Binary, "version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", r.Binary, err)
	}
	server := fmt.Sprintf("%s, --memory %dMiB", strings.TrimSpace(string(version)), r.Memory)
	if r.Cores > 0 {
		server += fmt.Sprintf(", GOMAXPROCS=%d", r.Cores)
	}
	r.describe(server, r.Kafka+", on the same machine")
	return r, nil
}

// Close stops the broker and removes the data.
func (r *Rig) Close() {
	if r.kafka != nil {
		r.kafka.Close()
	}
	_ = r.log.Close()
	_ = os.RemoveAll(r.Scratch)
}

// Run runs a scenario, stops what it started, and records its failure, if any.
func (r *Rig) Run(ctx context.Context, name string, scenario func(context.Context, *Rig) error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Deadline, errors.New("the --deadline passed"))
	defer cancel()
	r.scenario = name
	r.Progress("%s", name)
	if err := scenario(ctx, r); err != nil {
		r.Failures = append(r.Failures, fmt.Sprintf("%s: %v", name, errors.Join(context.Cause(ctx), err)))
		r.Progress("FAILED %s", r.Failures[len(r.Failures)-1])
	}
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.cleanups = nil
}

// Defer calls cleanup when the scenario ends.
func (r *Rig) Defer(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

// Progress tells the user what is going on.
func (r *Rig) Progress(format string, args ...any) {
	fmt.Fprintf(r.Watcher, "%6.1fs  %s\n", time.Since(r.Started).Seconds(), fmt.Sprintf(format, args...))
}

// Ours names counterd's figure for a measure.
func Ours(measure string) report.Ref { return report.Ref{Measure: measure, System: Counterd} }

// Of names some systems' figures for a measure.
func Of(measure string, systems ...string) []report.Ref {
	refs := make([]report.Ref, len(systems))
	for i, system := range systems {
		refs[i] = report.Ref{Measure: measure, System: system}
	}
	return refs
}

// Record adds one round's value of a figure.
func (r *Rig) Record(measure, system string, value float64, unit string) {
	r.Add(report.Ref{Measure: measure, System: system}, unit, value)
	r.Progress("  %s, %s: %s %s", measure, system, report.Number(value), unit)
}

// P99 names the figure of the 99th percentile that RecordLatencies adds for a measure.
func P99(measure string) string { return measure + ", p99" }

// RecordLatencies adds one round's median and 99th percentile, and a line in the named plot.
func (r *Rig) RecordLatencies(plot, measure, system string, latencies pace.Latencies) {
	at := func(p float64) float64 { return latencies.Percentile(p).Seconds() * 1000 }
	r.Record(measure+", p50", system, at(50), "ms")
	r.Record(P99(measure), system, at(99), "ms")

	line := report.Line{Name: measure}
	if measure == plot {
		line.Name = system
	}
	for i, p := range []float64{50, 75, 90, 95, 99, 99.9, 100} {
		line.Points = append(line.Points, [2]float64{float64(i), at(p)})
	}
	marks := []string{"50", "75", "90", "95", "99", "99.9", "100"}
	r.Draw(report.Plot{Title: plot, X: "percentile", Y: "ms", Marks: marks}, line)
}

// Note adds a remark to the report, once.
func (r *Rig) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
		r.Progress("  %s", note)
	}
}

// WithPeer calls measure if the user asked for the peer. One that cannot be had
// is noted and passed over.
func (r *Rig) WithPeer(name string, measure func() error) error {
	if !slices.Contains(r.Peers, name) && !slices.Contains(r.Peers, "all") {
		return nil
	}
	if name == peers.KafkaStreams.Name && r.Kafka != "apache" {
		r.Note("%s was not measured: it needs --kafka apache", name)
	} else if err := measure(); errors.Is(err, peers.ErrUnavailable) {
		r.Note("%s was not measured: %v", name, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
