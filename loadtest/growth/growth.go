// Package growth checks that ten times the work takes the server about ten times the CPU.
//
// Each size gets a server of its own in every round, and every answer is checked.
package growth

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

const (
	factor      = 10 // between the two sizes
	mostCPU     = 12 // times the smaller size's
	configStart = "streams:\n  " + workload.Stream + ": {time: {field: time}}\nrollups:\n"
)

// start is the midnight at which all events begin.
var start = time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)

func timeText(after time.Duration) string { return start.Add(after).Format(time.RFC3339) }

// trial is one size of a scenario, in one round.
type trial struct {
	*rig.Rig
	size   int
	unit   string // what size counts
	server *rig.Server
	file   string
	events int // in the file
	// refused has the kinds of work that the server has refused, in any trial.
	refused map[string]bool
}

// compare runs a trial of the size and of ten times that. Each must call measure for every kind of work.
func compare(r *rig.Rig, size int, unit string, kinds []string, run func(*trial) error) error {
	refused := map[string]bool{}
	for range r.Rounds {
		for _, size := range []int{size, factor * size} {
			t := &trial{Rig: r, size: size, unit: unit, refused: refused, file: filepath.Join(r.Scratch, "growth.jsonl")}
			err := run(t)
			t.close()
			if err != nil {
				return fmt.Errorf("%d %s: %w", size, unit, err)
			}
		}
	}
	for _, kind := range kinds {
		r.Evaluate(report.Target{
			What: fmt.Sprintf("%s, CPU at %dx the %s", kind, factor, unit), AtMost: mostCPU, Refused: refused[kind],
			Of: rig.Ours(measureName(kind, factor*size, unit)), Over: rig.Of(measureName(kind, size, unit), rig.Counterd),
		})
	}
	return nil
}

func measureName(kind string, size int, unit string) string {
	return fmt.Sprintf("%s, %s %s, CPU", kind, report.Number(float64(size)), unit)
}

// prepare writes the events to a file, and starts an empty server with the rollups.
func (t *trial) prepare(ctx context.Context, rollups string, events int, event func(i int) string) (err error) {
	t.events = events
	if err := workload.WriteFile(t.file, func(out io.Writer) (err error) {
		for i := 0; i < events && err == nil; i++ {
			_, err = fmt.Fprintln(out, event(i))
		}
		return err
	}); err != nil {
		return err
	}
	t.server, err = t.ServeConfig(ctx, rig.Topic{}, configStart+rollups, "")
	return err
}

// load imports the file, and waits for the work that this leaves in the background.
func (t *trial) load(ctx context.Context) error {
	if err := t.server.Import(ctx, t.file, t.events); err != nil {
		return err
	}
	return t.server.AwaitIdle(ctx)
}

// measure records the server's CPU during the work. A refusal is noted, and is no error.
func (t *trial) measure(ctx context.Context, kind string, work func() error) error {
	name := measureName(kind, t.size, t.unit)
	return t.server.Profiled(ctx, name, func() error {
		before := t.server.CPU()
		err := work()
		switch used := t.server.CPU() - before; {
		case connect.CodeOf(err) == connect.CodeResourceExhausted:
			t.refused[kind] = true
			t.Note("%s of %d %s was refused: %v", kind, t.size, t.unit, err)
		case err != nil:
			return fmt.Errorf("%s: %w", kind, err)
		case used > 0: // it is known on Linux only
			t.Record(name, rig.Counterd, used.Seconds()*1000, "ms")
		}
		return nil
	})
}

func (t *trial) close() {
	if t.server != nil {
		t.server.Close()
	}
	_ = os.Remove(t.file) // only to free its space
}

// draw returns a number below n that depends only on the seed and i.
func (t *trial) draw(i, n int) int {
	random := workload.Random(t.Seed, i)
	return int(random.Uint64() % uint64(n))
}

// query reads every page of a query of one counter, and checks it.
func (t *trial) query(ctx context.Context, request *v1.QueryRequest, want totals) error {
	rows, err := t.server.QueryAll(ctx, request)
	if err != nil {
		return err
	}
	t.Checked += len(rows)
	return want.check(rows, request)
}
