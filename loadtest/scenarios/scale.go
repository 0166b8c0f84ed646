package scenarios

import (
	"context"
	"fmt"
	"runtime/debug"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{Name: "scale", About: "a wide backlog with 10x the events and ads: its rate and peak memory", Run: scale})
}

func scale(ctx context.Context, r *rig.Rig) error {
	// The embedded broker and the recount hold gigabytes here, which must not double between collections.
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	wide := func(n int) namedSpec {
		return namedSpec{
			fmt.Sprintf("ingest wide, %s events", report.Number(float64(n))),
			workload.Spec{Keys: workload.Wide, Events: n, Ads: n},
		}
	}
	small, large := wide(r.ScaleEvents/10), wide(r.ScaleEvents)
	if err := ingestInTurn(ctx, r, small, large); err != nil {
		return err
	}
	r.Evaluate(report.Target{
		What: large.measure + " / a tenth of them",
		Of:   rig.Ours(large.measure), Over: rig.Of(small.measure, rig.Counterd), AtLeast: 0.7,
	})
	peak := rig.PeakMemory(large.measure)
	r.Evaluate(report.Target{What: peak, Of: rig.Ours(peak), AtMost: float64(r.Memory)})
	return nil
}
