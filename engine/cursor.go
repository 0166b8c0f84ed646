package engine

import (
	"slices"

	"counterd/base/datum"
)

// Cell is one cell of a table.
type Cell struct {
	Row       []byte
	Family    *Family
	Qualifier []byte
	Value     datum.Value
	// Time is that of the last write, in Unix milliseconds. In an owned table it may be later.
	Time int64
}

// Cursor walks a table's live cells in order of row, family name and qualifier.
// A move reports whether it reached a cell; once one has not, check Err.
type Cursor struct {
	// Cell is the current cell. Its slices are valid until the next move.
	Cell
	moves
}

type moves interface {
	// Within limits the cursor to the rows from start up to end; empty bounds are
	// open. It leaves the cursor on no cell.
	Within(start, end []byte)
	First() bool
	Last() bool
	Next() bool
	Prev() bool
	// SeekRow moves to the first cell of the first row that is not before row.
	SeekRow(row []byte) bool
	// SeekBefore moves to the last cell of the last row that is before row.
	SeekBefore(row []byte) bool
	// SeekCell moves to the first cell that is not before the given one.
	SeekCell(row []byte, f *Family, qualifier string) bool
	// Err returns the first error that a move has met.
	Err() error

	close()
}

// Cursor returns a cursor over all of a table, not yet on a cell. Closing the
// view closes it too.
func (v *View) Cursor(t *Table) (*Cursor, error) {
	if err := t.Usable(); err != nil {
		return nil, err
	}
	c := new(Cursor)
	if t.inBlocks() {
		reader, list := v.Runs(t)
		reader.Reserve = v.Reserve
		c.moves = &blockCursor{Cell: &c.Cell, table: t, reader: reader, rows: reader.Cursor(list)}
	} else {
		it, err := v.iterate(tableSpan(t.id))
		if err != nil {
			return nil, err
		}
		c.moves = &keyCursor{Cell: &c.Cell, table: t, now: v.now, it: it}
	}
	v.cursors = append(slices.DeleteFunc(v.cursors, func(c *Cursor) bool { return c.moves == nil }), c)
	return c, nil
}

// Close releases the cursor before its view is closed. It must not be used again.
func (c *Cursor) Close() {
	if c.moves != nil {
		c.close()
		c.moves = nil
	}
}
