package scenarios

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/pace"
	"counterd/loadtest/peers"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{
		Name: "steady", Default: true, Attaches: true, Run: steady,
		About: "the time from produce to readable at a steady rate, against Kafka Streams",
	})
}

func steady(ctx context.Context, r *rig.Rig) error {
	measure := fmt.Sprintf("produce to readable at %s events/s", report.Number(float64(r.Rate)))
	streams := peers.KafkaStreams.Name
	if err := warmBroker(ctx, r); err != nil {
		return err
	}
	for range r.Rounds {
		if err := inOrder(
			func() error { return steadyCounterd(ctx, r, measure) },
			func() error { return r.WithPeer(streams, func() error { return steadyStreams(ctx, r, measure) }) },
		); err != nil {
			return err
		}
	}
	p99 := rig.P99(measure)
	r.Evaluate(report.Target{What: p99, Of: rig.Ours(p99), AtMost: 50})
	if !r.Attached() {
		r.Evaluate(report.Target{What: p99 + " / " + streams, Of: rig.Ours(p99), Over: rig.Of(p99, streams), AtMost: 0.5})
	}
	return nil
}

// warmBroker gives a new Apache Kafka steady traffic for a while. Until its JVM has
// compiled that path, it takes most of a core from whichever system is measured first.
func warmBroker(ctx context.Context, r *rig.Rig) error {
	if r.Kafka != "apache" || r.Attached() {
		return nil
	}
	r.Progress("  warming the broker up")
	topic, err := r.NewTopic(ctx, workload.Spec{Events: int(r.WarmUp.Seconds() * float64(r.Rate))})
	if err != nil {
		return err
	}
	s, err := r.Serve(ctx, topic, "")
	if err != nil {
		return err
	}
	defer s.Close()
	return feed(ctx, topic, pace.Schedule{Start: time.Now(), Rate: r.Rate})
}

// steadyTopic is for the run's duration of events, after a warm-up of half as many.
func steadyTopic(ctx context.Context, r *rig.Rig) (topic rig.Topic, warmUp int, err error) {
	warmUp = int(r.Duration.Seconds()*float64(r.Rate))/2 + workload.ProbeEvery
	events := 3 * warmUp
	// All fall on one day, so that each partition's probes share a row.
	step := min(2*time.Millisecond, 23*time.Hour/time.Duration(events))
	topic, err = r.NewTopic(ctx, workload.Spec{Events: events, Step: step, Probes: true})
	return topic, warmUp, err
}

// feed sends the topic's events on schedule, lingering as long as Kafka's own producer does.
func feed(ctx context.Context, topic rig.Topic, schedule pace.Schedule) error {
	producer, err := topic.Producer(kgo.ProducerLinger(5 * time.Millisecond))
	if err != nil {
		return err
	}
	defer producer.Close()
	err = schedule.Run(ctx, topic.Events, func(first, end int) error { return producer.Send(ctx, first, end) })
	return errors.Join(err, producer.Wait(ctx))
}

func steadyCounterd(ctx context.Context, r *rig.Rig, measure string) error {
	topic, warmUp, err := steadyTopic(ctx, r)
	if err != nil {
		return err
	}
	s, err := r.Serve(ctx, topic, "steady")
	if err != nil {
		return err
	}
	defer s.Close()
	p := newProbes(topic)
	request := &v1.GetCountersRequest{}
	for _, cell := range p.cells {
		request.Counters = append(request.Counters, getRequest(s, cell))
	}

	latencies, err := feedAndWatch(ctx, r, topic, warmUp, p, func() error {
		response, err := s.Counters.GetCounters(ctx, request)
		for i, counter := range response.GetCounters() {
			p.saw(p.cells[i], counter.GetValue()-s.Before(p.cells[i]))
		}
		return err
	})
	if err != nil {
		return err
	}
	r.RecordLatencies(measure, measure, rig.Counterd, latencies)
	if _, err := s.Await(ctx, topic.Events); err != nil {
		return err
	}
	return s.CrashAndCheck(ctx, topic.Recount(topic.Events))
}

func feedAndWatch(ctx context.Context, r *rig.Rig, topic rig.Topic, warmUp int, p *probes, poll func() error) (pace.Latencies, error) {
	runtime.GC()
	schedule := pace.Schedule{Start: time.Now(), Rate: r.Rate}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return feed(ctx, topic, schedule) })
	group.Go(func() error { return p.await(ctx, schedule.Due(topic.Events), poll) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return p.latencies(schedule, warmUp), nil
}

func getRequest(s *rig.Server, cell workload.Cell) *v1.GetCounterRequest {
	return &v1.GetCounterRequest{Table: s.Prefix + cell.Rollup, Row: cell.Row, Column: "c:" + cell.Counter}
}

func steadyStreams(ctx context.Context, r *rig.Rig, measure string) error {
	topic, warmUp, err := steadyTopic(ctx, r)
	if err != nil {
		return err
	}
	p := newProbes(topic)
	follower, err := peers.Follow(ctx, r.PeerInput(topic), strconv.Itoa(workload.FirstProbePage/10), func(cell peers.Cell) {
		count, _ := strconv.ParseInt(cell.Value, 10, 64) // the check at the end reports a bad value
		p.saw(workload.Cell{Rollup: cell.Rollup, Row: cell.Row, Counter: cell.Counter}, count)
	})
	if err != nil {
		return err
	}
	defer follower.Close()
	latencies, err := feedAndWatch(ctx, r, topic, warmUp, p, func() error { return nil })
	if err != nil {
		return err
	}
	r.RecordLatencies(measure, measure, peers.KafkaStreams.Name, latencies)
	return r.CheckPeer(topic.Recount(topic.Events), follower.Finish)
}
