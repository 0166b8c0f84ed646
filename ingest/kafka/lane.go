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

	"counterd/ingest/kafka/wire"
)

const (
	// window is how many responses a lane may have in flight or not yet counted.
	window = 3
	// longPoll is how long a broker may hold a fetch while it has no records.
	longPoll = 500 * time.Millisecond
	// backlogPoll is how long it may hold one for records that are known to exist. It answers as
	// soon as it has them, but Kafka 3.6 and 3.7 cancel a read from tiered storage at this limit (KAFKA-15776).
	backlogPoll = 5 * time.Second
	// livePace spaces the fetches of a lane that has caught up. Without it each
	// tiny batch would cost the broker and us a round trip.
	livePace = 4 * time.Millisecond
	// idlePace is what that spacing grows to if a broker keeps answering early with nothing.
	idlePace = 100 * time.Millisecond
)

// lane reads the partitions that one broker leads.
//
// It keeps one fetch in flight, for all of them, so a quiet partition never
// delays a busy one. The batches' headers say where the next fetch begins, so
// it leaves while workers, one for each partition, decode and count the last.
// If a worker then fails, what was fetched beyond that point no longer begins at
// the partition's position: it is dropped, and the partition resumes.
type lane struct {
	*Reader
	cluster string
	leads   []wire.Lead
	end     func()

	tracks  []*track // in the order of the next fetch
	dials   uint64   // the client's, when the cluster was last confirmed
	room    chan struct{}
	pending sync.WaitGroup // responses not yet counted
}

// track is a partition within a lane.
type track struct {
	*partition
	lead   wire.Lead
	pieces chan piece
	// retry is when to resume, or nil while the partition is being fetched.
	retry atomic.Pointer[time.Time]

	// The lane's own goroutine has the rest.
	next    int64 // the offset to fetch
	stable  int64 // the last stable offset that the leader gave
	refused int64 // the offset that the leader called out of range, or -1
	suspect bool  // it may hold a batch too large to fetch, so fetch it alone
	served  bool  // the last fetch brought it records
}

// piece is a partition's part of a response, which is released with its last piece.
type piece struct {
	part *wire.Part
	done func()
}

func (r *Reader) startLane(ctx context.Context, cluster string, leads []wire.Lead) *lane {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	l := &lane{Reader: r, cluster: cluster, leads: leads, room: make(chan struct{}, window)}
	l.end = func() {
		cancel()
		running.Wait()
	}
	for _, lead := range leads {
		t := &track{partition: r.partition(lead.Partition), lead: lead, pieces: make(chan piece, window), refused: -1}
		t.retry.Store(new(time.Time))
		l.tracks = append(l.tracks, t)
		running.Go(func() { l.work(ctx, t) })
	}
	running.Go(func() {
		l.run(ctx)
		for _, t := range l.tracks {
			close(t.pieces)
		}
	})
	return l
}

func (l *lane) run(ctx context.Context) {
	var pace time.Duration
	for ctx.Err() == nil {
		ready, due, wait := l.sort()
		switch {
		case len(due) > 0:
			l.pending.Wait()
			l.resume(ctx, due)
		case len(ready) == 0 || l.stopped.Load():
			sleep(ctx, wait)
		default:
			began := time.Now()
			switch l.fetch(ctx, ready, wait) {
			case behind:
				pace = 0
			case caughtUp:
				pace = livePace
			case idle:
				pace = min(max(2*pace, livePace), idlePace)
			}
			sleep(ctx, pace-time.Since(began))
		}
	}
}

// sort returns the tracks to fetch, those to resume, and how long the lane may wait for records.
func (l *lane) sort() (ready, due []*track, wait time.Duration) {
	ready, wait = make([]*track, 0, len(l.tracks)), longPoll
	for _, t := range l.tracks {
		if retry := t.retry.Load(); retry == nil {
			ready = append(ready, t)
		} else if left := time.Until(*retry); left <= 0 {
			due = append(due, t)
		} else {
			wait = min(wait, left+time.Millisecond)
		}
	}
	for _, t := range ready {
		if t.suspect {
			ready, wait = []*track{t}, 0
			break
		}
	}
	if !l.stopped.Load() && slices.ContainsFunc(ready, func(t *track) bool { return t.next < t.stable }) {
		wait = backlogPoll
	}
	return ready, due, wait
}

