// Package memory shares one budget of bytes among all the work of a server.
//
// Work reserves memory before it allocates it, by the size that it will have in
// memory. A call holds a [Reservation]: it waits its turn, or is refused.
// Background work draws on a [Share]: it is never refused, but slows down.
package memory

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Small is the size up to which a reservation does not queue behind larger
// ones, and may use the part of the budget that they must leave free.
const Small = 256 << 10

// A call waits as long as it moves up in the queue. Once it has stood still for
// stuckAfter, later calls that fit may pass it, and after Patience it is refused.
const (
	stuckAfter = time.Second
	Patience   = 5 * time.Second
)

// Budget is the memory that all work shares. It may be used by many goroutines.
type Budget struct {
	// size is what small reservations can reach together, and large what all others can.
	size, large int64
	used        atomic.Int64
	arrivals    atomic.Int64

	// queued is len(queue), and head the arrival of its first that is not stuck, so that the usual case needs no lock.
	queued atomic.Int32
	head   atomic.Int64
	mu     sync.Mutex
	// queue is in the order in which the calls began. If a call went to its back
	// for each step, many would take a first step and leave no room for a second.
	queue []*waiter
}

// waiter is a reservation that waits for more bytes. It does not change meanwhile.
type waiter struct {
	*Reservation
	more    int64
	granted chan struct{}
	// moved is when it joined the queue, or one ahead of it was last served.
	moved time.Time
}

// NewBudget returns a budget of so many bytes.
func NewBudget(size int64) *Budget {
	return &Budget{size: size, large: size - min(max(size/16, 3<<20), size/4)}
}

// Size returns the bytes that there are to share.
func (b *Budget) Size() int64 { return b.size }

// Used returns the bytes that are reserved.
func (b *Budget) Used() int64 { return b.used.Load() }

// Largest returns the most that one reservation can hold. It allows for the
// little that others always hold, which a call would wait for in vain.
func (b *Budget) Largest() int64 { return b.large - b.large/32 }

// Waiting returns the number of calls that are waiting for memory.
func (b *Budget) Waiting() int { return int(b.queued.Load()) }

// Contended reports whether a call is waiting for memory.
func (b *Budget) Contended() bool { return b.Waiting() > 0 }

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

// limit returns how full the budget may be once r has grown by more.
func (b *Budget) limit(r *Reservation, more int64) int64 {
	switch {
	case r.held+more > Small:
		return b.large
	case r.stream:
		return (b.large + b.size) / 2
	}
	return b.size
}

// tryGrow takes more bytes for r if it is its turn and there is room.
func (b *Budget) tryGrow(r *Reservation, more int64, queueAhead bool) bool {
	if after := r.held + more; after > Small && (queueAhead || after > b.Largest()) {
		return false
	}
	return b.take(more, b.limit(r, more))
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
	now, head, moving := time.Now(), int64(math.MaxInt64), false
	b.queue = slices.DeleteFunc(b.queue, func(w *waiter) bool {
		if b.tryGrow(w.Reservation, w.more, head < w.arrival) {
			moving = moving || w.held+w.more > Small
			close(w.granted)
			return true
		}
		if moving {
			w.moved = now
		}
		if now.Sub(w.moved) < stuckAfter {
			head = min(head, w.arrival)
		}
		return false
	})
	b.head.Store(head)
	b.queued.Store(int32(len(b.queue)))
}

// waitsAhead reports whether a call that began before r is waiting.
func (b *Budget) waitsAhead(r *Reservation) bool { return b.Contended() && b.head.Load() < r.arrival }

// wait takes more bytes for r once it is its turn.
func (b *Budget) wait(ctx context.Context, r *Reservation, more int64) error {
	w := &waiter{r, more, make(chan struct{}), time.Now()}
	if r.held+more > b.Largest() || !b.enqueue(w) {
		return b.refusal(r.held + more)
	}
	for ticks := time.Tick(stuckAfter / 4); ; {
		select {
		case <-w.granted:
			return nil
		case <-ctx.Done():
		case <-ticks:
		}
		b.mu.Lock()
		if time.Since(w.moved) >= stuckAfter {
			b.grant()
		}
		leaving := (time.Since(w.moved) >= Patience || ctx.Err() != nil) && b.remove(w)
		b.mu.Unlock()
		switch {
		case !leaving:
		case ctx.Err() != nil:
			return ctx.Err()
		default:
			return b.refusal(r.held + more)
		}
	}
}

// enqueue adds a waiter, unless that could deadlock the queue.
func (b *Budget) enqueue(w *waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	at, _ := slices.BinarySearchFunc(b.queue, w, func(a, b *waiter) int { return cmp.Compare(a.arrival, b.arrival) })
	b.queue = slices.Insert(b.queue, at, w)
	b.queued.Store(int32(len(b.queue))) // before the last look, so that no release is missed
	b.grant()
	return !b.couldDeadlock(w) || !b.remove(w)
}

// couldDeadlock reports whether a waiter lacks room beside what all of them hold,
// which they do not give back while they wait. If w is small, only its own room
// counts, since it is served out of turn and then ends.
func (b *Budget) couldDeadlock(w *waiter) bool {
	var held, most int64
	for _, other := range b.queue {
		held, most = held+other.held, max(most, other.more)
	}
	if w.held+w.more <= Small {
		most = w.more
	}
	return held+most > b.limit(w.Reservation, w.more)
}

// remove takes w out of the queue, and reports whether it was still there. The caller holds mu.
func (b *Budget) remove(w *waiter) bool {
	at := slices.Index(b.queue, w)
	if at >= 0 {
		b.queue = slices.Delete(b.queue, at, at+1)
		b.grant()
	}
	return at >= 0
}
