package scenarios

import (
	"context"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{Name: "unique", About: "a skewed backlog with a unique counter added, against the same without", Run: unique})
}

func unique(ctx context.Context, r *rig.Rig) error {
	const without, with = "ingest without a unique", "ingest with a unique"
	if err := ingestInTurn(ctx, r,
		namedSpec{without, workload.Spec{Events: r.Events}},
		namedSpec{with, workload.Spec{Events: r.Events, Unique: true}},
	); err != nil {
		return err
	}
	r.Evaluate(report.Target{What: with + " / without", Of: rig.Ours(with), Over: rig.Of(without, rig.Counterd), AtLeast: 0.5})
	return nil
}

type namedSpec struct {
	measure string
	spec    workload.Spec
}

// ingestInTurn times counterd through each backlog in every round.
func ingestInTurn(ctx context.Context, r *rig.Rig, specs ...namedSpec) error {
	var backlogs []*rig.Backlog
	for _, named := range specs {
		backlog, err := r.Stage(ctx, named.measure, named.spec)
		if err != nil {
			return err
		}
		backlogs = append(backlogs, backlog)
	}
	for range r.Rounds {
		for _, backlog := range backlogs {
			if err := backlog.Ingest(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
