package counters

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"counterd/base/fault"
	"counterd/engine"
)

// Limits on the events that a rebuild can revive.
const (
	maxUnchecked    = 500_000
	maxRevivedBytes = 32 << 20
	heldOverhead    = 128
)

// revival decides on the events that every rollup once rejected, and that new
// rules would count. Their ids were never checked, so each is held back until
// all history has been read. It then counts unless another event with its id has.
type revival struct {
	// counted has the ids of the stored unchecked events, each with whether an
	// event has been counted under it. It is nil if there are too many.
	counted atomic.Pointer[map[eventID]*atomic.Bool]

	mu    sync.Mutex
	held  []heldEvent
	bytes int
}

type heldEvent struct {
	from Origin
	eventAt
	row    []byte
	record Record
}

func (r *revival) load(ctx context.Context, e *engine.Engine, stream string) error {
	counted := map[eventID]*atomic.Bool{}
	err := eachVerdict(e, stream, nil, nil, func(at eventAt, v verdict) bool {
		if v == unchecked {
			counted[at.id] = new(atomic.Bool)
		}
		return len(counted) <= maxUnchecked && ctx.Err() == nil
	})
	if len(counted) <= maxUnchecked {
		r.counted.Store(&counted)
	}
	return cmp.Or(err, ctx.Err())
}

// flag returns an id's entry in counted, or nil.
func (r *revival) flag(id eventID) *atomic.Bool {
	if counted := r.counted.Load(); counted != nil {
		return (*counted)[id]
	}
	return nil
}

func (r *revival) noteCounted(id eventID) {
	if counted := r.flag(id); counted != nil {
		counted.Store(true)
	}
}

func (r *revival) hold(from Origin, at eventAt, text []byte, recordTime int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes += len(text) + heldOverhead; r.bytes > maxRevivedBytes {
		return errTooManyRevived
	}
	r.held = append(r.held, heldEvent{from, at, at.row(from), Record{Value: bytes.Clone(text), Time: recordTime, Offset: at.offset}})
	return nil
}

var errTooManyRevived = fault.Limit.Errorf("the new rules count events that were rejected before their ids could be checked, and a recount "+
	"can check at most %d MiB of those, among %d such rejects. %s", maxRevivedBytes>>20, maxUnchecked, newStreamAdvice)

const newStreamAdvice = "Add a stream of another name that reads the same topics, with rollups of other names: it counts them from their start"

// settle counts the held events that are the first with their ids, and returns
// the operations that record what became of each, for audits and for later copies.
// The stream is paused, and live is its set of ids.
func (r *revival) settle(p *Replay, live *idSet) ([]engine.Op, error) {
	if len(r.held) > 0 && r.counted.Load() == nil {
		return nil, errTooManyRevived
	}
	slices.SortStableFunc(r.held, func(a, b heldEvent) int { return bytes.Compare(a.row, b.row) })
	var lookup idLookup
	defer lookup.close()
	name, now := p.stream.Name, p.e.Clock().Read()
	var ops []engine.Op
	set := func(kind engine.OpKind, table string, row []byte, qualifier verdict) {
		ops = append(ops, engine.Op{Kind: kind, Table: table, Row: string(row), Family: Family, Qualifier: string(qualifier), Value: one})
	}
	revived, taken := lanes{p: p, limit: p.past.limit}, map[eventID]bool{}
	for _, h := range r.held {
		use := newIDUse(h.id, h.from, &h.record, &now)
		repeated, err := live.repeatsStored(&use, &now, &lookup)
		if err != nil {
			return nil, err
		}
		counted := r.flag(h.id)
		repeated = repeated || taken[h.id] || counted != nil && counted.Load()
		if h.from.Reader != "" {
			if set(engine.OpDeleteCell, duplicatesTable(name), h.row, unchecked); repeated {
				set(engine.OpPut, duplicatesTable(name), h.row, duplicate)
			}
		}
		if repeated {
			continue
		}
		taken[h.id] = true
		set(engine.OpAdd, live.newestTable(), h.id.append(nil), "") // of zero
		set(engine.OpPut, live.newestTable(), appendUseRow(nil, h.id, use.time), "")
		if err := revived.use(func(l *lane) error { return l.Add(h.from, []Record{h.record}, &l.outcome) }); err != nil {
			return nil, err
		}
	}
	return ops, revived.flush()
}
