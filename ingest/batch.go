package ingest

import (
	"context"
	"sync"
	"time"

	"counterd/counters"
	"counterd/counters/event"
)

// batch is everything accepted between two commits.
type batch struct {
	// done is closed once the batch is durable, or once err says that it never will be.
	done chan struct{}
	err  error
	// next is closed when the batch is sealed and another can be filled.
	next chan struct{}

	// mu guards the rest while the batch is open.
	mu        sync.Mutex
	opened    time.Time // of the first chunk
	size      int64
	awaited   bool
	behind    map[readerKey]bool
	positions map[readerKey]Position
	outcome   event.Outcome
	// idle holds the parts that nobody is adding to: all of them, once it is sealed.
	idle []*counters.Part
	// records are those of a stream of increments, and recordBytes what they have been charged.
	records     []incrementRecord
	recordBytes int64
	// requests are the Track calls that have an id.
	requests []trackRequest
	// finish is run just before done is closed.
	finish []func()
}

func newBatch() *batch {
	return &batch{done: make(chan struct{}), next: make(chan struct{}),
		behind: map[readerKey]bool{}, positions: map[readerKey]Position{}}
}

func (b *batch) takePart(w *counters.Writer) (part *counters.Part) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last := len(b.idle) - 1; last >= 0 {
		part, b.idle = b.idle[last], b.idle[:last]
		return part
	}
	return w.NewPart()
}

func (b *batch) wait(ctx context.Context) error {
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end says that a batch is durable, or why it never will be.
func (s *Stream) end(b *batch, err error) {
	s.service.memory.Charge(-b.recordBytes)
	b.err, b.idle, b.records = err, nil, nil
	for _, finish := range b.finish {
		finish()
	}
	close(b.done)
}
