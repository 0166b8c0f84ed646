package pressure

// A cheap call must not wait for expensive ones.

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/pace"
	"counterd/loadtest/rig"
)

func stalledExports(ctx context.Context, t *trial) error {
	scores := ranking{groups: 8000, keyLength: 2000} // more than the buffers of a socket hold
	if err := scores.serve(ctx, t); err != nil {
		return err
	}
	c := t.server.Dial(rig.ConnectProto)
	var exports errgroup.Group
	var started sync.WaitGroup
	resume := make(chan struct{})
	for range 2 * cmp.Or(t.Cores, runtime.GOMAXPROCS(0)) {
		started.Add(1)
		exports.Go(func() error {
			hasStarted, waitingSince := sync.OnceFunc(started.Done), time.Now()
			defer hasStarted()
			err := scores.export(ctx, c, scores.groups, func() {
				hasStarted()
				<-resume
				waitingSince = time.Now()
			})
			return t.count("stalled export", err, time.Since(waitingSince), promptInCrowd)
		})
	}
	started.Wait()
	time.Sleep(300 * time.Millisecond) // for the buffers to fill

	start := time.Now()
	err := t.mustServe("one-row export", func() error { return scores.export(ctx, c, 1, func() {}) })
	t.atMost("one-row export", millis(time.Since(start)), 2000, "ms")
	t.Checked += scores.groups
	close(resume)
	return errors.Join(err, exports.Wait())
}

func heavyQueries(ctx context.Context, t *trial) error {
	scores := ranking{groups: 2 * t.Groups}
	if err := scores.serve(ctx, t); err != nil {
		return err
	}
	c := t.server.Dial(rig.ConnectProto)
	var mu sync.Mutex
	var heavy pace.Latencies
	crowd, ended := errgroup.WithContext(ctx)
	for range 8 {
		crowd.Go(func() error {
			for range 3 {
				start := time.Now()
				if err := t.mayRefuse("heavy query", promptInCrowd, func() error {
					err := scores.top(ctx, c, 10)
					if err == nil {
						mu.Lock()
						defer mu.Unlock()
						heavy = append(heavy, time.Since(start))
					}
					return err
				}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	go func() { _ = crowd.Wait() }() // which ends the context; the error is read below

	// The loop is open, so a stall counts against every query that it holds up.
	cheap, err := pace.Open(ended, 20, func(int) error {
		return t.mustServe("one-cell query", func() error {
			return scores.query(ctx, c, &v1.QueryRequest{
				Rollup: rankingRollup, GroupBy: []string{"key"}, Counters: []string{"points"},
				Where: map[string]*structpb.Value{"key": structpb.NewStringValue(scores.key(1))},
			}, 1, func(int) int { return 1 })
		})
	})
	if err := errors.Join(err, crowd.Wait()); err != nil {
		return err
	}
	if len(heavy) == 0 {
		return errors.New("every heavy query was refused")
	}
	t.Checked += len(cheap)
	t.record("heavy query, p50", millis(heavy.Percentile(50)), "ms")
	t.record("one-cell query, p50", millis(cheap.Percentile(50)), "ms")
	t.record("one-cell query, slowest", millis(cheap.Percentile(100)), "ms")
	t.atMost("one-cell / heavy query", float64(cheap.Percentile(50))/float64(heavy.Percentile(50)), 0.2, "x")
	return nil
}
