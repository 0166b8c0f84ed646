package ingest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"counterd/counters"
	"counterd/counters/event"
	"counterd/counters/rules"
)

// Stream is the [Sink] of one stream.
type Stream struct {
	service *Service
	name    string
	log     *slog.Logger

	// committing is held by whoever seals and commits batches. It guards sealed
	// and, together with filling, writer.
	committing sync.Mutex
	sealed     *batch

	// filling is shared by those who add to the open batch, and held alone to seal it.
	filling sync.RWMutex
	open    *batch
	writer  *counters.Writer // nil for a stream of increments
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

func openStream(service *Service, name string) (*Stream, error) {
	s := &Stream{service: service, name: name, log: service.opts.Logger.With("stream", name), open: newBatch(),
		workers: make(chan struct{}, service.opts.Workers),
		wake:    make(chan struct{}, 1), stopped: make(chan struct{})}
	stored, err := loadLedger(service.e, name)
	s.stored.Store(stored)
	return s, err
}

// configure switches a paused or new stream to a definition.
func (s *Stream) configure(def *rules.Stream) (err error) {
	if s.writer != nil {
		s.writer.Close()
	}
	s.def.Store(def)
	s.writer = nil
	if def.Def.Format == rules.FormatEvents {
		if s.writer, err = counters.NewWriter(s.service.e, def, s.stored.Load().Received, s.service.memory); err != nil {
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
