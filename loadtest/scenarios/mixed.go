package scenarios

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/pace"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{
		Name: "mixed", Default: true, Attaches: true, Run: mixed,
		About: "the latency of GetCounter and Increment when idle, during steady ingest and under backlog",
	})
}

func mixed(ctx context.Context, r *rig.Rig) error {
	during := "at " + report.Number(float64(r.Rate)) + " events/s"
	if err := warmBroker(ctx, r); err != nil {
		return err
	}
	backlog, err := r.Stage(ctx, "calls under backlog", workload.Spec{Events: r.Events})
	for round := 0; err == nil && round < r.Rounds; round++ {
		err = inOrder(
			func() error { return callsDuringSteadyIngest(ctx, r, during) },
			func() error { return callsUnderBacklog(ctx, r, backlog) },
		)
	}
	if err != nil {
		return err
	}
	for _, call := range []string{"GetCounter ", "Increment "} {
		p99 := rig.P99(call + during)
		r.Evaluate(report.Target{What: p99, Of: rig.Ours(p99), AtMost: 10})
	}
	return nil
}

func callsDuringSteadyIngest(ctx context.Context, r *rig.Rig, during string) error {
	topic, _, err := steadyTopic(ctx, r)
	if err != nil {
		return err
	}
	s, err := r.Serve(ctx, topic, "calls during ingest")
	if err != nil {
		return err
	}
	defer s.Close()
	calls := newMixedCalls(r, topic)
	return inOrder(
		func() error {
			return calls.while(ctx, s, "when idle", func() error { time.Sleep(r.Duration / 2); return nil })
		},
		func() error {
			return calls.while(ctx, s, during, func() error { return feed(ctx, topic, pace.Schedule{Start: time.Now(), Rate: r.Rate}) })
		},
		func() error { _, err := s.Await(ctx, topic.Events); return err },
		func() error { return s.CrashAndCheck(ctx, topic.Recount(topic.Events)) },
		func() error { return s.CheckTable(ctx, calls.sent) },
	)
}

func callsUnderBacklog(ctx context.Context, r *rig.Rig, backlog *rig.Backlog) error {
	calls := newMixedCalls(r, backlog.Topic)
	s, err := backlog.Release(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	return inOrder(
		func() error {
			return calls.while(ctx, s, "under backlog", func() error { _, err := s.Await(ctx, backlog.Events); return err })
		},
		func() error { return s.CrashAndCheck(ctx, backlog.Recount) },
		func() error { return s.CheckTable(ctx, calls.sent) },
	)
}

// mixedCalls reads the rollup cells that ingest is writing, and increments skewed keys of the plain table.
type mixedCalls struct {
	rig   *rig.Rig
	cells []workload.Cell
	keys  []string
	sent  tally
}

func newMixedCalls(r *rig.Rig, topic rig.Topic) *mixedCalls {
	const distinctCalls = 4096
	m := &mixedCalls{rig: r, keys: callKeys(r, workload.Skewed)[:distinctCalls], sent: tally{}}
	for i := range distinctCalls {
		m.cells = append(m.cells, topic.PageViews(i))
	}
	return m
}

// while makes both kinds of call, open loop, until work returns, and records their latencies.
func (m *mixedCalls) while(ctx context.Context, s *rig.Server, when string, work func() error) error {
	increments, reads := incrementRequests(s.Table, m.keys), make([]*v1.GetCounterRequest, len(m.cells))
	for i, cell := range m.cells {
		reads[i] = getRequest(s, cell)
	}
	var group errgroup.Group
	var readTimes, incrementTimes pace.Latencies
	working, done := context.WithCancel(ctx)
	group.Go(func() error { defer done(); return work() })
	group.Go(func() (err error) {
		readTimes, err = pace.Open(working, m.rig.CallRate, func(n int) error {
			_, err := s.Counters.GetCounter(ctx, reads[n%len(reads)])
			return err
		})
		return err
	})
	group.Go(func() (err error) {
		incrementTimes, err = pace.Open(working, m.rig.CallRate, func(n int) error {
			_, err := s.Counters.Increment(ctx, increments[n%len(increments)])
			return err
		})
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	m.sent.add(m.keys, int64(len(incrementTimes)))
	m.rig.RecordLatencies("GetCounter latency", "GetCounter "+when, rig.Counterd, readTimes)
	m.rig.RecordLatencies("Increment latency", "Increment "+when, rig.Counterd, incrementTimes)
	return nil
}
