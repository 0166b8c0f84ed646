package kafka

import (
	"errors"
	"sync"
	"time"

	"counterd/ingest/kafka/wire"
)

// partition is what a reader knows of one partition. It outlives leaders.
type partition struct {
	id   wire.Partition
	name string

	// mu guards the state. Only one goroutine at a time moves the position: the
	// partition's worker, its fetcher once the worker is idle, or the holder of
	// Reader.control while no fetcher has the partition.
	mu sync.Mutex
	partitionState

	encoded []byte // a buffer for the goroutine that moves the position
}

type partitionState struct {
	// position is what the sink has accepted, and may be ahead of what is durable.
	position Position

	// end is the last stable offset of the log endID, as a broker gave it at seen.
	end   int64
	endID wire.TopicID
	seen  time.Time
	// absent says that the cluster had no such partition at seen.
	absent bool

	lastErr  error // the last of the failures in a row
	failures int
}

// errAhead reports a stored position that is ahead of the broker's state.
var errAhead = errors.New("its leader is out of date, or was restored from an earlier state")

func (p *partition) state() partitionState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.partitionState
}

func (p *partition) update(change func(*partitionState)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.partitionState)
}

// fail returns the number of failures in a row.
func (p *partition) fail(err error) (failures int) {
	p.update(func(s *partitionState) {
		s.lastErr = err
		s.failures++
		failures = s.failures
	})
	return failures
}

func (s *partitionState) observe(id wire.TopicID, end int64) {
	s.end, s.endID, s.seen, s.absent = end, id, time.Now(), false
}

func (s *partitionState) recover() { s.lastErr, s.failures = nil, 0 }

// stuck reports whether the last error may persist until an operator acts.
func (s *partitionState) stuck() bool {
	_, unreadable := errors.AsType[*wire.BatchError](s.lastErr)
	return unreadable || errors.Is(s.lastErr, errAhead)
}
