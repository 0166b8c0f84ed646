// Package ingesttest counts events through the real pipeline into an engine in memory.
package ingesttest

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"counterd/api/increments"
	"counterd/base/clock"
	"counterd/base/memory"
	"counterd/counters/event"
	"counterd/counters/query"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine/enginetest"
	"counterd/ingest"
	"counterd/internal/config"
)

// Rig is a store and the service that counts into it.
type Rig struct {
	*enginetest.Store
	Service *ingest.Service
	// Memory is the size of Budget from the next start; zero is 16 MiB.
	Memory int64
	Budget *memory.Budget
	// Backlog leaves it to the test to say when a stream has caught up. Otherwise all always have.
	Backlog bool

	t    enginetest.T
	plan *rules.Plan
}

// New returns a rig that runs a config file's streams and rollups.
func New(t enginetest.T, yaml string) *Rig {
	t.Helper()
	r := &Rig{Store: enginetest.Open(t), t: t}
	r.start()
	r.check(r.Reload(yaml, rollup.ApplyOptions{}))
	return r
}

func (r *Rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *Rig) start() {
	if r.Memory == 0 {
		r.Memory = 16 << 20
	}
	r.Budget = memory.NewBudget(r.Memory)
	service := ingest.NewService(r.Engine, ingest.Options{Memory: r.Budget, Workers: 3, ParseIncrement: increments.ParseRecord, Logger: slog.New(slog.DiscardHandler)})
	r.t.Cleanup(func() { _ = service.Close() })
	if r.Service = service; r.plan != nil {
		r.check(r.apply(r.plan, rollup.ApplyOptions{}))
	}
}

func (r *Rig) apply(plan *rules.Plan, opts rollup.ApplyOptions) error {
	if err := r.Service.Apply(plan, opts); err != nil {
		return err
	}
	r.plan = plan
	r.Horizon.Store(new(r.Service.Horizon))
	for _, stream := range r.Service.Streams() {
		if !r.Backlog {
			stream.CaughtUp(clock.Forever)
		}
	}
	return nil
}

// Reload switches to another config file.
func (r *Rig) Reload(yaml string, opts rollup.ApplyOptions) error {
	parsed, err := config.Parse("counterd.yaml", []byte(yaml))
	if err != nil {
		return err
	}
	plan, err := rules.Compile(parsed.Definitions)
	if err != nil {
		return err
	}
	return r.apply(plan, opts)
}

// Restart stops cleanly and starts again.
func (r *Rig) Restart() {
	r.check(r.Service.Close())
	r.Store.Restart()
	r.start()
}

// PowerCut returns a rig on what a power cut would leave. The original runs on.
func (r *Rig) PowerCut(seed uint64) *Rig {
	after := &Rig{Store: r.Store.PowerCut(seed), Memory: r.Memory, Backlog: r.Backlog, t: r.t, plan: r.plan}
	after.start()
	return after
}

// Stream returns a stream.
func (r *Rig) Stream(name string) *ingest.Stream {
	r.t.Helper()
	stream, err := r.Service.Stream(name)
	r.check(err)
	return stream
}

// Chunk returns Kafka records that bear the true time and start at an offset.
// Its position is the next offset, in decimal.
func (r *Rig) Chunk(reader string, offset int, values ...string) ingest.Chunk {
	chunk := ingest.Chunk{Source: event.SourceKafka, Reader: reader, Position: fmt.Append(nil, offset+len(values))}
	for i, value := range values {
		chunk.Records = append(chunk.Records, event.Record{Value: []byte(value), Time: r.TrueTime().UnixMilli(), Offset: int64(offset + i)})
	}
	return chunk
}

// Send commits chunks to a stream.
func (r *Rig) Send(stream string, chunks ...ingest.Chunk) {
	r.t.Helper()
	for _, chunk := range chunks {
		r.check(r.Stream(stream).Add(context.Background(), chunk))
	}
	r.check(r.Stream(stream).Flush(context.Background()))
}

// Query answers one page of a query.
func (r *Rig) Query(q query.Query) (*query.Result, error) {
	return query.NewRunner(r.Budget).Run(context.Background(), r.Engine, q)
}

// Lines returns a result's rows as text: the time, the quoted group (- if
// missing), and the values (- if none, ~ if estimated).
func Lines(result *query.Result) (lines []string) {
	for _, row := range result.Rows {
		var words []string
		if result.Series {
			words = append(words, row.Time.Format(time.RFC3339))
		}
		for _, value := range row.Group {
			if value.Missing {
				words = append(words, "-")
			} else {
				words = append(words, fmt.Sprintf("%q", value.Text))
			}
		}
		for _, figure := range row.Values {
			switch {
			case !figure.Valid:
				words = append(words, "-")
			case figure.Estimated:
				words = append(words, "~"+figure.String())
			default:
				words = append(words, figure.String())
			}
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}
