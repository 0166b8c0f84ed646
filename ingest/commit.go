package ingest

import (
	"context"
	"errors"
	"slices"
	"time"

	"counterd/base/fault"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rules"
	"counterd/engine"
)

// A batch is committed when it is full, or has waited:
const (
	// livePause since the last commit, or twice as long as that took up to
	// longestLivePause, while every reader is caught up;
	livePause        = 4 * time.Millisecond
	longestLivePause = 15 * time.Millisecond
	// backlogWait since its first chunk, while a reader is behind.
	backlogWait = time.Second

	retryPause = 200 * time.Millisecond
	// tendPause is how often an idle stream looks for expired buckets.
	tendPause = 500 * time.Millisecond
)

func (s *Stream) start() {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	go s.run(ctx)
}

// run commits batches until the stream is closed or fails.
//
// A commit that fails is tried again, never dropped: its ids have been claimed
// and its sources have moved on. Meanwhile the open batch fills and then holds
// the sources back.
func (s *Stream) run(ctx context.Context) {
	defer close(s.stopped)
	timer := time.NewTimer(0)
	var rested time.Time
	for ctx.Err() == nil && s.failed.Load() == nil {
		wait, wake := s.untilDue(rested), s.wake
		if wait <= 0 {
			start := time.Now()
			s.committing.Lock()
			err := s.commitOpen()
			s.noteStall(err) // under the lock, so that it cannot hide the stall of a later pause
			s.committing.Unlock()
			rested = time.Now().Add(min(max(livePause, 2*time.Since(start)), longestLivePause))
			if err == nil {
				continue
			}
			wait, wake = retryPause, nil
		}
		timer.Reset(min(wait, tendPause))
		select {
		case <-ctx.Done():
		case <-wake:
			if s.service.memory.Short() {
				s.rest()
			}
		case <-timer.C:
			if wait >= tendPause {
				s.tendIdle()
			}
			if s.idle() {
				s.rest()
			}
		}
	}

	s.committing.Lock()
	defer s.committing.Unlock()
	s.filling.Lock()
	defer s.filling.Unlock()
	if s.failed.Load() == nil {
		s.noteStall(s.drain())
	}
	s.fail(ErrClosed)
	for _, b := range []*batch{s.sealed, s.open} {
		if b != nil {
			s.end(b, *s.failed.Load())
		}
	}
	if s.writer != nil {
		s.writer.Close()
	}
}

// untilDue returns how long the open batch may wait.
func (s *Stream) untilDue(rested time.Time) time.Duration {
	s.filling.RLock()
	defer s.filling.RUnlock()
	b := s.open
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case s.stalled.Load() != nil, b.size >= s.service.memory.BatchLimit(), b.size > 0 && s.service.memory.Short(), b.awaited && len(b.behind) == 0:
		return 0
	case b.opened.IsZero():
		return tendPause
	case len(b.behind) > 0 && !b.awaited:
		return backlogWait - time.Since(b.opened)
	}
	return time.Until(rested)
}

// idle reports whether the open batch is empty.
func (s *Stream) idle() bool {
	s.filling.RLock()
	defer s.filling.RUnlock()
	s.open.mu.Lock()
	defer s.open.mu.Unlock()
	return s.open.opened.IsZero()
}

func (s *Stream) tendIdle() {
	s.committing.Lock()
	defer s.committing.Unlock()
	// A batch that a pause left sealed is tried again only while its stall stands.
	if s.writer != nil && s.sealed == nil && s.failed.Load() == nil {
		s.noteStall(s.writer.Tend(s.horizon()))
	}
}

// rest frees the memory that the stream keeps for its next batch.
func (s *Stream) rest() {
	s.committing.Lock()
	defer s.committing.Unlock()
	if s.writer != nil {
		s.writer.Rest()
	}
}

