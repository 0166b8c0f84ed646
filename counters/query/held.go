package query

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"counterd/engine"
	"counterd/engine/scratch"
)

// A result is held for heldFor after each page of it, unless mostHeld others push it out.
// A page whose result is gone is worked out again.
const (
	heldFor  = 5 * time.Minute
	mostHeld = 64
)

// heldResults keeps the later rows of results on disk, so that paging works them out only once.
type heldResults struct {
	mu sync.Mutex
	// all has the one that was used last at its end.
	all []*heldResult
}

type heldResult struct {
	id, query uint64
	table     *engine.Table
	records   *scratch.File
	count     int
	// then is the key of the first record that it lacks, or nil.
	then   []byte
	expiry *time.Timer
}

// put holds a result under an id, or with zero under a new one.
func (h *heldResults) put(id uint64, r *heldResult) uint64 {
	if r.id = id; id == 0 {
		r.id = rand.Uint64()>>12 | 1
	}
	id, query, table := r.id, r.query, r.table
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.all = append(h.all, r); len(h.all) > mostHeld {
		h.remove(0).records.Remove()
	}
	r.expiry = time.AfterFunc(heldFor, func() {
		if r := h.take(id, query, table); r != nil {
			r.records.Remove()
		}
	})
	return id
}

// take hands a result to one caller, if it is of this query and this version of its table.
func (h *heldResults) take(id, query uint64, table *engine.Table) *heldResult {
	if id == 0 {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	at := slices.IndexFunc(h.all, func(r *heldResult) bool { return r.id == id && r.query == query && r.table == table })
	if at < 0 {
		return nil
	}
	return h.remove(at)
}

func (h *heldResults) remove(at int) *heldResult {
	r := h.all[at]
	h.all = slices.Delete(h.all, at, at+1)
	r.expiry.Stop()
	return r
}
