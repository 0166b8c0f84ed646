package engine

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/clock"
	"counterd/base/datum"
)

// iterator is what a view needs of [pebble.Iterator].
type iterator interface {
	cellIterator
	SeekPrefixGE(key []byte) bool
	Valid() bool
	Value() []byte
}

// cellIterator is what a cursor needs of it.
type cellIterator interface {
	First() bool
	Last() bool
	Next() bool
	Prev() bool
	SeekGE(key []byte) bool
	SeekLT(key []byte) bool
	SetBounds(start, end []byte)
	Key() []byte
	ValueAndErr() ([]byte, error)
	Error() error
	Close() error
}

// pointReads uses bloom filters on every level, which Pebble's Get does not.
var pointReads = &pebble.IterOptions{UseL6Filters: true}

// seekExact returns a key's value, or nil if it has none.
func seekExact(it iterator, key []byte) ([]byte, error) {
	if !it.SeekPrefixGE(key) {
		return nil, it.Error()
	}
	return it.ValueAndErr()
}

// View is the store at one durable instant. It takes no column locks, but pins
// memory and files until it is closed; see [Engine.LongView].
type View struct {
	e       *Engine
	catalog *catalog
	it      iterator
	pending []*pendingCells
	// reserved is how many of those it holds; see [View.ReservePending].
	reserved int
	// plainOnly is set if the view has dropped its pending runs.
	plainOnly bool
	merger    cellMerger
	now       clock.Reading
	key       []byte
	cursors   []*Cursor
}

// View returns the store as it is now. It includes every commit that has returned.
func (e *Engine) View() (*View, error) {
	return e.openView(func() (iterator, error) { return e.db.NewIter(pointReads) })
}

func (e *Engine) openView(open func() (iterator, error)) (*View, error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	e.schema.RLock()
	e.log.order.Lock()
	seqNum := e.log.issued.Load()
	e.writeBackLocked()
	it, err := open()
	pending := e.pending.current()
	e.log.order.Unlock()
	v := &View{e: e, catalog: e.catalog.Load(), it: it, pending: pending, now: e.clock.Read()}
	e.schema.RUnlock()
	if err != nil {
		e.users.Done()
		return nil, err
	}
	e.log.waitFor(seqNum)
	return v, nil
}

// Close releases the view and its cursors. Their errors have been reported by the reads.
func (v *View) Close() {
	if v.it == nil {
		return
	}
	for _, c := range v.cursors {
		c.Close()
	}
	_ = v.it.Close()
	v.it = nil
	v.releasePending()
	v.e.users.Done()
}

// Time returns the view's instant.
func (v *View) Time() clock.Reading { return v.now }

// Table returns a table as it was at the view's instant.
func (v *View) Table(name string) (*Table, error) { return v.catalog.table(name) }

// Tables returns all tables in order of name, hidden ones too.
func (v *View) Tables() []*Table { return v.catalog.sorted() }

func (v *View) canRead(t *Table) error {
	if v.plainOnly && t.Owner != "" {
		return fmt.Errorf("a long view of a plain table cannot read %q, which has an owner", t.Name)
	}
	return t.Usable()
}

// Get returns a cell's value and the time of its last write. The value has no
// kind if there is no such cell, and is valid until the view's next read.
func (v *View) Get(t *Table, row string, f *Family, qualifier string) (value datum.Value, written int64, err error) {
	if err := v.canRead(t); err != nil {
		return datum.Value{}, 0, err
	}
	v.key = appendCellKey(v.key[:0], t, row, f, qualifier)
	stored, err := seekExact(v.it, v.key)
	if t.Owner != "" && err == nil {
		stored = v.withPending(v.key, stored)
	}
	if stored == nil {
		return datum.Value{}, 0, err
	}
	if value, written = decodeStored(stored); f.expired(written, v.now) {
		return datum.Value{}, 0, nil
	}
	return value, written, nil
}

// withPending folds a key's pending operands into its stored value, which may be nil.
func (v *View) withPending(key, stored []byte) []byte {
	for _, p := range v.pending {
		if at := p.search(key); at < len(p.cells) {
			if found, operand := p.cell(at); bytes.Equal(found, key) {
				v.merger.fold(operand)
			}
		}
	}
	if v.merger.total.Kind == 0 {
		return stored
	}
	if stored != nil {
		v.merger.fold(stored)
	}
	return v.merger.result()
}

// State returns a copy of a state record, or nil.
func (v *View) State(key string) ([]byte, error) {
	value, err := seekExact(v.it, rawKey(stateID, key))
	return bytes.Clone(value), err
}

// EachState visits in order the state records whose keys start with prefix,
// which is cut from the keys. A value is valid during its visit.
func (v *View) EachState(prefix string, visit func(key string, value []byte) error) error {
	start := rawKey(stateID, prefix)
	it, err := v.iterate(start, []byte(PrefixEnd(string(start))))
	if err != nil {
		return err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		err = visit(string(it.Key()[len(start):]), it.Value())
	}
	return errors.Join(err, it.Close())
}

func (v *View) iterate(start, end []byte) (iterator, error) {
	if long, isLong := v.it.(*snapshotIter); isLong {
		return long.within(start, end), nil
	}
	return v.it.(*pebble.Iterator).Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: start, UpperBound: end}})
}