func (s *Stream) noteStall(err error) {
	if err == nil {
		s.stalled.Store(nil)
	} else if s.stalled.Swap(&err) == nil && fault.KindOf(err) != fault.Unavailable {
		s.log.Error("cannot commit; trying again", "error", err)
	}
}

// commitOpen commits a batch that is still waiting to be, or else the open one.
func (s *Stream) commitOpen() error {
	if s.sealed == nil {
		s.filling.Lock()
		s.seal()
		s.filling.Unlock()
	}
	return s.commitSealed()
}

// drain commits everything. The caller holds committing and filling.
func (s *Stream) drain() error {
	if err := s.failed.Load(); err != nil {
		return *err // sealing would open a batch that nobody ends
	}
	if s.sealed != nil {
		if err := s.commitSealed(); err != nil {
			return err
		}
	}
	s.seal()
	return s.commitSealed()
}

func (s *Stream) seal() {
	s.sealed, s.open = s.open, newBatch()
	if s.writer != nil {
		s.writer.Seal()
	}
	close(s.sealed.next)
}

// pause commits all that has been accepted, and accepts no more until resume.
func (s *Stream) pause() (resume func(), err error) {
	s.committing.Lock()
	s.filling.Lock()
	resume = func() {
		s.filling.Unlock()
		s.committing.Unlock()
	}
	if err := s.drain(); err != nil {
		s.noteStall(err)
		resume()
		return nil, err
	}
	return resume, nil
}

func (s *Stream) close() error {
	s.stop()
	<-s.stopped
	if err := s.stalled.Load(); err != nil && !errors.Is(*err, ErrClosed) {
		return *err
	}
	return nil
}

func (s *Stream) commitSealed() error {
	if err := s.failed.Load(); err != nil {
		return *err
	}
	b := s.sealed
	if s.writer != nil {
		if err := s.writer.Tend(s.horizon()); err != nil {
			return err
		}
	}
	if !b.opened.IsZero() {
		if err := s.commit(b); errors.Is(err, engine.ErrUnexpected) {
			s.fail(err)
			return err
		} else if err != nil {
			return err
		}
	}
	if s.writer != nil {
		s.writer.Committed(b.idle)
	}
	s.sealed = nil
	s.end(b, nil)
	return nil
}

func (s *Stream) commit(b *batch) error {
	start, before := time.Now(), s.stored.Load()
	var after *ledger
	var tallied *incrementOutcomes
	err := screenIncrements(b.records, func(writes []engine.Write, results []engine.Result) (_ []engine.Result, err error) {
		commit := &engine.Batch{Owner: owned.Owner(s.name), Expect: before.expect(), Writes: writes, Screen: len(writes) > 0}
		tallied = tallyIncrements(b.records, results)
		for _, request := range b.requests {
			request.write.Answer = encode(answerOf(request.outcome, tallied.byChunk[request.outcome]))
			commit.Writes = append(commit.Writes, request.write)
		}
		var outcome event.Outcome
		outcome.Add(&b.outcome)
		outcome.Add(&tallied.all)
		if after, commit.State = before.after(b, &outcome); s.writer != nil {
			if commit.Runs, commit.Spill, err = s.writer.Runs(b.idle); err != nil {
				return nil, err
			}
		}
		return s.service.e.Commit(commit)
	})
	if err != nil {
		return err
	}
	for chunk, outcome := range tallied.byChunk {
		chunk.Add(outcome)
	}
	// The log and the metrics come first, so that whoever sees the new status finds them too.
	s.warnOfFields(after.Fields)
	if events := after.Received - before.Received; events > 0 && s.service.opts.OnBatch != nil {
		s.service.opts.OnBatch(s.name, events, time.Since(start))
	}
	s.stored.Store(after)
	close(before.replaced)
	return nil
}

func (s *Stream) warnOfFields(watch rules.FieldWatch) {
	lacking := watch.Lacking()
	for _, name := range lacking {
		if !slices.Contains(s.warned, name) {
			s.log.Warn(watch.Warning(name))
		}
	}
	s.warned = lacking
}
