package ingest

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"counterd/counters"
	"counterd/counters/event"
	"counterd/counters/rules"
)

// Stream is the [Sink] of one stream.
type Stream struct {
	service *Service
	name    string
	log     *slog.Logger

	// committing is held by whoever seals and commits batches. It guards sealed,
	// spare and, together with filling, writer and budget.
	committing sync.Mutex
	sealed     *batch
	spare      []*counters.Part

	// filling is shared by those who add to the open batch, and held alone to seal it.
	filling sync.RWMutex
	open    *batch
	writer  *counters.Writer // nil for a stream of increments
	budget  budget
	workers chan struct{}
	imports requestLocks // by the key of a file
	// follower is set while rollups are being rebuilt.
	follower counters.Follower

	// def changes only while the stream is paused.
	def      atomic.Pointer[rules.Stream]
	caughtUp atomic.Int64
	// stored is what the last commit left.
	stored atomic.Pointer[ledger]
	// failed is why nothing more can be committed; stalled is why the last attempt was not.
	failed, stalled atomic.Pointer[error]
	// warned lists the fields that were lacking after the last commit.
	warned []string

	wake    chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
}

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
	// records are those of a stream of increments.
	records []incrementRecord
	// requests are the Track calls that have an id.
	requests []trackRequest
	// finish is run just before done is closed.
	finish []func()
}

func newBatch(idle []*counters.Part) *batch {
	return &batch{done: make(chan struct{}), next: make(chan struct{}), idle: idle,
		behind: map[readerKey]bool{}, positions: map[readerKey]Position{}}
}

func openStream(service *Service, name string) (*Stream, error) {
	s := &Stream{service: service, name: name, log: service.opts.Logger.With("stream", name), open: newBatch(nil),
		workers: make(chan struct{}, service.opts.Workers),
		wake:    make(chan struct{}, 1), stopped: make(chan struct{})}
	stored, err := loadLedger(service.e, name)
	s.stored.Store(stored)
	return s, err
}

// configure switches a paused or new stream to a definition.
func (s *Stream) configure(def *rules.Stream, b budget) (err error) {
	if s.writer != nil {
		s.writer.Close()
	}
	s.def.Store(def)
	s.budget, s.writer, s.spare, s.open.idle = b, nil, nil, nil
	if def.Def.Format == rules.FormatEvents {
		if s.writer, err = counters.NewWriter(s.service.e, def, s.stored.Load().Received, b.ids); err != nil {
			s.fail(err)
			return err
		}
		// So that nothing expired is served at start-up. A failure is retried with the next batch.
		_ = s.writer.Tend(s.horizon())
	}
	return nil
}

// Name returns the stream's name.
func (s *Stream) Name() string { return s.name }

// Definition returns the rules that the stream counts by.
func (s *Stream) Definition() *rules.Stream { return s.def.Load() }

// Add implements [Sink].
func (s *Stream) Add(ctx context.Context, chunk Chunk) error {
	_, err := s.add(ctx, chunk, new(event.Outcome), nil)
	return err
}

// AddAndReport is Add, and calls report with what became of the chunk once it
// is durable. Reports come one at a time, in the order of their chunks, and
// before a later Flush returns. They must be quick.
func (s *Stream) AddAndReport(ctx context.Context, chunk Chunk, report func(*event.Outcome)) error {
	outcome := new(event.Outcome)
	_, err := s.add(ctx, chunk, outcome, func(b *batch) {
		b.finish = append(b.finish, func() {
			if b.err == nil {
				report(outcome)
			}
		})
	})
	return err
}

// add puts a chunk in the open batch, and calls also while it holds that batch.
func (s *Stream) add(ctx context.Context, chunk Chunk, outcome *event.Outcome, also func(*batch)) (*batch, error) {
	select {
	case s.workers <- struct{}{}:
		defer func() { <-s.workers }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	b, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer s.filling.RUnlock()

	from := event.Origin{Source: chunk.Source, Reader: chunk.Reader}
	if chunk.Source == event.SourceKafka && len(chunk.Records) > 0 {
		s.bearWitness(chunk)
	}
	var grew int64
	var parsed []incrementRecord
	if s.writer == nil {
		parsed, grew = s.readIncrements(from, chunk.Records, outcome)
	} else if len(chunk.Records) > 0 {
		if grew, err = s.sum(b, from, chunk.Records, outcome); err != nil {
			s.fail(err) // the batch holds part of the chunk
			return nil, err
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.opened.IsZero() {
		b.opened = time.Now()
	}
	b.size += grew
	b.records = append(b.records, parsed...)
	b.outcome.Add(outcome)
	if chunk.Reader != "" {
		key := readerKey{chunk.Source, chunk.Reader}
		b.positions[key] = Position{bytes.Clone(chunk.Position), max(b.positions[key].EventTime, outcome.EventTime)}
		if chunk.Behind {
			b.behind[key] = true
		} else {
			delete(b.behind, key)
		}
	}
	if also != nil {
		also(b)
	}
	s.nudge()
	return b, nil
}

// enter waits until the open batch has room, and returns it with filling shared.
func (s *Stream) enter(ctx context.Context) (*batch, error) {
	for {
		s.filling.RLock()
		b := s.open
		if err := s.failed.Load(); err != nil {
			s.filling.RUnlock()
			return nil, *err
		}
		b.mu.Lock()
		full := b.size >= s.budget.batch
		b.mu.Unlock()
		if !full && ctx.Err() == nil { // a source that was stopped during a pause adds nothing more
			return b, nil
		}
		s.filling.RUnlock()
		select {
		case <-b.next:
		case <-s.stopped:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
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

func (s *Stream) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Flush implements [Sink].
func (s *Stream) Flush(ctx context.Context) error {
	s.filling.RLock()
	b := s.open
	b.mu.Lock()
	b.awaited = true
	b.mu.Unlock()
	s.filling.RUnlock()
	s.nudge()
	return b.wait(ctx)
}

func (b *batch) wait(ctx context.Context) error {
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Positions implements [Sink].
func (s *Stream) Positions(source string) (map[string]Position, <-chan struct{}) {
	stored := s.stored.Load()
	if source == event.SourceFile {
		positions, err := s.filePositions("")
		if err != nil {
			s.log.Error("cannot read the positions of files", "error", err)
		}
		return positions, stored.replaced
	}
	positions := map[string]Position{}
	for key, position := range stored.positions {
		if key.source == source {
			positions[key.reader] = position
		}
	}
	return positions, stored.replaced
}

// fail stops the stream for good. What it has not committed is read again after a restart.
func (s *Stream) fail(err error) {
	if s.failed.CompareAndSwap(nil, &err) && !errors.Is(err, ErrClosed) {
		s.log.Error("counting has stopped", "error", err)
	}
	s.nudge()
}
