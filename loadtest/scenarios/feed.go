package scenarios

import (
	"context"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{Name: "feed", About: "a skewed backlog with a change feed on every rollup, against none", Run: ingestWithFeeds})
}

func ingestWithFeeds(ctx context.Context, r *rig.Rig) error {
	const off, on = "ingest with feeds off", "ingest with feeds on"
	plain, err := r.Stage(ctx, off, workload.Spec{Events: r.Events})
	if err != nil {
		return err
	}
	fed, rules := *plain, *plain.Workload
	rules.Feed = true
	fed.Workload, fed.Measure = &rules, on
	// The first reader of a topic would otherwise warm the broker for the second.
	if err := fetchAndDiscard(ctx, plain.Topic); err != nil {
		return err
	}
	for range r.Rounds {
		if err := inOrder(func() error { return plain.Ingest(ctx) }, func() error { return fed.Ingest(ctx) }); err != nil {
			return err
		}
	}
	r.Evaluate(report.Target{What: on + " / off", Of: rig.Ours(on), Over: rig.Of(off, rig.Counterd), AtLeast: 0.8})
	return nil
}
