package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"counterd/base/clock"
	"counterd/base/cores"
	"counterd/counters/event"
	"counterd/ingest"
	"counterd/ingest/kafka/wire"
)

// ReaderOptions say what a reader reads.
type ReaderOptions struct {
	Stream string
	Topics []string
	// Latest skips what a topic holds when the stream first sees it. A topic
	// created later, or a partition added later, is still read from its start.
	Latest bool
	// Group is the consumer group that shows the offsets to lag tools:
	// "counterd." and the stream's name, if empty.
	Group string
	// Clock reads the store's clock, which dates gaps. If it is nil, the machine's does.
	Clock func() clock.Reading
}

// Reader reads one stream.
//
// Run follows the cluster's layout, and keeps a fetcher running for each broker
// that leads some of the partitions.
type Reader struct {
	client  *Client
	options ReaderOptions
	sink    ingest.Sink
	log     *slog.Logger

	cores   *semaphore.Weighted // bounds the partitions being decoded and counted
	refresh chan struct{}       // asks for a metadata refresh now
	fatal   chan error          // carries the sink's failure to Run

	// control is held to start or stop fetchers, and to move a position while no fetcher has it.
	control  *semaphore.Weighted
	fetchers map[string]*fetcher

	// stopped is set while a log is truncated, the cluster is another one, or the seeds are of two.
	stopped atomic.Bool

	fetches, fetchedBytes atomic.Uint64

	mu         sync.Mutex
	partitions map[wire.Partition]*partition
	clusterState
}

// clusterState is the result of the latest metadata requests.
type clusterState struct {
	layout      wire.Layout // has no Topics until a broker has answered
	lastErr     error
	failures    int
	publishErr  error // why the offsets could not be published
	unreachable bool  // the last metadata request reached no broker
	seeds       seedCheck

	throttled      time.Duration // the sum of the delays that quotas have imposed on fetches
	throttledUntil time.Time     // when the last of them ends
}

// NewReader returns a reader that resumes from the sink's positions. It does not connect.
func (c *Client) NewReader(sink ingest.Sink, options ReaderOptions) (*Reader, error) {
	options.Topics = slices.Compact(slices.Sorted(slices.Values(options.Topics)))
	options.Group = cmp.Or(options.Group, "counterd."+options.Stream)
	r := &Reader{
		client: c, options: options, sink: sink, log: c.log.With("stream", options.Stream),
		cores:      semaphore.NewWeighted(int64(cores.Count)),
		refresh:    make(chan struct{}, 1),
		fatal:      make(chan error, 1),
		control:    semaphore.NewWeighted(1),
		fetchers:   map[string]*fetcher{},
		partitions: map[wire.Partition]*partition{},
	}
	stored, _ := sink.Positions(event.SourceKafka)
	positions, err := Positions(stored)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", options.Stream, err)
	}
	for _, position := range positions {
		if slices.Contains(options.Topics, position.Topic) {
			r.partition(position.id()).position = position
		}
	}
	r.updateStopped()
	return r, nil
}

// Run reads until ctx ends, and then returns nil with no call to the sink under
// way. It returns early only if the sink fails: whatever goes wrong in Kafka is
// retried, and shown by [Reader.Status]. Call it once.
func (r *Reader) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() { r.follow(ctx) })
	tasks.Go(func() { r.watch(ctx) })
	tasks.Go(func() { r.watchSeeds(ctx) })
	tasks.Go(func() { r.publish(ctx) })
	var err error
	select {
	case <-ctx.Done():
	case err = <-r.fatal:
	}
	cancel()
	tasks.Wait()

	_ = r.control.Acquire(context.Background(), 1) // fails only with its context
	defer r.control.Release(1)
	r.stopFetchers(nil)
	return err
}

// backlogRecords is the lag above which a partition counts as behind. Live traffic brings
// fewer between two fetches.
const backlogRecords = 2000

// store hands the sink records with the position after them.
func (r *Reader) store(ctx context.Context, p *partition, position Position, records []event.Record) error {
	p.encoded = position.appendTo(p.encoded[:0])
	err := r.sink.Add(ctx, ingest.Chunk{Source: event.SourceKafka, Reader: p.name, Records: records, Position: p.encoded,
		Behind: len(records) > 0 && p.state().end-position.Offset > backlogRecords})
	if errors.Is(err, ingest.ErrTooManyIncrements) {
		return err
	} else if err != nil {
		return r.sinkFailed(ctx, err)
	}
	p.update(func(s *partitionState) { s.position = position })
	return nil
}

func (r *Reader) flush(ctx context.Context) error {
	if err := r.sink.Flush(ctx); err != nil {
		return r.sinkFailed(ctx, err)
	}
	return nil
}

// sinkFailed ends Run, unless the call was only cancelled.
func (r *Reader) sinkFailed(ctx context.Context, err error) error {
	err = fmt.Errorf("count stream %s: %w", r.options.Stream, err)
	if ctx.Err() == nil {
		select {
		case r.fatal <- err:
		default:
		}
	}
	return err
}

func (r *Reader) askRefresh() {
	select {
	case r.refresh <- struct{}{}:
	default:
	}
}

// partition returns a partition's state. A new one stands at the beginning of its log.
func (r *Reader) partition(id wire.Partition) *partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.partitions[id]
	if p == nil {
		p = &partition{id: id, name: id.String()}
		p.position = Position{Topic: id.Topic, Partition: id.Index, Epoch: -1}
		r.partitions[id] = p
	}
	return p
}

// known returns the partitions in order, and the state of the cluster.
func (r *Reader) known() ([]*partition, clusterState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.partitions), func(a, b *partition) int { return a.id.Compare(b.id) }), r.clusterState
}

// ErrStopped reports a stream that reads nothing until an operator acts, as with [Reader.Reposition].
var ErrStopped = errors.New("has stopped")

// updateStopped decides whether the stream must stop.
func (r *Reader) updateStopped() {
	r.mu.Lock()
	defer r.mu.Unlock()
	stopped := r.seeds.conflict != nil
	for _, p := range r.partitions {
		position := p.state().position
		stopped = stopped || position.truncated || position.blockedIn(r.layout.Cluster)
	}
	r.stopped.Store(stopped)
}

// blockedIn reports whether the position holds offsets of another cluster, which stops the stream in this one.
func (p *Position) blockedIn(cluster string) bool { return p.inOtherCluster(cluster) && !p.placeholder }
