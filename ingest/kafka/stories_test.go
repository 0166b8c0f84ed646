package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"counterd/counters/event"
	"counterd/internal/broker"
)

// stories run on the embedded broker, and with the integration tag on Apache Kafka too.
var stories = map[string]func(*rig){
	"restart":            restartStory,
	"codecs":             codecStory,
	"transactions":       transactionStory,
	"open transaction":   openTransactionStory,
	"tombstone":          tombstoneStory,
	"late topic":         lateTopicStory,
	"latest":             latestStory,
	"latest, late topic": latestLateTopicStory,
	"recreated":          recreatedStory,
	"trimmed":            trimmedStory,
	"trimmed to empty":   trimmedToEmptyStory,
	"latest, gap":        latestGapStory,
	"trimmed later logs": trimmedLaterLogsStory,
	"lost offsets":       lostOffsetsStory,
	"truncated":          truncatedStory,
	"lag tools":          lagToolStory,
	"replay":             replayStory,
	"backlog":            backlogStory,
}

func TestStories(t *testing.T) {
	t.Parallel()
	for name, story := range stories {
		t.Run(name, func(t *testing.T) { story(fakeRig(t)) })
	}
}

func restartStory(r *rig) {
	r.create(2)
	r.send(0, "a b c")
	r.start()
	r.expect("a b c", "")

	r.sink.with(func() { r.sink.holding = true })
	r.send(1, "d e")
	r.await("records that are read but not durable", func(s Status) bool {
		partitions, _ := r.known()
		return s.Lag == 2 && partitions[1].state().position.Offset == 2
	})
	r.stop()
	r.sink.with(func() { r.sink.holding = false })
	for range 2 {
		r.start()
		r.expect("a b c", "d e")
		r.stop()
	}
}

func codecStory(r *rig) {
	codecs := []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}
	r.create(len(codecs))
	words := strings.Repeat("click view ", 500) + "end"
	for i, codec := range codecs {
		batch := records(int32(i), words)
		for _, record := range batch {
			record.Key, record.Headers = []byte("key"), []kgo.RecordHeader{{Key: "trace", Value: []byte("1")}}
		}
		r.must(r.producer(kgo.ProducerBatchCompression(codec)).ProduceSync(r.ctx, batch...).FirstErr())
	}
	r.start()
	r.expect(slices.Repeat([]string{words}, len(codecs))...)
}

func (r *rig) begin(producer *kgo.Client, words string) {
	r.Helper()
	r.must(producer.BeginTransaction())
	r.must(producer.ProduceSync(r.ctx, records(0, words)...).FirstErr())
}

func transactionStory(r *rig) {
	r.create(1)
	one, other := r.producer(kgo.TransactionalID(r.topic)), r.producer(kgo.TransactionalID(r.topic+"-other"))
	r.begin(one, "a b")
	r.must(one.EndTransaction(r.ctx, kgo.TryCommit))
	r.begin(one, "no no no")
	r.begin(other, "c")
	r.must(one.EndTransaction(r.ctx, kgo.TryAbort))
	r.must(other.EndTransaction(r.ctx, kgo.TryCommit))
	r.begin(one, "d")
	r.must(one.EndTransaction(r.ctx, kgo.TryCommit))
	r.begin(one, "no")
	r.must(one.EndTransaction(r.ctx, kgo.TryAbort))

	r.start()
	status := r.await("the last marker", func(s Status) bool { return s.LagKnown && s.Partitions[0].Offset == 13 })
	r.expect("a b c d")
	// A new cluster takes a while to accept a group's offsets.
	status.Notices = slices.DeleteFunc(status.Notices, func(notice string) bool { return strings.HasPrefix(notice, "lag tools") })
	if status.Lag != 0 || status.Error != "" || status.Lost != 0 || len(status.Notices) != 0 {
		r.Fatalf("transactions raised an alarm: %+v", status)
	}
}

func openTransactionStory(r *rig) {
	r.create(1)
	r.send(0, "a")
	producer := r.producer(kgo.TransactionalID(r.topic))
	r.begin(producer, "b")
	r.send(0, "c")
	r.start()
	r.expect("a")
	r.awaitHealthy()
	r.must(producer.EndTransaction(r.ctx, kgo.TryCommit))
	r.must(r.Wait(r.ctx, Offset{r.topic, 0, 2}))
	r.expect("a b c")
}

func tombstoneStory(r *rig) {
	r.create(1)
	r.must(r.producer().ProduceSync(r.ctx,
		&kgo.Record{Value: []byte("a")}, &kgo.Record{Key: []byte("k")}, &kgo.Record{Value: []byte{}}, &kgo.Record{Value: []byte("b")},
	).FirstErr())
	r.start()
	r.expect("a (tombstone)  b")
}

