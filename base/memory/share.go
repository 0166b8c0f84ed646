package memory

import (
	"context"
	"sync"
	"time"
)

// Share is what one kind of background work holds of a budget. Its floor is
// always there for it, so it never stops. Above that it competes with all other
// work, and gives way to calls that are waiting. It may be used by many goroutines.
type Share struct {
	budget *Budget
	floor  int64

	mu   sync.Mutex
	used int64
}

// Share sets a floor aside for good. Unless that is zero, it must come before any other use of the budget.
func (b *Budget) Share(floor int64) *Share {
	if floor > 0 {
		b.size, b.large = b.size-floor, b.large-floor
	}
	return &Share{budget: b, floor: floor}
}

// Budget returns the budget that s draws on.
func (s *Share) Budget() *Budget { return s.budget }

// Floor returns the bytes that s can always have.
func (s *Share) Floor() int64 { return s.floor }

// Used returns the bytes that s holds.
func (s *Share) Used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// TryStart takes n bytes for new work, unless there is no room or a call is waiting for it.
func (s *Share) TryStart(n int64) bool { return s.take(n, s.budget.Contended()) }

// TryExtend takes n bytes for work that is under way. That goes before waiting
// calls, since it gives back more once it ends.
func (s *Share) TryExtend(n int64) bool { return s.take(n, false) }

// Start waits until TryStart succeeds.
func (s *Share) Start(ctx context.Context, n int64) error {
	return Poll(ctx, func() bool { return s.TryStart(n) })
}

// Extend waits until TryExtend succeeds.
func (s *Share) Extend(ctx context.Context, n int64) error {
	return Poll(ctx, func() bool { return s.TryExtend(n) })
}

// Poll waits until a try at taking memory succeeds. Background work stays out of the queue of calls.
func Poll(ctx context.Context, try func() bool) error {
	for !try() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

func (s *Share) take(n int64, givingWay bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if more := s.aboveFloor(s.used+n) - s.aboveFloor(s.used); more > 0 && (givingWay || !s.budget.take(more, s.budget.large)) {
		return false
	}
	s.used += n
	return true
}

// Add counts n bytes that are in use already, even if the budget lacks them. A negative n gives bytes back.
func (s *Share) Add(n int64) {
	s.mu.Lock()
	freed := s.aboveFloor(s.used) - s.aboveFloor(s.used+n)
	s.used += n
	s.mu.Unlock()
	s.budget.give(freed)
}

func (s *Share) aboveFloor(used int64) int64 { return max(used-s.floor, 0) }
