package engine

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/base/fault"
)

// cellState is a cell as a commit sees it.
type cellState struct {
	kind    datum.Kind // zero if there is no cell
	count   int64
	data    []byte // for kinds other than KindInt
	written int64
}

func (c *cellState) appendStored(dst []byte) []byte {
	if dst = appendStored(dst, datum.Value{Kind: c.kind, Data: c.data}, c.written); c.kind == datum.KindInt {
		dst = binary.AppendVarint(dst, c.count)
	}
	return dst
}

// slot is one locked key of a commit.
type slot struct {
	key    []byte
	table  *Table
	family *Family
	column *column
	slotState
	deferred bool // written to the redo record
	// deletes is the table's delete count when a read missed the cache.
	deletes uint64
}

type slotState struct {
	cellState
	known bool // cellState has been read or set
	dirty bool
}

// undo takes back one change to a slot.
type undo struct {
	slot *slot
	slotState
}

// span is a range of keys that a commit deletes.
type span struct {
	table      *Table
	start, end []byte
}

// nextSlot returns the slot of the next key that plan met.
func (c *commit) nextSlot() *slot {
	s := &c.slots[c.slotOf[0]]
	c.slotOf = c.slotOf[1:]
	return s
}

// runWrite runs a write in memory, and leaves no trace if it fails.
func (c *commit) runWrite(w *Write, earlier []Result, result *Result) (err error) {
	if c.now = c.Time; w.Time != 0 {
		c.now = clock.At(w.Time)
	}
	keys := 0
	for i := range w.Ops {
		if w.Ops[i].onColumn() {
			keys++
		}
	}
	var receipt *slot
	if w.RequestID != "" {
		receipt = c.nextSlot()
	}
	following, erased := c.slotOf[keys:], len(c.erased)
	c.undo = c.undo[:0]
	defer func() {
		c.slotOf = following
		if err != nil {
			c.erased = c.erased[:erased]
			for _, u := range slices.Backward(c.undo) {
				u.slot.slotState = u.slotState
			}
		}
	}()

	result.Values = make([]int64, len(w.Ops))
	if receipt != nil {
		if err := c.load(receipt); err != nil {
			return err
		}
		if c.alive(receipt) {
			result.Repeated = true
			_, err := decodeReceipt(receipt.data, w, result.Values)
			return err
		}
	}
	var idle []int // operations that changed nothing
	for i := range w.Ops {
		changed, err := c.runOp(&w.Ops[i], &result.Values[i])
		if err != nil {
			return err
		}
		if !changed {
			idle = append(idle, i)
		}
	}
	if receipt != nil {
		c.put(receipt, encodeReceipt(w, earlier, result.Values), c.now.Now)
	}
	for i := range w.Ops {
		if len(idle) > 0 && idle[0] == i {
			idle = idle[1:]
		} else if op := &w.Ops[i]; c.tableOf(op).Feed {
			c.changes.addOp(op, result.Values[i])
		}
	}
	return nil
}

func (c *commit) runOp(op *Op, value *int64) (changed bool, err error) {
	if !op.onColumn() {
		c.deleteSpan(op)
		return true, nil
	}
	switch s := c.nextSlot(); op.Kind {
	case OpAdd:
		*value, err = c.add(s, op)
	case OpPut:
		written := c.now.Now
		if op.Time != nil {
			written = *op.Time
		}
		c.put(s, op.Value, written)
	case OpDeleteCell:
		c.set(s, cellState{})
	case opExpire:
		if err := c.load(s); err != nil || s.kind == 0 || c.alive(s) {
			return false, err
		}
		c.set(s, cellState{})
	}
	return true, err
}

func (c *commit) add(s *slot, op *Op) (int64, error) {
	if err := c.load(s); err != nil {
		return 0, err
	}
	var before int64
	written, alive := c.now.Now, c.alive(s)
	if alive && written < c.Time.Now { // a write that is applied late must not shorten the cell's life
		written = max(written, min(s.written, c.Time.Now))
	}
	switch {
	case !alive:
	case s.kind == datum.KindInt:
		before = s.count
	default:
		var err error
		if before, err = (datum.Value{Kind: s.kind, Data: s.data}).Counter(); err != nil {
			return 0, fmt.Errorf("%s: %w", op.place(), err)
		}
	}
	after, fits := datum.AddInt64(before, op.Delta)
	if op.Delta > 0 && op.Max != nil && (!fits || after > *op.Max) || op.Delta < 0 && op.Min != nil && (!fits || after < *op.Min) {
		return 0, fault.Precondition.Errorf("%w", &CapError{*op, before})
	}
	if !fits {
		return 0, fault.OutOfRange.Errorf("%s is %d: adding %d would overflow an int64", op.place(), before, op.Delta)
	}
	c.set(s, cellState{kind: datum.KindInt, count: after, written: written})
	return after, nil
}

