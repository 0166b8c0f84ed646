package workload

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Producer sends a workload's events to a topic, which must exist. It is
// idempotent, so a retry never stores an event twice. Event i goes to partition
// i mod Partitions, in lz4 batches. It is not safe for concurrent use.
type Producer struct {
	// Client is for transactions; Close closes it.
	*kgo.Client
	workload *Workload
	topic    string
	arena    []byte
	failure  atomic.Pointer[error]
}

// NewProducer connects lazily. The options override the producer's own.
func (w *Workload) NewProducer(brokers []string, topic string, options ...kgo.Opt) (*Producer, error) {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.MaxBufferedRecords(100_000),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("produce to %s: %w", topic, err)
	}
	return &Producer{Client: client, workload: w, topic: topic}, nil
}

// Send queues the events numbered from first up to, but not including, end.
func (p *Producer) Send(ctx context.Context, first, end int) error {
	return p.SendEach(ctx, first, end, p.workload.AppendJSON)
}

// SendEach is like Send, with events of the caller's own.
func (p *Producer) SendEach(ctx context.Context, first, end int, appendEvent func(b []byte, i int) []byte) error {
	const arenaSize, longestEvent = 1 << 20, 2 << 10
	done := p.done
	for i := first; i < end && p.failure.Load() == nil; i++ {
		if cap(p.arena) < longestEvent {
			p.arena = make([]byte, 0, arenaSize)
		}
		value := appendEvent(p.arena, i)
		p.arena = value[len(value):]
		partition := i % p.workload.Partitions
		p.Produce(ctx, &kgo.Record{Topic: p.topic, Partition: int32(partition), Value: value}, done)
		if p.workload.Unbatched && partition == p.workload.Partitions-1 {
			if err := p.Wait(ctx); err != nil {
				return err
			}
		}
	}
	return p.err()
}

// Wait returns once Kafka holds every queued event.
func (p *Producer) Wait(ctx context.Context) error {
	if err := p.Flush(ctx); err != nil {
		return fmt.Errorf("produce to %s: %w", p.topic, err)
	}
	return p.err()
}

func (p *Producer) done(_ *kgo.Record, err error) {
	if err != nil {
		failure := fmt.Errorf("produce to %s: %w", p.topic, err)
		p.failure.CompareAndSwap(nil, &failure)
	}
}

func (p *Producer) err() error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Produce sends all of the workload's events to a topic, and waits until Kafka holds them.
func (w *Workload) Produce(ctx context.Context, brokers []string, topic string) error {
	p, err := w.NewProducer(brokers, topic)
	if err != nil {
		return err
	}
	defer p.Close()
	if err := p.Send(ctx, 0, w.Events); err != nil {
		return err
	}
	return p.Wait(ctx)
}
