package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"counterd/ingest"
	"counterd/ingest/kafka/wire"
)

const (
	// window is how many responses a fetcher may have in flight or not yet counted.
	window = 3
	// longPoll is how long a broker may hold a fetch while it has no records.
	longPoll = 500 * time.Millisecond
	// backlogPoll is how long it may hold one for records that are known to exist. It answers as
	// soon as it has them, but Kafka 3.6 and 3.7 cancel a read from tiered storage at this limit (KAFKA-15776).
	backlogPoll = 5 * time.Second
	// liveInterval spaces the fetches of a fetcher that has caught up. Without it each
	// tiny batch would cost the broker and us a round trip.
	liveInterval = 4 * time.Millisecond
	// idleInterval is the most that the spacing grows to while a broker keeps sending empty responses early.
	idleInterval = 100 * time.Millisecond
)

// fetcher reads the partitions that one broker leads.
//
// It keeps one fetch in flight for all of them, so a quiet partition never delays a busy one.
// The batch headers of a response give the next offsets, so the next fetch is sent while
// workers, one for each partition, still decode and count the response. If a worker fails, the
// data already fetched no longer starts at the partition's position. It is dropped, and the
// partition resumes from that position.
type fetcher struct {
	*Reader
	cluster string
	leads   []wire.Lead
	end     func()

	assignments []*assignment  // in the order of the next fetch
	dials       uint64         // the client's count of connections when the cluster id was last checked
	slots       chan struct{}  // holds a token for each response in the window
	pending     sync.WaitGroup // responses not yet counted
}

// assignment is a partition that a fetcher reads.
type assignment struct {
	*partition
	lead  wire.Lead
	queue chan queuedPart
	// retry is when to resume, or nil while the partition is being fetched.
	retry atomic.Pointer[time.Time]

	// Only the fetcher's own goroutine uses the other fields.
	next       int64 // the offset to fetch
	stable     int64 // the last stable offset that the leader gave
	refused    int64 // the offset that the leader called out of range, or -1
	fetchAlone bool  // it may have a batch that is too large, and a fetch of its own will tell
	served     bool  // the last fetch brought it records
}

// queuedPart is one partition's part of a response. The response is released once every part is done.
type queuedPart struct {
	part *wire.Part
	done func()
}

func (r *Reader) startFetcher(ctx context.Context, cluster string, leads []wire.Lead) *fetcher {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	f := &fetcher{Reader: r, cluster: cluster, leads: leads, slots: make(chan struct{}, window)}
	f.end = func() {
		cancel()
		running.Wait()
	}
	for _, lead := range leads {
		a := &assignment{partition: r.partition(lead.Partition), lead: lead, queue: make(chan queuedPart, window), refused: -1}
		a.retry.Store(new(time.Time))
		f.assignments = append(f.assignments, a)
		running.Go(func() { f.work(ctx, a) })
	}
	running.Go(func() {
		f.run(ctx)
		for _, a := range f.assignments {
			close(a.queue)
		}
	})
	return f
}

func (f *fetcher) run(ctx context.Context) {
	var interval time.Duration
	for ctx.Err() == nil {
		ready, due, wait := f.classify()
		switch {
		case len(due) > 0:
			f.pending.Wait()
			f.resume(ctx, due)
		case len(ready) == 0 || f.stopped.Load():
			sleep(ctx, wait)
		default:
			began := time.Now()
			switch f.fetch(ctx, ready, wait) {
			case behind:
				interval = 0
			case caughtUp:
				interval = liveInterval
			case idle:
				interval = min(max(2*interval, liveInterval), idleInterval)
			}
			sleep(ctx, interval-time.Since(began))
		}
	}
}

// classify returns the assignments to fetch, those to resume, and how long the fetcher may wait for records.
func (f *fetcher) classify() (ready, due []*assignment, wait time.Duration) {
	ready, wait = make([]*assignment, 0, len(f.assignments)), longPoll
	for _, a := range f.assignments {
		if retry := a.retry.Load(); retry == nil {
			ready = append(ready, a)
		} else if left := time.Until(*retry); left <= 0 {
			due = append(due, a)
		} else {
			wait = min(wait, left+time.Millisecond)
		}
	}
	for _, a := range ready {
		if a.fetchAlone {
			ready, wait = []*assignment{a}, 0
			break
		}
	}
	if !f.stopped.Load() && slices.ContainsFunc(ready, func(a *assignment) bool { return a.next < a.stable }) {
		wait = backlogPoll
	}
	return ready, due, wait
}

// suspend takes an assignment out of the fetches, to resume after a delay.
func (f *fetcher) suspend(ctx context.Context, a *assignment, err error) {
	if ctx.Err() == nil {
		a.retry.Store(new(time.Now().Add(f.client.backoff(a.fail(err)))))
		f.askRefresh()
	}
}

// outcome is what a fetch says about when to send the next.
type outcome int

