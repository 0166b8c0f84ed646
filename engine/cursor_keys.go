package engine

import (
	"bytes"

	"counterd/base/clock"
)

// keyCursor moves over a table that has a key for each cell.
type keyCursor struct {
	*Cell
	table *Table
	now   clock.Reading
	it    iterator
	err   error

	key, end, row []byte
}

func (c *keyCursor) close() { _ = c.it.Close() } // the same error as Err

func (c *keyCursor) Err() error { return c.err }

func (c *keyCursor) Within(start, end []byte) {
	c.key = appendRowBound(c.key[:0], c.table.id, start)
	c.end = appendEndBound(c.end[:0], c.table.id, end)
	if bytes.Compare(c.key, c.end) > 0 {
		c.key = append(c.key[:0], c.end...)
	}
	c.it.SetBounds(c.key, c.end)
}

func (c *keyCursor) First() bool { return c.forward(c.it.First()) }

func (c *keyCursor) Last() bool { return c.backward(c.it.Last()) }

func (c *keyCursor) Next() bool { return c.forward(c.it.Next()) }

func (c *keyCursor) Prev() bool { return c.backward(c.it.Prev()) }

func (c *keyCursor) SeekRow(row []byte) bool {
	c.key = appendRowBound(c.key[:0], c.table.id, row)
	return c.forward(c.it.SeekGE(c.key))
}

func (c *keyCursor) SeekBefore(row []byte) bool {
	c.key = appendRowBound(c.key[:0], c.table.id, row)
	return c.backward(c.it.SeekLT(c.key))
}

func (c *keyCursor) SeekCell(row []byte, f *Family, qualifier string) bool {
	c.key = appendCellKey(c.key[:0], c.table, row, f, qualifier)
	return c.forward(c.it.SeekGE(c.key))
}

func (c *keyCursor) forward(valid bool) bool {
	for ; valid; valid = c.it.Next() {
		if c.decode() {
			return true
		}
	}
	return c.stop()
}

func (c *keyCursor) backward(valid bool) bool {
	for ; valid; valid = c.it.Prev() {
		if c.decode() {
			return true
		}
	}
	return c.stop()
}

func (c *keyCursor) stop() bool {
	if c.err == nil {
		c.err = c.it.Error()
	}
	return false
}

// decode reads the iterator's cell, and reports whether it is live.
func (c *keyCursor) decode() bool {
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
