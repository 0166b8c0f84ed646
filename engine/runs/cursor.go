package runs

import (
	"bytes"
	"slices"

	"counterd/base/block"
	"counterd/base/datum"
)

// Cursor walks a table's rows in order, either way, with their cells merged.
type Cursor struct {
	// Row is the current row's key, until the next move.
	Row []byte

	heads []head
	queue queue
	cells []Cell
	// sources are the cells of the current row in every run.
	sources       []source
	data, scratch []byte
	total         datum.Total
}

// Cell is one of a row's.
type Cell struct {
	Column []byte
	Value  datum.Value
	// Written is as in [Entry].
	Written int64
}

type source struct {
	*head
	column *block.Column
}

// Cursor returns one that is on no row yet.
func (r *Reader) Cursor(list List) *Cursor {
	c := &Cursor{heads: make([]head, len(list))}
	for i := range list {
		c.heads[i].r, c.heads[i].run = r, &list[i]
	}
	return c
}

// Seek moves to the first row that is not before one.
func (c *Cursor) Seek(row []byte) bool { return c.restart(1, row, (*head).seek) }

// SeekBefore moves to the last row that is before one. Empty stands for the end.
func (c *Cursor) SeekBefore(row []byte) bool {
	return c.restart(-1, row, func(h *head, row []byte) {
		if len(row) == 0 {
			row = append(slices.Clip(h.run.Last), 0)
		}
		h.seekBefore(row)
	})
}

func (c *Cursor) restart(direction int, row []byte, seek func(*head, []byte)) bool {
	c.queue = queue{c.queue.heads[:0], direction}
	for i := range c.heads {
		seek(&c.heads[i], row)
		c.queue.push(&c.heads[i])
	}
	return c.arrive()
}

func (c *Cursor) arrive() bool {
	if len(c.queue.heads) == 0 || c.heads[0].r.err != nil {
		return false
	}
	c.Row = append(c.Row[:0], c.queue.heads[0].key...)
	return true
}

// Step moves from the current row to the next, or with -1 to the one before.
func (c *Cursor) Step(by int) bool {
	switch q := &c.queue; {
	case by == q.direction:
		for len(q.heads) > 0 && bytes.Equal(q.heads[0].key, c.Row) {
			q.heads[0].step(by)
			q.settle()
		}
		return c.arrive()
	case by > 0:
		return c.Seek(append(c.Row, 0))
	}
	return c.SeekBefore(c.Row)
}

// Cells returns those of the current row in order of column, until the next move. After an error it has none.
func (c *Cursor) Cells() []Cell {
	c.sources, c.cells, c.data = c.sources[:0], c.cells[:0], c.data[:0]
	sharing := 0
	for _, h := range c.queue.heads {
		if sharing++; sharing > 1 && !bytes.Equal(h.key, c.Row) {
			sharing--
			break
		}
		if !h.load() {
			return nil
		}
		for i := range h.block.Columns {
			c.sources = append(c.sources, source{h, &h.block.Columns[i]})
		}
	}
	if sharing > 1 {
		slices.SortFunc(c.sources, func(a, b source) int { return bytes.Compare(a.column.Name, b.column.Name) })
	}
	for rest := c.sources; len(rest) > 0; {
		n := 1
		for sharing > 1 && n < len(rest) && bytes.Equal(rest[n].column.Name, rest[0].column.Name) {
			n++
		}
		if cell := c.merge(rest[:n]); cell.Value.Kind != 0 {
			c.cells = append(c.cells, cell)
		}
		rest = rest[n:]
	}
	return c.cells
}

// merge returns the cell that some runs have parts of.
func (c *Cursor) merge(parts []source) Cell {
	first, start := parts[0], len(c.data)
	cell := Cell{Column: first.column.Name, Written: first.entry.Written}
	if len(parts) == 1 {
		if cell.Value = first.block.Value(first.column, first.at, &c.scratch); !first.column.IsRaw() {
			c.data = append(c.data, cell.Value.Data...)
			cell.Value.Data = c.data[start:]
		}
		return cell
	}
	c.total.Reset()
	for _, part := range parts {
		part.block.Fold(part.column, part.at, &c.total)
		cell.Written = max(cell.Written, part.entry.Written)
	}
	c.data = c.total.AppendData(c.data)
	cell.Value = datum.Value{Kind: c.total.Kind, Data: c.data[start:]}
	return cell
}
