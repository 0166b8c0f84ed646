package engine

import (
	"bytes"
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/engine/runs"
	"counterd/engine/scratch"
)

// iterator is what a view needs of [pebble.Iterator].
type iterator interface {
	runs.Iterator
	First() bool
	Last() bool
	Next() bool
	Prev() bool
	SetBounds(start, end []byte)
	Valid() bool
	Value() []byte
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
	// Reserve, if set, is asked before a cursor takes more memory for blocks. Its error ends the cursor's moves.
	Reserve func(bytes int64) error

	e       *Engine
	catalog *catalog
	now     clock.Reading
	it      iterator
	// cloning is held to copy it, which the readers of runs may do at once.
	cloning sync.Mutex
	cursors []*Cursor

	// These serve Get. list is that of the table listed.
	points runs.Reader
	listed *Table
	list   runs.List
	total  datum.Total
	buffer []byte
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
	e.log.order.Unlock()
	v := &View{e: e, catalog: e.catalog.Load(), it: it, now: e.clock.Read()}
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
	v.points.Close()
	_ = v.it.Close()
	v.it = nil
	v.e.users.Done()
}

// Scratch returns the store's folder for what does not fit in memory.
func (v *View) Scratch() *scratch.Dir { return &v.e.scratch }

// Time returns the view's instant.
func (v *View) Time() clock.Reading { return v.now }

// Table returns a table as it was at the view's instant.
func (v *View) Table(name string) (*Table, error) { return v.catalog.table(name) }

// Tables returns all tables in order of name, hidden ones too.
func (v *View) Tables() []*Table { return v.catalog.sorted() }

// Get returns a cell's value and the time of its last write. The value has no
// kind if there is no such cell, and is valid until the view's next read.
func (v *View) Get(t *Table, row string, f *Family, qualifier string) (value datum.Value, written int64, err error) {
	if err := t.Usable(); err != nil {
		return datum.Value{}, 0, err
	} else if t.inBlocks() {
		return v.getFromRuns(t, row, qualifier)
	}
	v.buffer = appendCellKey(v.buffer[:0], t, row, f, qualifier)
	stored, err := seekExact(v.it, v.buffer)
	if stored == nil {
		return datum.Value{}, 0, err
	}
	if value, written = decodeStored(stored); f.expired(written, v.now) {
		return datum.Value{}, 0, nil
	}
	return value, written, nil
}

func (v *View) getFromRuns(t *Table, row, qualifier string) (value datum.Value, written int64, err error) {
	list := v.listOf(t)
	v.total.Reset()
	v.buffer = append(v.buffer[:0], row...)
	written = v.e.runs.Get(&v.points, list, v.buffer, qualifier, &v.total)
	v.buffer = v.total.AppendData(v.buffer[:0])
	return datum.Value{Kind: v.total.Kind, Data: v.buffer}, written, v.points.Err()
}

// borrowed is an iterator that another closes.
type borrowed struct{ iterator }

func (borrowed) Close() error { return nil }

func (v *View) listOf(t *Table) runs.List {
	if v.points.Open == nil {
		v.points.Open = func() (runs.Iterator, error) {
			v.points.Open = v.clone
			return borrowed{v.it}, nil
		}
	}
	if v.listed != t {
		v.listed, v.list = t, v.points.List(t.id)
	}
	return v.list
}

func (v *View) clone() (runs.Iterator, error) {
	it, err := v.iterate(nil, nil)
	if long, isLong := it.(*snapshotIter); isLong {
		long.seeksOnly = true
	}
	return it, err
}

// Runs returns those of an owned table, and a reader that the caller must close before the view.
// Several such readers may be used at once, while the view is used for nothing else.
func (v *View) Runs(t *Table) (*runs.Reader, runs.List) {
	r := v.RunReader()
	return r, r.List(t.id)
}

// RunReader returns another reader, as [View.Runs] does.
func (v *View) RunReader() *runs.Reader { return &runs.Reader{Open: v.clone} }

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
	v.cloning.Lock()
	defer v.cloning.Unlock()
	return v.it.(*pebble.Iterator).Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: start, UpperBound: end, UseL6Filters: true}})
}
