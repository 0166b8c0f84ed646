package kafka

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"counterd/internal/broker"
)

func TestCountsOnceThroughLeaderMovesDropsAndRestarts(t *testing.T) {
	const partitions, rounds, each = 6, 40, 25
	r := fakeRig(t, kfake.NumBrokers(3))
	r.create(partitions)
	drops := rand.New(rand.NewPCG(1, 2))
	r.fake.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		if drops.IntN(8) == 0 {
			return nil, errors.New("drop the connection"), true
		}
		return nil, nil, false
	})
	r.sink.holding = true
	r.start()
	producer, random := r.producer(), rand.New(rand.NewPCG(3, 4))
	for round := range rounds {
		for i := range int32(partitions) {
			r.must(producer.ProduceSync(r.ctx, records(i, numbers(round*each, (round+1)*each))...).FirstErr())
		}
		time.Sleep(3 * time.Millisecond)
		switch random.IntN(6) {
		case 0:
			r.fake.ShufflePartitionLeaders()
		case 1:
			r.stop()
			r.start()
		case 2, 3:
			r.must(r.sink.Flush(r.ctx))
		}
	}
	r.sink.with(func() { r.sink.holding = false })
	r.must(r.sink.Flush(r.ctx))
	r.expect(slices.Repeat([]string{numbers(0, rounds*each)}, partitions)...)
}

func TestFollowsALeaderToANewBrokerAtOnce(t *testing.T) {
	r := fakeRig(t)
	r.create(1)
	r.config.tick = time.Second
	r.start()
	r.send(0, "a")
	r.expect("a")
	node, _, err := r.fake.AddNode(-1, 0)
	r.must(err)
	r.must(r.fake.MoveTopicPartition(r.topic, 0, node))
	r.send(0, "b")
	r.expect("a b")

	// Only the seed could tell of the new broker, so it may go only now.
	r.must(r.fake.RemoveNode(0))
	r.addrs = r.fake.Addrs()
	r.send(0, "c")
	r.expect("a b c")
}

func TestReadsSeveralTopicsAndOutlivesOneThatIsForbidden(t *testing.T) {
	r := fakeRig(t, kfake.SeedTopics(1, "first", "forbidden"))
	r.create(1)
	r.options.Topics = append(r.options.Topics, "first", "forbidden")
	r.must(r.producer(kgo.DefaultProduceTopic("first")).ProduceSync(r.ctx, records(0, "x y")...).FirstErr())
	r.send(0, "a")
	fault := r.fake.Fault(kfake.Fault{Topic: "forbidden", Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.start()
	r.must(r.Wait(r.ctx, Offset{"first", 0, 1}, Offset{r.topic, 0, 0}))
	if r.awaitError("forbidden", "TOPIC_AUTHORIZATION_FAILED").LagKnown {
		t.Fatal("the lag is claimed to be known")
	}
	fault.Remove()
	r.awaitHealthy()
	if _, err := r.Reposition(r.ctx, Move{To: "end", Partition: new(int32(0))}); !errors.Is(err, ErrInvalid) {
		t.Fatalf("a partition without its topic: %v", err)
	}
}

func TestRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	data, port := kfake.DataDir(t.TempDir()), lastingPort(t)
	cluster := startFake(t, data, port)
	r := newRig(t, cluster.Addrs())
	r.create(1)
	r.send(0, "a b")
	r.start()
	r.expect("a b")

	cluster.Close()
	for range 2 { // and a server that starts during it
		status := r.awaitError("cannot read from Kafka", r.addrs[0])
		if status.LagKnown || status.Stopped || status.Partitions[0].Offset != 2 {
			t.Fatalf("%+v", status)
		}
		r.stop()
		r.start()
	}
	for limit, named := testTick, false; !named; limit *= 2 { // a wait may end before its first dial has
		ctx, cancel := context.WithTimeout(r.ctx, limit)
		err := r.Wait(ctx)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) || r.ctx.Err() != nil {
			t.Fatalf("Wait: %v", err)
		}
		named = strings.Contains(err.Error(), r.addrs[0])
	}
	r.must(r.Wait(r.ctx, Offset{r.topic, 0, 1}))

	startFake(t, data, port)
	r.send(0, "c")
	r.expect("a b c")
	r.awaitHealthy()
}

func TestWorksWithOldBrokers(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"1.0": kversion.V1_0_0(), "2.4": kversion.V2_4_0(), "2.8": kversion.V2_8_0()} {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t, kfake.MaxVersions(versions))
			r.create(1)
			r.send(0, "a b")
			r.start()
			r.expect("a b")
			r.stop()
			r.forge(func(p *Position) { p.Offset = 3 })
			r.start()
			r.awaitError("has stopped", "truncated it to 2")
		})
	}
}

