package pressure

import (
	"context"
	"fmt"

	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func idleStreams(ctx context.Context, t *trial) error {
	backlog, err := t.Stage(ctx, t.name, workload.Spec{IDs: true, Events: t.Events})
	if err != nil {
		return err
	}
	var plain, withIDs config
	for i := range 19 {
		empty, err := t.NewTopic(ctx, workload.Spec{Partitions: 1})
		if err != nil {
			return err
		}
		plain.streams += fmt.Sprintf("  idle%d: {topics: %s}\n", i, empty.Name)
		withIDs.streams += fmt.Sprintf("  idle%d: {topics: %s, id: {field: id}}\n", i, empty.Name)
		plain.rollups += fmt.Sprintf("  idle%d: {stream: idle%[1]d, by: page, counters: {n: {}}}\n", i)
	}
	withIDs.rollups = plain.rollups

	var alone float64
	for i, others := range []struct {
		name string
		config
	}{{"alone", config{}}, {"beside idle streams", plain}, {"beside idle streams with ids", withIDs}} {
		seconds, err := t.ingestCPU(ctx, backlog, others.config)
		if err != nil {
			return fmt.Errorf("%s: %w", others.name, err)
		}
		if seconds == 0 {
			continue // it is read on Linux only
		}
		t.record("CPU "+others.name, seconds*1e9/float64(t.Events), "ns/event")
		if i == 0 {
			alone = seconds
		} else {
			t.atMost("CPU "+others.name+" / alone", seconds/alone, 1.5, "x")
		}
	}
	return nil
}

// ingestCPU returns the seconds of CPU that a fresh server takes to count the backlog.
func (t *trial) ingestCPU(ctx context.Context, backlog *rig.Backlog, more config) (float64, error) {
	if err := t.serve(ctx, backlog.Topic, more); err != nil {
		return 0, err
	}
	if _, err := t.server.Await(ctx, backlog.Events); err != nil {
		return 0, err
	}
	usage, _ := t.server.Usage()
	return usage.CPUSeconds, t.server.Check(ctx, backlog.Recount)
}
