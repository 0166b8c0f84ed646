// Package memory shares one budget of bytes among all the work of a server.
//
// Work reserves memory before it allocates it, by the size that it will have in
// memory. A call holds a [Reservation]: it waits its turn, or is refused.
// Background work draws on a [Share]: it is never refused, but slows down.
package memory

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Small is the size up to which a reservation does not queue behind larger
// ones, and may use the part of the budget that they must leave free.
const Small = 256 << 10

// Patience is how long the queue may stand still before those in it are refused.
const Patience = 5 * time.Second

// Budget is the memory that all work shares. It may be used by many goroutines.
type Budget struct {
	// size is what small reservations can reach together, and large what all others can.
	size, large int64
	used        atomic.Int64

	// queued is len(queue), so that the usual case needs no lock.
	queued atomic.Int32
	mu     sync.Mutex
	queue  []*waiter
	moved  time.Time // when the queue last granted anything
}

type waiter struct {
	held, more int64
	granted    chan struct{}
}

// NewBudget returns a budget of so many bytes.
func NewBudget(size int64) *Budget {
	return &Budget{size: size, large: size - min(max(size/16, 3<<20), size/4)}
}

// Size returns the bytes that there are to share.
func (b *Budget) Size() int64 { return b.size }

// Used returns the bytes that are reserved.
func (b *Budget) Used() int64 { return b.used.Load() }

// Largest returns the most that one reservation can hold.
func (b *Budget) Largest() int64 { return b.large }

// Contended reports whether a call is waiting for memory.
func (b *Budget) Contended() bool { return b.queued.Load() > 0 }

func (b *Budget) take(n, limit int64) bool {
	for {
		used := b.used.Load()
		if used+n > limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// tryGrow adds to a reservation if it is its turn and there is room.
func (b *Budget) tryGrow(held, more int64, queueAhead bool) bool {
	if held+more <= Small {
		return b.take(more, b.size)
	}
	return !queueAhead && b.take(more, b.large)
}

func (b *Budget) give(n int64) {
	if b.used.Add(-n); b.Contended() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.grant()
	}
}

// grant serves the queue in order, as far as there is room. The caller holds mu.
func (b *Budget) grant() {
	blocked := false
	b.queue = slices.DeleteFunc(b.queue, func(w *waiter) bool {
		if !b.tryGrow(w.held, w.more, blocked) {
			blocked = true
			return false
		}
		if !blocked {
			b.moved = time.Now()
		}
		close(w.granted)
		return true
	})
	b.queued.Store(int32(len(b.queue)))
}

// wait adds to a reservation once it is its turn.
func (b *Budget) wait(ctx context.Context, held, more int64) error {
	w := &waiter{held, more, make(chan struct{})}
	if !b.enqueue(w) {
		return b.refusal(held + more)
	}
	for timer := time.NewTimer(Patience); ; {
		select {
		case <-w.granted:
			return nil
		case <-ctx.Done():
		case <-timer.C:
		}
		b.mu.Lock()
		at, left := slices.Index(b.queue, w), Patience-time.Since(b.moved)
		leaving := at >= 0 && (left <= 0 || ctx.Err() != nil)
		if leaving {
			b.queue = slices.Delete(b.queue, at, at+1)
			b.grant()
		}
		b.mu.Unlock()
		switch {
		case !leaving:
			timer.Reset(left)
		case ctx.Err() != nil:
			return ctx.Err()
		default:
			return b.refusal(held + more)
		}
	}
}

// enqueue refuses a waiter that could deadlock the queue: each must fit beside
// what the others hold, since they give nothing back while they wait.
func (b *Budget) enqueue(w *waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	held, most := w.held, w.more
	for _, other := range b.queue {
		held, most = held+other.held, max(most, other.more)
	}
	if held+most > b.large {
		return false
	}
	b.queue = append(b.queue, w)
	b.queued.Store(int32(len(b.queue))) // before the last look, so that no release is missed
	b.grant()
	return true
}