func TestLosesNothingSilentlyWhileTheSinkIsBlocked(t *testing.T) {
	r := fakeRig(t)
	r.create(1)
	r.start()
	r.expect("")
	gate := make(chan struct{})
	r.sink.with(func() { r.sink.gate = gate })
	for n := range 2 * window {
		fetched := r.Status().FetchedBytes
		r.send(0, numbers(n, n+1))
		r.await("the lag grow, and a fetch for each record while there is room", func(s Status) bool {
			return s.Lag == int64(n+1) && s.LagKnown && (n >= window || s.FetchedBytes > fetched)
		})
	}
	r.must(broker.DeleteRecords(r.ctx, r.addrs, r.topic, 0, 5))
	close(gate)
	r.expect("0 1 2 5")
	if status := r.awaitHealthy(); status.Lost != 2 {
		t.Fatalf("%+v", status)
	}
}

func TestABusyPartitionDoesNotStarveTheOthers(t *testing.T) {
	r := fakeRig(t)
	r.create(3)
	r.config.Memory = 8 << 20
	// Each batch fills a response alone.
	producer := r.producer(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range int32(3) {
		for range 4 {
			r.must(producer.ProduceSync(r.ctx, records(i, strings.Repeat("x", 500<<10))...).FirstErr())
		}
	}
	var spread atomic.Int64
	r.fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		var offsets []int64
		for _, p := range request.(*kmsg.FetchRequest).Topics[0].Partitions {
			offsets = append(offsets, p.FetchOffset)
		}
		spread.Store(max(spread.Load(), slices.Max(offsets)-slices.Min(offsets)))
		return nil, nil, false
	})
	r.start()
	r.expect()
	if spread.Load() != 1 {
		t.Fatalf("one partition got %d batches ahead of another", spread.Load())
	}
}

func TestDoesNotSpinOnABrokerThatNeverWaits(t *testing.T) {
	r := fakeRig(t)
	r.create(1)
	r.fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		return request.ResponseKind(), nil, true
	})
	began := time.Now()
	r.start()
	r.await("eight fetches", func(s Status) bool { return s.Fetches >= 8 })
	if took := time.Since(began); took < 2*idleInterval {
		t.Fatalf("eight empty fetches in %s", took)
	}
}

func TestEventTimeIsThatOfTheSlowestPartition(t *testing.T) {
	r := fakeRig(t)
	r.create(3)
	producer := r.producer()
	const start = 1_740_000_000_000
	send := func(partition int32, at int64) {
		r.must(producer.ProduceSync(r.ctx, &kgo.Record{Partition: partition, Value: []byte("v"), Timestamp: time.UnixMilli(start + at)}).FirstErr())
	}
	send(0, 1000)
	send(1, 2000)
	send(2, 3000)
	r.start()
	r.expect()
	if got := r.awaitHealthy().EventTime; got != start+3000 {
		t.Fatalf("with all caught up: %d", got)
	}
	r.sink.with(func() { r.sink.holding = true })
	send(1, 4000)
	send(2, 5000)
	if got := r.await("a lag of two", func(s Status) bool { return s.Lag == 2 }).EventTime; got != start+2000 {
		t.Fatalf("with two behind: %d", got)
	}
}

func TestWaitRefusesWhatTheStreamCannotHave(t *testing.T) {
	r := fakeRig(t)
	r.start()
	for _, offset := range []Offset{{"other", 0, 0}, {r.topic, -1, 0}, {r.topic, 0, -1}, {r.topic, 0, 1<<63 - 1}} {
		if err := r.Wait(r.ctx, offset); !errors.Is(err, ErrInvalid) {
			t.Errorf("%+v: %v", offset, err)
		}
	}
}

func TestAGroupThatRefusesOffsetsIsOnlyANotice(t *testing.T) {
	r := fakeRig(t)
	r.create(1)
	r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	r.start()
	r.awaitNotice("lag tools", "GROUP_AUTHORIZATION_FAILED")
	r.send(0, "a")
	r.expect("a")
}

func TestRunEndsWhenTheSinkFails(t *testing.T) {
	r := fakeRig(t)
	r.create(1)
	r.sink.failure, r.config.Brokers = errors.New("disk on fire"), r.addrs
	client, err := NewClient(r.config)
	r.must(err)
	defer client.Close()
	reader, err := client.NewReader(r.sink, r.options)
	r.must(err)
	if err := reader.Run(r.ctx); !errors.Is(err, r.sink.failure) {
		t.Fatalf("Run: %v", err)
	}
}
