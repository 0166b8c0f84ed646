package scenarios

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"counterd/loadtest/peers"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	for _, keys := range []workload.Keys{workload.Skewed, workload.Wide, workload.Hot} {
		register(Scenario{
			Name: "ingest-" + string(keys), Default: true, Attaches: true,
			About: "a backlog with " + string(keys) + " keys, against fetch-and-discard and the peers",
			Run:   func(ctx context.Context, r *rig.Rig) error { return ingest(ctx, r, keys) },
		})
	}
}

func ingest(ctx context.Context, r *rig.Rig, keys workload.Keys) error {
	measure := "ingest " + string(keys)
	backlog, err := r.Stage(ctx, measure, workload.Spec{Keys: keys, Events: r.Events})
	if err != nil {
		return err
	}
	for range r.Rounds {
		if err := ingestBesideFetch(ctx, r, backlog); err != nil {
			return err
		}
		for _, peer := range append(peers.Ingesters(), peers.DuckDB) {
			if err := r.WithPeer(peer.Name, func() error { return ingestWithPeer(ctx, r, backlog, peer) }); err != nil {
				return err
			}
		}
	}
	if r.Attached() {
		return nil
	}
	ours := rig.Ours(measure)
	r.Evaluate(report.Target{What: measure + " / fastest peer", Of: ours, Over: rig.Of(measure, ingesterNames()...), AtLeast: 3})
	if keys == workload.Skewed {
		r.Evaluate(report.Target{What: measure + " / " + fetchOnly, Of: ours, Over: rig.Of(measure, fetchOnly), AtLeast: 0.35})
	}
	return nil
}

func ingestWithPeer(ctx context.Context, r *rig.Rig, backlog *rig.Backlog, peer peers.Ingester) error {
	var elapsed time.Duration
	input, system := r.PeerInput(backlog.Topic), peer.Name
	if peer.Name == peers.DuckDB.Name {
		// It has no Kafka to read, so it is shown for reference and is no rival.
		input.File, system = filepath.Join(r.Scratch, "events.jsonl"), peer.Name+", from a file"
		defer os.Remove(input.File)
		if err := workload.WriteFile(input.File, backlog.WriteLines); err != nil {
			return err
		}
	}
	if err := r.CheckPeer(backlog.Recount, func(visit func(peers.Cell) error) (err error) {
		elapsed, err = peer.Count(ctx, input, visit)
		return err
	}); err != nil {
		return err
	}
	r.Record(backlog.Measure, system, float64(backlog.Events)/elapsed.Seconds(), "events/s")
	return nil
}