func newCellState(v datum.Value, written int64) cellState {
	if v.Kind == datum.KindInt {
		return cellState{kind: datum.KindInt, count: v.Int(), written: written}
	}
	return cellState{kind: v.Kind, data: v.Data, written: written}
}

func (c *commit) put(s *slot, v datum.Value, written int64) { c.set(s, newCellState(v, written)) }

func (c *commit) set(s *slot, cell cellState) {
	if c.Settle != nil { // otherwise a failure discards the whole commit
		c.undo = append(c.undo, undo{s, s.slotState})
	}
	s.slotState = slotState{cell, true, true}
}

func (c *commit) alive(s *slot) bool { return s.kind != 0 && !s.family.expired(s.written, c.now) }

// load makes a slot's cell known.
func (c *commit) load(s *slot) error {
	if s.known {
		return nil
	}
	if cell, known := s.column.cell(s.table); known {
		s.cellState, s.known = cell, true
		return nil
	}
	stored, err := c.read(s.key)
	s.cellState, s.known = decodeCell(stored), err == nil
	return err
}

// decodeCell returns a copy of a stored cell, or no cell for nil.
func decodeCell(stored []byte) (cell cellState) {
	if stored != nil {
		cell = newCellState(decodeStored(stored))
		cell.data = bytes.Clone(cell.data)
	}
	return cell
}

// publish shows an applied commit to readers of the column cache, all at once.
func (c *commit) publish(seqNum uint64) {
	c.e.columns.mu.Lock()
	for _, erased := range c.erased {
		erased.table.gate.deletes++
	}
	for i := range c.slots {
		s := &c.slots[i]
		if s.known {
			s.column.remember(s.table, s.cellState, seqNum)
		}
		if s.deferred {
			c.e.redo.hold(s.column)
		}
	}
	c.e.columns.mu.Unlock()
	if c.redoKey != nil {
		c.e.noteRedo(c.redoKey)
	}
}

// openReader opens the commit's iterator. That happens under the commit's
// locks, so it shows the last write to every locked key.
func (c *commit) openReader() (err error) {
	if c.reader == nil {
		c.reader, err = c.e.db.NewIter(pointReads)
	}
	return err
}

func (c *commit) read(key []byte) ([]byte, error) {
	if err := c.openReader(); err != nil {
		return nil, err
	}
	return seekExact(c.reader, key)
}

func (c *commit) deleteSpan(op *Op) {
	t := c.tableOf(op)
	erased := span{table: t, start: appendRowBound(nil, t.id, op.Row)}
	switch op.Kind {
	case OpDeleteRange:
		erased.end = appendEndBound(nil, t.id, op.End)
	case OpDeleteRow:
		erased.end = append(bytes.Clone(erased.start), 1)
	case OpDeleteFamily:
		family, _ := t.Family(op.Family)
		erased.start = append(erased.start, family.key...)
		erased.end = []byte(PrefixEnd(string(erased.start)))
	}
	c.erased = append(c.erased, erased)
	first, _ := slices.BinarySearchFunc(c.slots, erased.start, func(s slot, key []byte) int { return bytes.Compare(s.key, key) })
	for i := first; i < len(c.slots) && bytes.Compare(c.slots[i].key, erased.end) < 0; i++ {
		c.set(&c.slots[i], cellState{})
	}
}

// erase deletes a span's stored cells: one by one if they are few, because
// many small range deletes slow every read.
func (c *commit) erase(erased span, batch *pebble.Batch) error {
	const few = 256
	if err := c.openReader(); err != nil {
		return err
	}
	it := c.reader
	for n, more := 0, it.SeekGE(erased.start); more && bytes.Compare(it.Key(), erased.end) < 0; n, more = n+1, it.Next() {
		if n == few {
			c.emptied = append(c.emptied, erased)
			return batch.DeleteRange(it.Key(), erased.end, nil)
		}
		_ = batch.Delete(it.Key(), nil)
	}
	return it.Error()
}
