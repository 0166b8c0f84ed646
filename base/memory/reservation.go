package memory

import (
	"context"
	"errors"
	"fmt"

	"counterd/base/fault"
)

// Reservation is what one call holds of a budget. One goroutine uses it at a
// time. A nil Reservation has no limit.
type Reservation struct {
	budget *Budget
	// held runs a little ahead of used, so that growing by a few bytes is cheap.
	used, held int64
	// arrival is its place in the budget's queue.
	arrival int64
	stream  bool
}

// Reserve returns an empty reservation. The caller must Release it.
func (b *Budget) Reserve() *Reservation { return &Reservation{budget: b, arrival: b.arrivals.Add(1)} }

// ReserveStream is Reserve for a call that may last for ever. However small
// they are, such calls leave half of the part for small ones to the others.
func (b *Budget) ReserveStream() *Reservation {
	r := b.Reserve()
	r.stream = true
	return r
}

type contextKey struct{}

// With returns a context that carries a call's reservation.
func With(ctx context.Context, r *Reservation) context.Context {
	return context.WithValue(ctx, contextKey{}, r)
}

// From returns the reservation of a context's call, or nil.
func From(ctx context.Context) *Reservation {
	r, _ := ctx.Value(contextKey{}).(*Reservation)
	return r
}

// Used returns the bytes that the call has asked for and not given back.
func (r *Reservation) Used() int64 {
	if r == nil {
		return 0
	}
	return r.used
}

// TryGrow reserves n more bytes if it can at once. Otherwise it changes nothing
// and returns an error of kind [fault.Limit], on which [Reservation.Retry] acts.
func (r *Reservation) TryGrow(n int64) error {
	if r.tryGrow(n) {
		return nil
	}
	return r.budget.refusal(r.used + n)
}

func (r *Reservation) tryGrow(n int64) bool {
	if r == nil {
		return true
	}
	if r.used+n > r.held {
		b, more := r.budget, r.used+n-r.held
		if ahead := max(more, r.held/8); b.tryGrow(r, ahead, b.waitsAhead(r)) {
			r.held += ahead
		} else if b.tryGrow(r, more, b.waitsAhead(r)) {
			r.held += more
		} else {
			return false
		}
	}
	r.used += n
	return true
}

// GrowIfSpare reserves n more bytes that the call can do without, and reports
// whether it has. It does so only while half of the budget is free and no call waits.
func (r *Reservation) GrowIfSpare(n int64) bool {
	return r == nil || !r.budget.Contended() && r.budget.Used()+n <= r.budget.large/2 && r.tryGrow(n)
}

// Grow reserves n more bytes, and waits its turn for them. It refuses at once what
// can never fit, and after [Patience] what others do not give back.
func (r *Reservation) Grow(ctx context.Context, n int64) error {
	if r.tryGrow(n) {
		return nil
	}
	r.ShrinkTo(r.used)
	if err := r.budget.wait(ctx, r, n); err != nil {
		return err
	}
	r.used, r.held = r.used+n, r.held+n
	return nil
}

// Split moves n of the bytes in use to a new reservation, which another goroutine may take over.
func (r *Reservation) Split(n int64) *Reservation {
	if r == nil {
		return nil
	}
	part := *r
	part.used, part.held = n, n
	r.used, r.held = r.used-n, r.held-n
	return &part
}

// ShrinkTo gives back all but so many bytes, such as an earlier [Reservation.Used].
func (r *Reservation) ShrinkTo(used int64) {
	if r != nil && used < r.held {
		r.budget.give(r.held - used)
		r.used, r.held = min(r.used, used), used
	}
}

// Release gives back everything.
func (r *Reservation) Release() { r.ShrinkTo(0) }

// Retry runs a read whose size shows only as it goes, and which calls TryGrow.
// Whenever that fails, Retry waits for more memory and runs the read afresh. So
// calls never wait while each holds a part of what the others need.
func (r *Reservation) Retry(ctx context.Context, read func() error) error {
	before := r.Used()
	for {
		err := read()
		short, isShort := errors.AsType[*shortfall](err)
		if !isShort || r == nil || short.needed > short.largest {
			r.ShrinkTo(r.Used())
			return err
		}
		r.ShrinkTo(before)
		// Past half of the budget the steps are short, since others never give back all.
		guess := max(min(4*short.needed, short.largest/2), min(short.needed*5/4, (short.needed+short.largest)/2))
		if err := r.Grow(ctx, guess-before); err != nil {
			return err
		}
		r.used = before
	}
}

// ErrBusy is for a call that has waited for memory in vain.
var ErrBusy = fault.Limit.Errorf("the server is busy: other work holds all that --memory allows; retry after a pause")

// shortfall says that a reservation cannot grow to the size needed.
type shortfall struct{ needed, largest int64 }

func (b *Budget) refusal(needed int64) error {
	return fault.Limit.Errorf("%w", &shortfall{needed, b.Largest()})
}

func (s *shortfall) Error() string {
	if s.needed > s.largest {
		return fmt.Sprintf("the call needs %d MiB or more, over the limit of %d MiB that --memory leaves for one call; send it in parts, or raise --memory",
			s.needed>>20+1, s.largest>>20)
	}
	return ErrBusy.Error()
}

// IsTooLarge reports whether an error refuses a call that can never fit.
func IsTooLarge(err error) bool {
	short, isShort := errors.AsType[*shortfall](err)
	return isShort && short.needed > short.largest
}
