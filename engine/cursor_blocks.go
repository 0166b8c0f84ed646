package engine

import (
	"bytes"

	"counterd/engine/runs"
)

// blockCursor moves over an owned table, which has one family.
type blockCursor struct {
	*Cell
	table      *Table
	reader     *runs.Reader
	rows       *runs.Cursor
	start, end []byte

	// cells are those of the current row, and empty when there is none.
	cells []runs.Cell
	at    int
}

func (c *blockCursor) Err() error { return c.reader.Err() }
func (c *blockCursor) close()     { c.reader.Close() }

func (c *blockCursor) Within(start, end []byte) {
	c.start, c.end, c.cells = append(c.start[:0], start...), append(c.end[:0], end...), nil
}

func (c *blockCursor) First() bool { return c.SeekRow(nil) }
func (c *blockCursor) Last() bool  { return c.enter(c.rows.SeekBefore(c.end), -1) }
func (c *blockCursor) Next() bool  { return c.step(1) }
func (c *blockCursor) Prev() bool  { return c.step(-1) }

func (c *blockCursor) SeekRow(row []byte) bool {
	if bytes.Compare(row, c.start) < 0 {
		row = c.start
	}
	return c.enter(c.rows.Seek(row), 1)
}

func (c *blockCursor) SeekBefore(row []byte) bool {
	if c.isPastEnd(row) {
		return c.Last()
	}
	return c.enter(len(row) > 0 && c.rows.SeekBefore(row), -1)
}

func (c *blockCursor) SeekCell(row []byte, _ *Family, qualifier string) bool {
	row = bytes.Clone(row) // it may be the cursor's own
	on := c.SeekRow(row)
	for on && bytes.Equal(c.Row, row) && string(c.Qualifier) < qualifier {
		on = c.Next()
	}
	return on
}

func (c *blockCursor) isPastEnd(row []byte) bool {
	return len(c.end) > 0 && bytes.Compare(row, c.end) >= 0
}

func (c *blockCursor) step(by int) bool {
	if uint(c.at+by) < uint(len(c.cells)) {
		return c.show(c.at + by)
	}
	return len(c.cells) > 0 && c.enter(c.rows.Step(by), by)
}

// enter moves to the first cell of the row that has just been found, or with -1 to its last.
func (c *blockCursor) enter(found bool, direction int) bool {
	if c.cells = nil; found && bytes.Compare(c.rows.Row, c.start) >= 0 && !c.isPastEnd(c.rows.Row) {
		c.cells = c.rows.Cells()
	}
	switch {
	case len(c.cells) == 0:
		return false
	case direction > 0:
		return c.show(0)
	}
	return c.show(len(c.cells) - 1)
}

func (c *blockCursor) show(at int) bool {
	cell := &c.cells[at]
	c.at, *c.Cell = at, Cell{c.rows.Row, &c.table.Families[0], cell.Column, cell.Value, cell.Written}
	return true
}
