package ingest

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"counterd/base/fault"
	"counterd/counters/event"
)

// ErrMoved refuses an import that expects another position than the stored one.
var ErrMoved = errors.New("another import has taken records of the same file meanwhile")

// Import takes the chunks of one file. Files whose readers start with the same
// key may be copies of each other, so a key has one import at a time.
type Import struct {
	stream *Stream
	reader string
	unlock func()
	// outcome is written by reports, and read after the flush that follows them.
	outcome event.Outcome
}

// FilePositions returns the positions of the readers that start with a key, once it has no import in progress.
func (s *Stream) FilePositions(ctx context.Context, key string) (map[string]Position, error) {
	unlock, err := s.imports.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.filePositions(key)
}

func (s *Stream) filePositions(key string) (map[string]Position, error) {
	v, err := s.service.e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	positions := map[string]Position{}
	return positions, v.EachState(statePrefix(s.name)+filePrefix+key, func(rest string, value []byte) error {
		positions[key+rest] = decodePosition(value)
		return nil
	})
}

// StartImport waits for the key's turn, and checks that the reader stands where
// the caller found it. The caller must Finish the import.
func (s *Stream) StartImport(ctx context.Context, key, reader string, expected []byte) (*Import, error) {
	unlock, err := s.imports.lock(ctx, key)
	if err != nil {
		return nil, err
	}
	positions, err := s.filePositions(key)
	stored, known := positions[reader]
	// A new reader may join others only by naming its source. Otherwise the same
	// new content, brought twice at once under two names, would count twice.
	if unnamed := reader[len(key)] == ':'; err == nil && (!bytes.Equal(stored.Data, expected) || !known && unnamed && len(positions) > 0) {
		err = ErrMoved
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return &Import{stream: s, reader: reader, unlock: unlock}, nil
}

// Add is [Sink.Add] for the file's next records.
func (i *Import) Add(ctx context.Context, records []event.Record, position []byte, behind bool) error {
	if len(position) == 0 {
		return fault.Invalid.Errorf("a chunk needs a position")
	}
	if err := i.stream.service.e.Writable(); err != nil {
		return err
	}
	return i.stream.AddAndReport(ctx, Chunk{Source: event.SourceFile, Reader: i.reader, Records: records, Position: position, Behind: behind}, i.outcome.Add)
}

// Finish returns what became of the records once they are durable. Even if ctx
// ends first, the key stays taken until then, so the next import sees them.
func (i *Import) Finish(ctx context.Context) (*event.Outcome, error) {
	flushed := make(chan error, 1)
	go func() {
		defer i.unlock()
		flushed <- i.stream.Flush(context.WithoutCancel(ctx))
	}()
	select {
	case err := <-flushed:
		if err != nil {
			return nil, err
		}
		return answerOf(&i.outcome), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// tryBytes is the most increments that Try looks at. More are taken to be countable.
const tryBytes = 4 << 20

// Try reports whether any of a file's records could be counted and, if not,
// what would become of them. It changes nothing.
func (s *Stream) Try(records []event.Record) (countable bool, outcome *event.Outcome) {
	s.filling.RLock()
	defer s.filling.RUnlock()
	from, outcome := event.Origin{Source: event.SourceFile}, new(event.Outcome)
	if s.writer != nil {
		countable = s.writer.Evaluator(from).Try(records, outcome)
		return countable, answerOf(outcome)
	}
	parsed, size := s.appendIncrements(nil, 0, tryBytes, from, records, outcome)
	countable = size > tryBytes || slices.ContainsFunc(parsed, func(r incrementRecord) bool {
		var err error
		for _, op := range r.write.Ops {
			if _, missing := s.service.e.Table(op.Table); missing != nil {
				err = missing
			}
		}
		if err != nil {
			outcome.Received++
			outcome.Rejected++
			outcome.AddReject(event.Cause{Reason: event.ReasonRefused}, err, from, &r.record, r.record.Value)
		}
		return err == nil
	})
	return countable, answerOf(outcome)
}
