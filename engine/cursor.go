package engine

import (
	"bytes"
	"slices"

	"counterd/base/clock"
	"counterd/base/datum"
)

// Cell is one cell of a table.
type Cell struct {
	Row       []byte
	Family    *Family
	Qualifier []byte
	Value     datum.Value
	// Time is that of the last write, in Unix milliseconds.
	Time int64
}

// Cursor walks a table's live cells in order of row, family name and qualifier.
// A move reports whether it reached a cell; once one has not, check Err.
type Cursor struct {
	// Cell is the current cell. Its slices are valid until the next move.
	Cell

	table *Table
	now   clock.Reading
	it    cellIterator
	err   error

	key, end, row []byte
}

// Cursor returns a cursor over all of a table, not yet on a cell. Closing the
// view closes it too.
func (v *View) Cursor(t *Table) (*Cursor, error) {
	if err := v.canRead(t); err != nil {
		return nil, err
	}
	start, end := tableSpan(t.id)
	it, err := v.iterate(start, end)
	if err != nil {
		return nil, err
	}
	c := &Cursor{table: t, now: v.now, it: it}
	if pending := pendingOf(v.pending, t); len(pending) > 0 {
		c.it = &layered{iterator: it, walk: newSegmentWalk(pending), start: start, end: end}
	}
	v.cursors = append(slices.DeleteFunc(v.cursors, func(c *Cursor) bool { return c.it == nil }), c)
	return c, nil
}

// Close releases the cursor before its view is closed.
func (c *Cursor) Close() {
	if c.it != nil {
		_ = c.it.Close() // the same error as Err
		c.it = nil
	}
}

// Err returns the first error that a move has met.
func (c *Cursor) Err() error { return c.err }

// Within limits the cursor to the rows from start up to end; empty bounds are
// open. It leaves the cursor on no cell.
func (c *Cursor) Within(start, end []byte) {
	c.key = appendRowBound(c.key[:0], c.table.id, start)
	c.end = appendEndBound(c.end[:0], c.table.id, end)
	if bytes.Compare(c.key, c.end) > 0 {
		c.key = append(c.key[:0], c.end...)
	}
	c.it.SetBounds(c.key, c.end)
}

// First moves to the first cell.
func (c *Cursor) First() bool { return c.forward(c.it.First()) }

// Last moves to the last cell.
func (c *Cursor) Last() bool { return c.backward(c.it.Last()) }

// Next moves to the following cell.
func (c *Cursor) Next() bool { return c.forward(c.it.Next()) }

// Prev moves to the preceding cell.
func (c *Cursor) Prev() bool { return c.backward(c.it.Prev()) }

// SeekRow moves to the first cell of the first row that is not before row.
func (c *Cursor) SeekRow(row []byte) bool {
	c.key = appendRowBound(c.key[:0], c.table.id, row)
	return c.forward(c.it.SeekGE(c.key))
}

// SeekBefore moves to the last cell of the last row that is before row.
func (c *Cursor) SeekBefore(row []byte) bool {
	c.key = appendRowBound(c.key[:0], c.table.id, row)
	return c.backward(c.it.SeekLT(c.key))
}

// SeekCell moves to the first cell that is not before the given one.
func (c *Cursor) SeekCell(row []byte, f *Family, qualifier string) bool {
	c.key = appendCellKey(c.key[:0], c.table, row, f, qualifier)
	return c.forward(c.it.SeekGE(c.key))
}

func (c *Cursor) forward(valid bool) bool {
	for ; valid; valid = c.it.Next() {
		if c.decode() {
			return true
		}
	}
	return c.stop()
}

func (c *Cursor) backward(valid bool) bool {
	for ; valid; valid = c.it.Prev() {
		if c.decode() {
			return true
		}
	}
	return c.stop()
}

func (c *Cursor) stop() bool {
	if c.err == nil {
		c.err = c.it.Error()
	}
	return false
}

// decode reads the iterator's cell, and reports whether it is live.
func (c *Cursor) decode() bool {
	stored, err := c.it.ValueAndErr()
	if err != nil {
		c.err = err
		return false
	}
	c.Row, c.Family, c.Qualifier = c.table.splitKey(c.it.Key())
	c.Row = unescapeRow(c.Row, &c.row)
	c.Value, c.Time = decodeStored(stored)
	return c.Family != nil && !c.Family.expired(c.Time, c.now)
}