const (
	behind outcome = iota
	caughtUp
	idle
)

func (f *fetcher) fetch(ctx context.Context, assignments []*assignment, wait time.Duration) outcome {
	select {
	case f.slots <- struct{}{}:
	case <-ctx.Done():
		return idle
	}
	wants := make([]wire.Want, len(assignments))
	for i, a := range assignments {
		wants[i] = wire.Want{Lead: a.lead, Offset: a.next}
	}
	fetched, err := f.client.wire.Fetch(ctx, f.leads[0].Addr, wants, wait)
	f.fetches.Add(1)
	if err == nil && fetched.ByName {
		if err = f.confirmCluster(ctx); err != nil {
			fetched.Release()
		}
	}
	if err != nil {
		<-f.slots
		f.fetchFailed(ctx, assignments, err)
		return behind // each assignment has its own delay
	}
	f.fetchedBytes.Add(uint64(fetched.Bytes))
	if fetched.Throttle > 0 {
		f.mu.Lock()
		f.throttled, f.throttledUntil = f.throttled+fetched.Throttle, time.Now().Add(fetched.Throttle)
		f.mu.Unlock()
	}

	var holders atomic.Int32
	holders.Store(1)
	f.pending.Add(1)
	done := func() {
		if holders.Add(-1) == 0 {
			fetched.Release()
			<-f.slots
			f.pending.Done()
		}
	}
	defer done()
	result := idle
	for i, a := range assignments {
		part := &fetched.Parts[i]
		if a.fetchAlone {
			a.fetchAlone, result = false, behind
		}
		if f.receive(ctx, a, part); part.Err == nil && part.Next > part.From {
			a.next, a.served, result = part.Next, true, min(result, caughtUp)
			if part.Next < part.Stable {
				result = behind
			}
			holders.Add(1)
			a.queue <- queuedPart{part, done}
		}
	}
	f.rotate()
	return result
}

// receive records a response's error or end offset for a partition. It does not handle the records.
func (f *fetcher) receive(ctx context.Context, a *assignment, part *wire.Part) {
	if err := part.Err; err != nil {
		if errors.Is(err, kerr.OffsetOutOfRange) {
			a.refused, err = part.From, fmt.Errorf("its leader refuses offset %d, and will be asked again: %w", part.From, err)
		}
		f.suspend(ctx, a, err)
		return
	}
	a.update(func(s *partitionState) {
		if part.Stable >= 0 {
			a.stable = part.Stable
			s.observe(a.lead.TopicID, part.Stable)
		}
		if s.lastErr != nil && (!s.stuck() || s.position.Offset >= s.end) {
			s.recover()
		}
	})
}

func (f *fetcher) fetchFailed(ctx context.Context, assignments []*assignment, err error) {
	if ctx.Err() != nil {
		return
	}
	tooLarge := errors.Is(err, wire.ErrTooLarge)
	for _, a := range assignments {
		switch {
		case !tooLarge:
			f.suspend(ctx, a, err)
		case a.fetchAlone:
			f.suspend(ctx, a, &wire.BatchError{Offset: a.next, Err: err})
		default:
			a.fetchAlone = true
		}
	}
}

// rotate moves the partitions that just got records to the back, since the first partition of
// a fetch can fill the whole response.
func (f *fetcher) rotate() {
	served, waiting := make([]*assignment, 0, len(f.assignments)), f.assignments[:0]
	for _, a := range f.assignments {
		if a.served {
			served, a.served = append(served, a), false
		} else {
			waiting = append(waiting, a)
		}
	}
	f.assignments = append(waiting, served...)
}

// count hands the sink a chunk, in halves if it takes no more at once.
func (f *fetcher) count(ctx context.Context, a *assignment, chunk wire.Chunk) error {
	state := a.state()
	state.position.advance(chunk)
	if state.lastErr != nil {
		a.update((*partitionState).recover)
	}
	err := f.store(ctx, a.partition, state.position, chunk.Records)
	if half := len(chunk.Records) / 2; half > 0 && errors.Is(err, ingest.ErrTooManyIncrements) {
		var first wire.Chunk
		first, chunk = chunk.Split(half)
		if err = f.count(ctx, a, first); err == nil {
			err = f.count(ctx, a, chunk)
		}
	}
	return err
}

// work decodes and counts one partition's queued parts, in order.
func (f *fetcher) work(ctx context.Context, a *assignment) {
	decoder := f.client.wire.NewDecoder()
	count := func(chunk wire.Chunk) error { return f.count(ctx, a, chunk) }
	for queued := range a.queue {
		if queued.part.From == a.state().position.Offset && f.cores.Acquire(ctx, 1) == nil {
			err := decoder.Decode(ctx, queued.part, count)
			f.cores.Release(1)
			if err != nil {
				f.suspend(ctx, a, err)
			}
		}
		queued.done()
	}
}
