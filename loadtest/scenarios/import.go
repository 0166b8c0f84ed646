package scenarios

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"counterd/loadtest/peers"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{Name: "import-speed", About: "a JSON Lines file of the standard workload, against DuckDB", Run: importSpeed})
	register(Scenario{Name: "import-memory", About: "the same with 10x the events: the peak memory of server and command", Run: importMemory})
}

func importSpeed(ctx context.Context, r *rig.Rig) error {
	const measure = "import"
	return withEventFile(ctx, r, r.Events, func(topic rig.Topic, file string, recount *workload.Recount) error {
		for range r.Rounds {
			if err := r.TimeImport(ctx, measure, topic, file, recount); err != nil {
				return err
			}
			if err := r.WithPeer(peers.DuckDB.Name, func() error {
				return r.CheckPeer(recount, func(visit func(peers.Cell) error) error {
					elapsed, err := peers.DuckDB.Count(ctx, peers.Input{File: file, Dir: r.Scratch}, visit)
					if err == nil {
						r.Record(measure, peers.DuckDB.Name, float64(r.Events)/elapsed.Seconds(), "events/s")
					}
					return err
				})
			}); err != nil {
				return err
			}
		}
		r.Evaluate(report.Target{What: measure + " / " + peers.DuckDB.Name, Of: rig.Ours(measure), Over: rig.Of(measure, peers.DuckDB.Name), AtLeast: 2})
		return nil
	})
}

func importMemory(ctx context.Context, r *rig.Rig) error {
	measure := fmt.Sprintf("import, %s events", report.Number(float64(10*r.Events)))
	return withEventFile(ctx, r, 10*r.Events, func(topic rig.Topic, file string, recount *workload.Recount) error {
		if err := r.TimeImport(ctx, measure, topic, file, recount); err != nil {
			return err
		}
		peak := rig.PeakMemory(measure)
		r.Evaluate(report.Target{What: peak, Of: rig.Ours(peak), AtMost: float64(r.Memory)})
		return nil
	})
}

// withEventFile writes the standard workload to a file. The topic, which the server's config names, stays empty.
func withEventFile(ctx context.Context, r *rig.Rig, events int, use func(rig.Topic, string, *workload.Recount) error) error {
	topic, err := r.NewTopic(ctx, workload.Spec{Keys: workload.Skewed, Events: events})
	if err != nil {
		return err
	}
	r.Progress("  writing and recounting %d events", events)
	file := filepath.Join(r.Scratch, "events.jsonl")
	defer os.Remove(file)
	recounted := make(chan *workload.Recount, 1)
	go func() { recounted <- topic.Recount(events) }()
	if err := workload.WriteFile(file, topic.WriteLines); err != nil {
		return err
	}
	return use(topic, file, <-recounted)
}
