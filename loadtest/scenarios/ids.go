package scenarios

import (
	"context"
	"fmt"
	"runtime"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{Name: "ids", About: "a skewed backlog with ids on and 10 million live, against ids off; bytes per id", Run: ids})
}

func ids(ctx context.Context, r *rig.Rig) error {
	const off = "ingest with ids off"
	on := fmt.Sprintf("ingest with %s live ids", report.Number(float64(r.LiveIDs)))
	plain, err := r.Stage(ctx, off, workload.Spec{Events: r.Events})
	if err != nil {
		return err
	}
	// One event in 100 repeats an id.
	sent := r.LiveIDs * 100 / 99
	topic, err := r.NewTopic(ctx, workload.Spec{IDs: true, Events: sent + r.Rounds*r.Events})
	if err != nil {
		return err
	}
	r.Progress("  storing %d ids", r.LiveIDs)
	if err := topic.Fill(ctx, 0, sent); err != nil {
		return err
	}
	s, err := r.Serve(ctx, topic, "")
	if err != nil {
		return err
	}
	if _, err := s.Await(ctx, sent); err != nil {
		return err
	}
	recount := topic.Recount(sent)

	// Each round stops the server, so that it finds a backlog when it starts again.
	for range r.Rounds {
		first := sent
		sent += r.Events
		if err := inOrder(
			s.Stop,
			func() error { return plain.Ingest(ctx) },
			func() error { return topic.Fill(ctx, first, sent) },
			func() error { runtime.GC(); return s.Start(ctx, on) },
			func() error { return s.TimeIngest(ctx, on, first, sent) },
			func() error { recount.Add(first, sent); return s.CrashAndCheck(ctx, recount) },
		); err != nil {
			return err
		}
	}
	r.Evaluate(report.Target{What: on + " / ids off", Of: rig.Ours(on), Over: rig.Of(off, rig.Counterd), AtLeast: 0.5})

	r.Record("whole store, for each live id", rig.Counterd, float64(s.DiskBytes())/(float64(sent)*0.99), "bytes")
	return nil
}
