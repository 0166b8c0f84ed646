package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"counterd/base/memory"
	"counterd/counters/event"
)

// add puts a chunk in the open batch, and calls also while it holds that batch.
func (s *Stream) add(ctx context.Context, chunk Chunk, outcome *event.Outcome, also func(*batch)) (*batch, error) {
	select {
	case s.workers <- struct{}{}:
		defer func() { <-s.workers }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for allowance := s.firstAllowance(chunk); ; {
		b, err := s.addWithin(ctx, allowance, chunk, outcome, also)
		if !errors.Is(err, errOverAllowance) {
			return b, err
		}
		if allowance, err = s.nextAllowance(chunk, allowance); err != nil {
			return nil, err
		}
		*outcome = event.Outcome{}
	}
}

// addWithin is add, unless the chunk holds increments that need more than so many bytes.
func (s *Stream) addWithin(ctx context.Context, allowance int64, chunk Chunk, outcome *event.Outcome, also func(*batch)) (*batch, error) {
	if err := s.admit(ctx, chunk, allowance); err != nil {
		return nil, err
	}
	defer s.service.memory.Leave(allowance)
	b, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer s.filling.RUnlock()

	from := event.Origin{Source: chunk.Source, Reader: chunk.Reader}
	if chunk.Source == event.SourceKafka && len(chunk.Records) > 0 {
		s.witnessTimes(chunk)
	}
	var grew int64
	var parsed []incrementRecord
	for records := range chunk.pieces() {
		if s.writer == nil {
			if parsed, grew = s.appendIncrements(parsed, grew, allowance, from, records, outcome); grew > allowance {
				return nil, errOverAllowance
			}
			continue
		}
		more, err := s.sum(b, from, records, outcome)
		if grew += more; err != nil {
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
	if len(parsed) > 0 {
		s.service.memory.Charge(grew)
		b.records, b.recordBytes = append(b.records, parsed...), b.recordBytes+grew
	}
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

// admit waits for memory. A call that needs an allowance holds its request meanwhile, so it does not wait for ever.
func (s *Stream) admit(ctx context.Context, chunk Chunk, allowance int64) error {
	waiting := ctx
	if allowance > 0 && chunk.Source != event.SourceKafka {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, memory.Patience)
		defer cancel()
	}
	if s.service.memory.Admit(waiting, allowance, s.service.hurry) == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), memory.ErrBusy)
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
		full := b.size >= s.service.memory.BatchLimit()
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
