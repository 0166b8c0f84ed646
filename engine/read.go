package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/datum"
	"counterd/base/fault"
)

// CounterRef names a counter.
type CounterRef struct{ Table, Row, Column string }

// Compare orders counters by table, row and column.
func (r *CounterRef) Compare(other *CounterRef) int {
	if r.Row != other.Row && r.Table == other.Table {
		return strings.Compare(r.Row, other.Row)
	}
	return cmp.Or(strings.Compare(r.Table, other.Table), strings.Compare(r.Column, other.Column))
}

// Resolve returns the counter's place in its table.
func (r *CounterRef) Resolve(t *Table) (f *Family, qualifier string, err error) {
	if r.Row == "" {
		return nil, "", fault.Invalid.Errorf("the row is empty")
	}
	name, qualifier := SplitColumn(r.Column)
	f, err = t.Family(name)
	return f, qualifier, cmp.Or(err, t.Usable())
}

// Count reads the counter's cell.
func (r *CounterRef) Count(v datum.Value) (int64, error) {
	count, err := v.Counter()
	if err != nil {
		return 0, r.wrap(err)
	}
	return count, nil
}

func (r *CounterRef) wrap(err error) error {
	return fmt.Errorf("column %.100q of row %.100q: %w", r.Column, r.Row, err)
}

// ReadError is an error about one of several counters.
type ReadError struct {
	Index int
	Err   error
}

func (e *ReadError) Error() string { return fmt.Sprintf("counters[%d]: %v", e.Index, e.Err) }
func (e *ReadError) Unwrap() error { return e.Err }

// ErrOwned is what [Engine.ReadCounters] returns if a counter is in an owned table.
var ErrOwned = errors.New("an owned table is read through a view")

// counterRead is the working state of one ReadCounters.
type counterRead struct {
	keys   []byte
	slots  []slot
	missed []int32
	// seqNum must be durable before what has been read is shown.
	seqNum uint64
	reader *pebble.Iterator
}

var counterReads = sync.Pool{New: func() any { return new(counterRead) }}

// ReadCounters reads counters of plain tables at one durable instant, and hands
// each to visit with its index. It is faster than a [View]: cached counters
// touch neither Pebble nor the commits in progress. It takes no column's lock.
func (e *Engine) ReadCounters(refs []CounterRef, visit func(i int, count int64, found bool)) error {
	if err := e.enter(); err != nil {
		return err
	}
	defer e.users.Done()
	r := counterReads.Get().(*counterRead)
	defer r.release()
	err := r.readCache(e, refs)
	if r.reader != nil {
		err = errors.Join(r.readMissed(e), r.reader.Close())
	}
	if errors.Is(err, ErrOwned) {
		return err
	}
	if e.log.waitFor(r.seqNum); err != nil {
		return err
	}
	now := e.clock.Read()
	for i := range r.slots {
		switch s := &r.slots[i]; {
		case s.kind == 0 || s.family.expired(s.written, now):
			visit(i, 0, false)
		default:
			count, err := s.counter()
			if err != nil {
				return &ReadError{i, refs[i].wrap(err)}
			}
			visit(i, count, true)
		}
	}
	return nil
}

func (r *counterRead) release() {
	if len(r.slots) <= 4096 && cap(r.keys) <= 1<<20 {
		clear(r.slots)
		*r = counterRead{keys: r.keys[:0], slots: r.slots[:0], missed: r.missed[:0]}
		counterReads.Put(r)
	}
}

// readCache fills the slots that the cache knows. If it lacks any, it opens a
// reader at the same instant.
func (r *counterRead) readCache(e *Engine, refs []CounterRef) (err error) {
	e.schema.RLock()
	defer e.schema.RUnlock()
	tables := e.catalog.Load()
	r.seqNum = tables.seqNum
	size := 0
	for i := range refs {
		size += refs[i].keySize()
	}
	r.keys, r.slots = slices.Grow(r.keys, size), slices.Grow(r.slots, len(refs))
	var t *Table
	for i := range refs {
		ref := &refs[i]
		if t == nil || t.Name != ref.Table {
			if t, err = tables.table(ref.Table); err != nil {
				return &ReadError{i, err}
			} else if t.Owner != "" {
				return ErrOwned
			}
		}
		family, qualifier, err := ref.Resolve(t)
		if err != nil {
			return &ReadError{i, err}
		}
		start := len(r.keys)
		r.keys = appendCellKey(r.keys, t, ref.Row, family, qualifier)
		r.slots = append(r.slots, slot{key: r.keys[start:], table: t, family: family})
	}
	if r.lookUp(&e.columns, true) {
		return nil
	}
	// Between commits, the cache and Pebble agree.
	e.log.order.Lock()
	defer e.log.order.Unlock()
	r.lookUp(&e.columns, false)
	r.seqNum = e.log.issued.Load()
	r.reader, err = e.db.NewIter(pointReads)
	return err
}

// lookUp reports whether the cache knows every slot.
func (r *counterRead) lookUp(columns *columnLocks, stopAtMiss bool) bool {
	columns.mu.Lock()
	defer columns.mu.Unlock()
	r.missed = r.missed[:0]
	for i := range r.slots {
		s := &r.slots[i]
		if c := columns.byKey[string(s.key)]; c == nil {
			s.known = false
		} else if s.cellState, s.known = c.cell(s.table); s.known {
			c.reused, r.seqNum = true, max(r.seqNum, c.seqNum)
		}
		if !s.known {
			if s.deletes, r.missed = s.table.gate.deletes, append(r.missed, int32(i)); stopAtMiss {
				break
			}
		}
	}
	return len(r.missed) == 0
}

// readMissed reads the other slots from Pebble, and caches those that nobody has written since.
func (r *counterRead) readMissed(e *Engine) error {
	slices.SortFunc(r.missed, func(i, j int32) int { return bytes.Compare(r.slots[i].key, r.slots[j].key) })
	for _, i := range r.missed {
		s := &r.slots[i]
		stored, err := seekExact(r.reader, s.key)
		if err != nil {
			return err
		}
		s.cellState = decodeCell(stored)
	}
	e.columns.mu.Lock()
	defer e.columns.mu.Unlock()
	for _, i := range r.missed {
		s := &r.slots[i]
		if c := e.columns.find(s.key); c.pins == 0 && c.seqNum <= r.seqNum && s.deletes == s.table.gate.deletes {
			c.remember(s.table, s.cellState, r.seqNum)
		}
		e.columns.evict() // at each step, since the keys may be many times the cache's size
	}
	return nil
}