// suspend takes a track out of the fetches, to resume after a delay.
func (l *lane) suspend(ctx context.Context, t *track, err error) {
	if ctx.Err() == nil {
		t.retry.Store(new(time.Now().Add(l.client.backoff(t.fail(err)))))
		l.askRefresh()
	}
}

// outcome is what a fetch says about when to send the next.
type outcome int

const (
	behind outcome = iota
	caughtUp
	idle
)

func (l *lane) fetch(ctx context.Context, tracks []*track, wait time.Duration) outcome {
	select {
	case l.room <- struct{}{}:
	case <-ctx.Done():
		return idle
	}
	wants := make([]wire.Want, len(tracks))
	for i, t := range tracks {
		wants[i] = wire.Want{Lead: t.lead, Offset: t.next}
	}
	fetched, err := l.client.wire.Fetch(ctx, l.leads[0].Addr, wants, wait)
	l.fetches.Add(1)
	if err == nil && fetched.ByName {
		if err = l.confirmCluster(ctx); err != nil {
			fetched.Release()
		}
	}
	if err != nil {
		<-l.room
		l.fetchFailed(ctx, tracks, err)
		return behind // each track has its own delay
	}
	l.fetchedBytes.Add(uint64(fetched.Bytes))
	if fetched.Throttle > 0 {
		l.mu.Lock()
		l.throttled, l.throttledUntil = l.throttled+fetched.Throttle, time.Now().Add(fetched.Throttle)
		l.mu.Unlock()
	}

	var holders atomic.Int32
	holders.Store(1)
	l.pending.Add(1)
	done := func() {
		if holders.Add(-1) == 0 {
			fetched.Release()
			<-l.room
			l.pending.Done()
		}
	}
	defer done()
	result := idle
	for i, t := range tracks {
		part := &fetched.Parts[i]
		if t.suspect {
			t.suspect, result = false, behind
		}
		if l.receive(ctx, t, part); part.Err == nil && part.Next > part.From {
			t.next, t.served, result = part.Next, true, min(result, caughtUp)
			if part.Next < part.Stable {
				result = behind
			}
			holders.Add(1)
			t.pieces <- piece{part, done}
		}
	}
	l.rotate()
	return result
}

// receive notes what a response says about a partition, its records aside.
func (l *lane) receive(ctx context.Context, t *track, part *wire.Part) {
	if err := part.Err; err != nil {
		if errors.Is(err, kerr.OffsetOutOfRange) {
			t.refused, err = part.From, fmt.Errorf("its leader refuses offset %d, and will be asked again: %w", part.From, err)
		}
		l.suspend(ctx, t, err)
		return
	}
	t.update(func(s *partitionState) {
		if part.Stable >= 0 {
			t.stable = part.Stable
			s.observe(t.lead.TopicID, part.Stable)
		}
		if s.trouble != nil && (!s.stuck() || s.position.Offset >= s.end) {
			s.recover()
		}
	})
}

func (l *lane) fetchFailed(ctx context.Context, tracks []*track, err error) {
	if ctx.Err() != nil {
		return
	}
	tooLarge := errors.Is(err, wire.ErrTooLarge)
	for _, t := range tracks {
		switch {
		case !tooLarge:
			l.suspend(ctx, t, err)
		case t.suspect:
			l.suspend(ctx, t, &wire.BatchError{Offset: t.next, Err: err})
		default:
			t.suspect = true
		}
	}
}

// rotate moves the tracks that were served to the back, since the first in a fetch can use it all up.
func (l *lane) rotate() {
	served, waiting := make([]*track, 0, len(l.tracks)), l.tracks[:0]
	for _, t := range l.tracks {
		if t.served {
			served, t.served = append(served, t), false
		} else {
			waiting = append(waiting, t)
		}
	}
	l.tracks = append(waiting, served...)
}

// work decodes and counts one partition's pieces, in order.
func (l *lane) work(ctx context.Context, t *track) {
	decoder := l.client.wire.NewDecoder()
	count := func(chunk wire.Chunk) error {
		state := t.state()
		state.position.advance(chunk)
		if state.trouble != nil {
			t.update((*partitionState).recover)
		}
		return l.store(ctx, t.partition, state.position, chunk.Records)
	}
	for piece := range t.pieces {
		if piece.part.From == t.state().position.Offset && l.cores.Acquire(ctx, 1) == nil {
			err := decoder.Decode(ctx, piece.part, count)
			l.cores.Release(1)
			if err != nil {
				l.suspend(ctx, t, err)
			}
		}
		piece.done()
	}
}