func (r *rig) awaitNotice(parts ...string) Status {
	r.Helper()
	return r.await(fmt.Sprintf("a notice with %q", parts), func(s Status) bool {
		return slices.ContainsFunc(s.Notices, func(notice string) bool { return containsAll(notice, parts...) })
	})
}

func lateTopicStory(r *rig) {
	r.start()
	r.awaitNotice(r.topic, "does not exist")
	r.awaitHealthy()
	r.expect()
	r.create(2) // fails if the reader made the broker create it
	r.send(1, "a")
	r.expect("", "a")
	r.must(broker.GrowTopic(r.ctx, r.addrs, r.topic, 3))
	r.send(2, "b")
	r.expect("", "a", "b")
}

func latestStory(r *rig) {
	r.create(2)
	r.send(0, "old old")
	r.send(1, "old")
	r.options.Latest, r.sink.holding = true, true
	r.start()
	r.expect("", "")
	r.stop()

	r.send(0, "a")
	r.send(1, "b")
	r.must(broker.GrowTopic(r.ctx, r.addrs, r.topic, 3))
	r.send(2, "c")
	r.sink.holding = false
	r.start()
	r.expect("a", "b", "c")
	if status := r.awaitHealthy(); status.Lost != 0 || status.Partitions[0].Start != 2 {
		r.Fatalf("%+v", status)
	}
}

func latestLateTopicStory(r *rig) {
	r.options.Latest = true
	r.start()
	r.expect()
	r.stop()
	r.create(2)
	r.send(0, "a")
	r.send(1, "b")
	r.start()
	r.expect("a", "b")
}

func recreatedStory(r *rig) {
	recreate := func(partitions int, words string) {
		r.must(broker.DeleteTopic(r.ctx, r.addrs, r.topic))
		r.create(partitions)
		r.send(0, words)
	}
	r.create(2)
	r.send(0, numbers(0, 5))
	r.send(1, "x")
	r.start()
	r.expect(numbers(0, 5), "x")
	recreate(1, numbers(5, 12))
	r.expect(numbers(0, 12), "x")
	r.awaitHealthy()

	r.stop()
	recreate(2, numbers(12, 14))
	r.send(1, "y z")
	r.start()
	r.expect(numbers(0, 14), "x y z")
	r.awaitNotice("deleted while it was not being read")
	if status := r.awaitNotice("deleted and made again"); status.Recreated != 2 || status.Lost != 0 {
		r.Fatalf("%+v", status)
	}
}

func lostOffsetsStory(r *rig) {
	r.create(1)
	r.send(0, "gone gone")
	r.must(broker.DeleteRecords(r.ctx, r.addrs, r.topic, 0, 2)) // before the stream began, so no loss
	r.send(0, "a b c")
	r.start()
	r.expect("a b c")
	r.stop()
	r.send(0, "lost lost lost d")
	r.must(broker.DeleteRecords(r.ctx, r.addrs, r.topic, 0, 8))
	for range 2 {
		r.start()
		r.expect("a b c d")
		r.awaitNotice("offsets 5 to 7 were lost", "after", "before")
		status := r.awaitHealthy()
		if gaps := status.Partitions[0].Gaps[1:]; status.Lost != 3 || len(gaps) != 1 || gaps[0].After == 0 || gaps[0].Before < gaps[0].After {
			r.Fatalf("%+v", status)
		}
		r.stop()
	}
}

// forge changes the stored position of partition 0, while no reader runs.
func (r *rig) forge(change func(*Position)) {
	name := r.topic + "/0"
	stored := r.sink.positions[name]
	position, err := ParsePosition(name, stored.Data)
	r.must(err)
	change(&position)
	stored.Data = position.appendTo(nil)
	r.sink.positions[name] = stored
}

func truncatedStory(r *rig) {
	r.create(2)
	r.send(0, "a b c")
	r.send(1, "x")
	r.start()
	r.expect("a b c", "x")
	if _, err := r.Reposition(r.ctx, Move{To: "start"}); !errors.Is(err, ErrNotStopped) {
		r.Fatalf("repositioning a healthy stream: %v", err)
	}
	r.stop()
	r.forge(func(p *Position) { p.Offset = 5 })
	r.start()
	r.awaitError("has stopped", "up to offset 5", "truncated it to 3", "counterd reposition ads --to 3", "--to end", "--to start")
	if err := r.Wait(r.ctx); !errors.Is(err, ErrStopped) {
		r.Fatalf("waiting for a stopped stream: %v", err)
	}

	// The log grows past the position, which must not hide the truncation.
	r.stop()
	r.send(0, "d e f")
	r.send(1, "y")
	r.start()
	r.await("the lag of the sound partition", func(s Status) bool { return s.Stopped && s.Partitions[1].Lag == 1 })
	for _, move := range []Move{{To: "7"}, {To: "-1"}, {To: "middle"}, {To: "end", Topic: "other"}, {To: "end", Partition: new(int32(2))}} {
		if _, err := r.Reposition(r.ctx, move); !errors.Is(err, ErrInvalid) || !r.Status().Stopped {
			r.Fatalf("%+v: %v", move, err)
		}
	}
	moved, err := r.Reposition(r.ctx, Move{To: "3"})
	if r.must(err); !slices.Equal(moved, []Moved{{r.topic, 0, 5, 3}}) {
		r.Fatalf("moved %+v", moved)
	}
	r.expect("a b c d e f", "x y")
	r.awaitHealthy()
}

