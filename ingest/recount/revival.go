package recount

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/engine"
)

// Limits on the events that a rebuild can revive.
const (
	maxUnchecked    = 500_000
	maxRevivedBytes = 32 << 20
	// These are the bytes that an event which is held takes beside its text, and that an unchecked id takes.
	heldOverhead, uncheckedSize = 128, 56
)

// revival decides on the events that every rollup once rejected, and that new
// rules would count. Their ids were never checked, so each is held back until
// all history has been read. It then counts unless another event with its id has.
type revival struct {
	// counted has the ids of the stored unchecked events, each with whether an
	// event has been counted under it. It is nil if there are too many.
	counted atomic.Pointer[map[event.ID]*atomic.Bool]

	mu    sync.Mutex
	held  []heldEvent
	bytes int
	// memory pays for both.
	memory *memory.Reservation
}

type heldEvent struct {
	from event.Origin
	dedupe.Place
	row    []byte
	record event.Record
}

func (r *revival) load(ctx context.Context, e *engine.Engine, stream string) error {
	counted := map[event.ID]*atomic.Bool{}
	before := r.memory.Used()
	var short error
	err := dedupe.Each(e, stream, func(at dedupe.Place, v dedupe.Verdict) bool {
		if v == dedupe.Unchecked {
			counted[at.ID] = new(atomic.Bool)
			short = r.memory.TryGrow(uncheckedSize)
		}
		return len(counted) <= maxUnchecked && short == nil && ctx.Err() == nil
	})
	if len(counted) <= maxUnchecked && short == nil {
		r.counted.Store(&counted)
	} else {
		r.memory.ShrinkTo(before)
	}
	return cmp.Or(err, ctx.Err())
}

// flag returns an id's entry in counted, or nil.
func (r *revival) flag(id event.ID) *atomic.Bool {
	if counted := r.counted.Load(); counted != nil {
		return (*counted)[id]
	}
	return nil
}

func (r *revival) noteCounted(id event.ID) {
	if counted := r.flag(id); counted != nil {
		counted.Store(true)
	}
}

func (r *revival) hold(e *event.Identified) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes += len(e.Text) + heldOverhead; r.bytes > maxRevivedBytes || r.memory.TryGrow(int64(len(e.Text)+2*heldOverhead)) != nil {
		return errTooManyRevived
	}
	at := dedupe.PlaceOf(e)
	r.held = append(r.held, heldEvent{e.From, at, at.Row(e.From), event.Record{Value: bytes.Clone(e.Text), Time: e.Record.Time, Offset: at.Offset}})
	return nil
}

var errTooManyRevived = fault.Limit.Errorf("the new rules count events that were rejected before their ids could be checked, and a recount "+
	"can check at most %d MiB of those, among %d such rejects, as far as --memory allows. %s", maxRevivedBytes>>20, maxUnchecked, newStreamAdvice)

const newStreamAdvice = "Add a stream of another name that reads the same topics, with rollups of other names: it counts them from their start"

// settle counts the held events that are the first with their ids, and returns
// the batch that records what became of each, for audits and for later copies.
// The stream is paused, and live is its set of ids.
func (r *revival) settle(p *replay, live *dedupe.Set) (*engine.Batch, error) {
	if len(r.held) == 0 {
		return new(engine.Batch), nil
	} else if r.counted.Load() == nil {
		return nil, errTooManyRevived
	}
	slices.SortStableFunc(r.held, func(a, b heldEvent) int { return bytes.Compare(a.row, b.row) })
	claims, revived := live.NewLateClaims(), workers{p: p, limit: p.past.limit}
	defer claims.Close()
	for _, h := range r.held {
		counted := r.flag(h.ID)
		first, err := claims.Claim(h.from, h.Place, &h.record, counted != nil && counted.Load())
		if first {
			err = revived.use(func(w *worker) error { return w.add(h.from, p.e.Clock().Read(), []event.Record{h.record}) })
		}
		if err != nil {
			return nil, err
		}
	}
	if err := revived.flush(); err != nil {
		return nil, err
	}
	return claims.Batch()
}
