// Package reports times six dashboard reports over a month of ad events: on counterd and
// its peers, and on counterd during ingest.
//
// Every answer is checked against a recount that shares no code with any of the systems.
package reports

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"connectrpc.com/connect"

	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

// callsPerRound is how often each report is timed in a round. Its median is the round's figure.
const callsPerRound = 9

// system answers queries, and says how long each took.
type system struct {
	name string
	ask  func(context.Context, query) ([]row, time.Duration, error)
}

// fixture is the workload of one scenario.
type fixture struct {
	*rig.Rig
	events  generator
	file    string // has the imported events
	recount recount
	spans   []span
	drawn   int // how many spans have been used
	// refused has the names of the reports that counterd has refused. They miss their targets.
	refused map[string]bool
}

func newFixture(r *rig.Rig) (*fixture, error) {
	f := &fixture{Rig: r, events: generator{r.Seed, r.ReportEvents, r.Rate}, spans: spans(r.Seed), refused: map[string]bool{}}
	f.file = filepath.Join(r.Scratch, "reports.jsonl")
	r.Defer(func() { _ = os.Remove(f.file) }) // only to free its space
	r.Progress("  writing and recounting %d events", r.ReportEvents)
	f.recount.add(f.events, 0, r.ReportEvents)
	return f, workload.WriteFile(f.file, f.events.writeLines)
}

// serve returns a server that imported the events --settle ago. The topic is zero if it is to read none.
func (f *fixture) serve(ctx context.Context, topic rig.Topic) (*rig.Server, error) {
	s, err := f.ServeConfig(ctx, topic, config(topic.Name), "")
	if err != nil {
		return nil, err
	}
	f.Progress("  importing them into counterd")
	if err := s.Import(ctx, f.file, f.ReportEvents); err != nil {
		return nil, err
	}
	return s, sleepUntil(ctx, time.Now().Add(f.Settle))
}

// draw returns, for each report, its queries over the next few spans, with their answers.
func (f *fixture) draw(calls int) [][]expected {
	plan := make([][]expected, len(definitions))
	for range calls {
		for i, d := range definitions {
			plan[i] = append(plan[i], f.recount.answer(query{d, f.spans[f.drawn%len(f.spans)]}))
		}
		f.drawn++
	}
	runtime.GC() // now, rather than during the measurement
	return plan
}

// call asks a system one query, checks the answer, and adds its milliseconds to times.
// A refusal adds nothing; it is noted, and is no error.
func (f *fixture) call(ctx context.Context, s system, want expected, times *[]float64) error {
	rows, elapsed, err := s.ask(ctx, want.query)
	if connect.CodeOf(err) == connect.CodeResourceExhausted {
		f.refused[want.name] = true
		f.Note("%s was refused: %v", want.name, err)
		return nil
	}
	if err == nil {
		err = want.check(rows)
	}
	if err != nil {
		return fmt.Errorf("%s, %s, from day %d to %d: %w", s.name, want.name, want.from, want.to, err)
	}
	f.Checked += len(rows) * len(want.counters())
	*times = append(*times, elapsed.Seconds()*1000)
	return nil
}

// callEach asks the queries one after another, and returns the milliseconds of those that were answered.
func (f *fixture) callEach(ctx context.Context, s system, queries []expected) (times []float64, err error) {
	for _, want := range queries {
		if err := f.call(ctx, s, want, &times); err != nil {
			return nil, err
		}
	}
	return times, nil
}

func sleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(t)):
		return nil
	}
}
