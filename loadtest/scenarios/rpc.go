package scenarios

import (
	"context"

	"counterd/loadtest/peers"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	for _, s := range []Scenario{
		{Name: "rpc-get", About: "GetCounter, against an empty handler and the stores", Run: get},
		{Name: "rpc-increment", About: "synced Increment, on spread keys and one hot column", Run: increment},
		{Name: "rpc-batch-get", About: "GetCounters of 100, against the stores' pipelines", Run: batchGet},
		{Name: "rpc-batch-increment", About: "synced BatchIncrement of 256, against the stores' pipelines", Run: batchIncrement},
	} {
		s.Default, s.Attaches = true, true
		register(s)
	}
}

func get(ctx context.Context, r *rig.Rig) error {
	t := trial{measure: "GetCounter", keys: callKeys(r, workload.Wide), batch: 1, reads: true}
	return contestAgainst(ctx, r, emptyHandler, 0.85, t)
}

func increment(ctx context.Context, r *rig.Rig) error {
	spread := trial{measure: "Increment", keys: callKeys(r, workload.Wide), batch: 1}
	hot := trial{measure: "Increment of one hot column", keys: callKeys(r, workload.Hot), batch: 1}
	if err := contestAgainst(ctx, r, emptyHandler, 0.7, spread, hot); err != nil {
		return err
	}
	r.Evaluate(report.Target{
		What: hot.measure + " / spread keys",
		Of:   rig.Ours(hot.measure), Over: rig.Of(spread.measure, rig.Counterd), AtLeast: 1,
	})
	return nil
}

func batchGet(ctx context.Context, r *rig.Rig) error {
	t := trial{measure: "GetCounters of 100", keys: callKeys(r, workload.Skewed), batch: 100, reads: true}
	return contestAgainst(ctx, r, peers.Kvrocks.Name, 2, t)
}

func batchIncrement(ctx context.Context, r *rig.Rig) error {
	t := trial{measure: "BatchIncrement of 256", keys: callKeys(r, workload.Skewed), batch: 256}
	return contestAgainst(ctx, r, peers.Valkey.Name, 1, t)
}

// contestAgainst runs the trials, and evaluates counterd's rate in the first against a rival's.
func contestAgainst(ctx context.Context, r *rig.Rig, rival string, atLeast float64, trials ...trial) error {
	err := contest(ctx, r, trials...)
	if measure := trials[0].measure; err == nil && !r.Attached() {
		r.Evaluate(report.Target{What: measure + " / " + rival, Of: rig.Ours(measure), Over: rig.Of(measure, rival), AtLeast: atLeast})
	}
	return err
}