func lagToolStory(r *rig) {
	r.create(1)
	r.send(0, "a b c")
	r.start()
	r.expect("a b c")
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.Topics = r.options.Group, []kmsg.OffsetFetchRequestTopic{{Topic: r.topic, Partitions: []int32{0}}}
	tool := r.producer()
	r.must(broker.Await(r.ctx, func() error {
		response, err := request.RequestWith(r.ctx, tool)
		if err == nil && (len(response.Topics) == 0 || response.Topics[0].Partitions[0].Offset != 3) {
			err = fmt.Errorf("the group has %+v", response.Topics)
		}
		return err
	}))
	r.stop()

	r.sink = newSink(r.T) // an empty store owes nothing to the group
	r.start()
	r.expect("a b c")
}

func (r *rig) replay(until Position, from int64) (words string, began int64, err error) {
	var values []string
	began, err = r.client.Replay(r.ctx, until, from, func(records []event.Record) error {
		for _, record := range records {
			values = append(values, string(record.Value))
		}
		return nil
	})
	return strings.Join(values, " "), began, err
}

func replayStory(r *rig) {
	r.create(1)
	r.send(0, "old")
	r.options.Latest = true
	r.start()
	r.expect("")
	producer := r.producer(kgo.TransactionalID(r.topic))
	r.begin(producer, "no")
	r.must(producer.EndTransaction(r.ctx, kgo.TryAbort))
	r.await("the marker", func(s Status) bool { return s.Partitions[0].Offset == 3 })
	r.send(0, "a b")
	r.expect("a b")

	r.sink.with(func() { r.sink.gate = make(chan struct{}) })
	r.send(0, "skipped skipped c")
	r.stop()
	r.sink.gate = nil
	var err error
	client, _ := NewClient(r.config)
	defer client.Close()
	r.Reader, err = client.NewReader(r.sink, r.options)
	r.must(err)
	_, err = r.Reposition(r.ctx, Move{To: "7", Partition: new(int32(0))})
	r.must(err)
	r.start()
	r.expect("a b c")
	until := r.awaitNotice("offsets 5 to 6 were skipped").Partitions[0].Position
	r.send(0, "later")

	check := func(from int64, want string, wantBegan int64) {
		r.Helper()
		if words, began, err := r.replay(until, from); words != want || began != wantBegan || err != nil {
			r.Fatalf("from %d: replayed %q from %d, %v", from, words, began, err)
		}
	}
	check(0, "a b c", 1)
	check(4, "b c", 4)
	refusal := errors.New("enough")
	if _, err := r.client.Replay(r.ctx, until, 0, func([]event.Record) error { return refusal }); !errors.Is(err, refusal) {
		r.Fatalf("a refusal gave %v", err)
	}
	r.must(broker.DeleteRecords(r.ctx, r.addrs, r.topic, 0, 4))
	check(0, "b c", 4)
	r.must(broker.DeleteTopic(r.ctx, r.addrs, r.topic))
	r.create(1)
	if _, _, err := r.replay(until, 0); !errors.Is(err, ErrGone) {
		r.Fatalf("replaying a recreated topic: %v", err)
	}
}

// backlogStory needs many fetches, in which a real broker cuts batches short.
func backlogStory(r *rig) {
	const partitions, each = 8, 600
	r.create(partitions)
	r.config.Memory = 8 << 20
	producer := r.producer(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(200<<10))
	padding := strings.Repeat("x", 1000)
	words := strings.ReplaceAll(numbers(0, each), " ", padding+" ")
	for i := range int32(partitions) {
		r.must(producer.ProduceSync(r.ctx, records(i, words)...).FirstErr())
	}
	r.sink.gate = make(chan struct{})
	r.start()
	ctx, cancel := context.WithTimeout(r.ctx, 2*testTick)
	defer cancel()
	if err := r.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
		r.Fatalf("waiting on a blocked sink: %v", err)
	}
	close(r.sink.gate)
	r.expect(slices.Repeat([]string{words}, partitions)...)
}
