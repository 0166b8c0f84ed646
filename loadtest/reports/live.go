package reports

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"counterd/loadtest/pace"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

const idle, duringIngest = ", idle", ", during ingest"

// Live times the reports on an idle counterd, and while it counts a topic into the same rollups.
// The topic's events fall on the day after those that are asked for, so the answers stay exact.
func Live(ctx context.Context, r *rig.Rig) error {
	f, err := newFixture(r)
	if err != nil {
		return err
	}
	topic, err := r.NewTopic(ctx, workload.Spec{})
	if err != nil {
		return err
	}
	l := &live{fixture: f, topic: topic, sent: r.ReportEvents}
	if l.server, err = f.serve(ctx, topic); err != nil {
		return err
	}
	if err := l.server.Profiled(ctx, "reports during ingest", func() error {
		err := l.checkAll(ctx, f.draw(1)) // to fill the caches
		for round := 0; err == nil && round < r.Rounds; round++ {
			err = l.round(ctx)
		}
		return err
	}); err != nil {
		return err
	}
	for _, d := range definitions {
		r.Evaluate(report.Target{
			What: d.name + duringIngest + " / idle", AtMost: 2, Refused: f.refused[d.name],
			Of: rig.Ours(d.name + duringIngest), Over: rig.Of(d.name+idle, rig.Counterd),
		})
	}

	if err := l.server.Crash(ctx); err != nil {
		return err
	}
	f.recount.add(f.events, r.ReportEvents, l.sent)
	var liveDay []expected
	for _, d := range definitions {
		liveDay = append(liveDay, f.recount.answer(query{d, span{days, days + 1}}))
	}
	return l.checkAll(ctx, [][]expected{liveDay})
}

type live struct {
	*fixture
	server *rig.Server
	topic  rig.Topic
	sent   int // events so far, with the imported ones
}

func (l *live) checkAll(ctx context.Context, plan [][]expected) error {
	for _, queries := range plan {
		if _, err := l.callEach(ctx, counterd(l.server), queries); err != nil {
			return err
		}
	}
	return nil
}

func (l *live) round(ctx context.Context) error {
	if err := l.timeSpread(ctx, idle, l.draw(callsPerRound)); err != nil {
		return err
	}
	plan, before := l.draw(callsPerRound), l.sent
	schedule := pace.Schedule{Start: time.Now(), Rate: l.Rate}
	stop, fed := make(chan struct{}), make(chan error)
	go func() { fed <- l.feed(ctx, schedule, stop) }()
	err := sleepUntil(ctx, schedule.Start.Add(l.Duration/2)) // until ingest is steady
	if err == nil {
		err = l.timeSpread(ctx, duringIngest, plan)
	}
	status, statusErr := l.server.Status(ctx)
	elapsed := time.Since(schedule.Start)
	close(stop)
	if err := errors.Join(err, statusErr, <-fed); err != nil {
		return err
	}
	// This shows whether the reports were fast at the expense of ingest.
	l.Record("ingest during reports", rig.Counterd, float64(int(status.Received)-before)/elapsed.Seconds(), "events/s")
	if _, err := l.server.Await(ctx, l.sent); err != nil {
		return err
	}
	return l.server.AwaitIdle(ctx)
}

// timeSpread asks the reports in turn, over at least --duration, so that even quick ones meet many commits.
func (l *live) timeSpread(ctx context.Context, when string, plan [][]expected) error {
	times := make([][]float64, len(plan))
	started, calls := time.Now(), callsPerRound*len(plan)
	for n := range calls {
		if err := sleepUntil(ctx, started.Add(l.Duration*time.Duration(n)/time.Duration(calls))); err != nil {
			return err
		}
		i := n % len(plan)
		if err := l.call(ctx, counterd(l.server), plan[i][n/len(plan)], &times[i]); err != nil {
			return err
		}
	}
	for i, d := range definitions {
		if !l.refused[d.name] {
			l.Record(d.name+when, rig.Counterd, report.Median(times[i]), "ms")
		}
	}
	return nil
}

// feed sends events on schedule until stop is closed, lingering as long as Kafka's own producer does.
func (l *live) feed(ctx context.Context, schedule pace.Schedule, stop <-chan struct{}) error {
	producer, err := l.topic.Producer(kgo.ProducerLinger(5 * time.Millisecond))
	if err != nil {
		return err
	}
	defer producer.Close()
	errStopped := errors.New("stopped")
	err = schedule.Run(ctx, math.MaxInt, func(first, end int) error {
		offset := l.sent
		l.sent += end - first
		if err := producer.SendEach(ctx, offset, l.sent, l.events.appendJSON); err != nil {
			return err
		}
		select {
		case <-stop:
			return errStopped
		default:
			return nil
		}
	})
	if !errors.Is(err, errStopped) {
		return err
	}
	return producer.Wait(ctx)
}
