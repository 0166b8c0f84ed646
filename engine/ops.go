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
	"counterd/engine/runs"
)

// cellState is a cell as a commit sees it.
type cellState struct {
	kind datum.Kind // zero if there is no cell
	// isCounter says that count holds the value. Of any other, only the width is read.
	isCounter bool
	width     int32
	count     int64
	data      []byte // of a put, for kinds other than KindInt
	written   int64
}

func counterState(count, written int64) cellState {
	return cellState{kind: datum.KindInt, isCounter: true, count: count, written: written}
}

func newCellState(v datum.Value, written int64) cellState {
	if v.Kind == datum.KindInt {
		return counterState(v.Int(), written)
	}
	cell := cellState{kind: v.Kind, isCounter: v.IsCounter(), width: int32(len(v.Data)), data: v.Data, written: written}
	if cell.isCounter {
		cell.count, _ = v.Counter()
	}
	return cell
}

// decodeCell returns a stored cell without its data, which may be large, or no cell for nil.
func decodeCell(stored []byte) (cell cellState) {
	if stored != nil {
		cell = newCellState(decodeStored(stored))
		cell.data = nil
	}
	return cell
}

func (c *cellState) counter() (int64, error) {
	if !c.isCounter {
		return 0, datum.NotACounter(c.kind, int(c.width))
	}
	return c.count, nil
}

func (c *cellState) appendStored(dst []byte) []byte {
	if dst = appendStored(dst, datum.Value{Kind: c.kind, Data: c.data}, c.written); c.kind == datum.KindInt {
		dst = binary.AppendVarint(dst, c.count)
	}
	return dst
}

// setIn writes the cell straight into a batch's buffer.
func (c *cellState) setIn(batch *pebble.Batch, key []byte) {
	var room [1 + 2*binary.MaxVarintLen64]byte
	head := *c
	head.data = nil
	stored := head.appendStored(room[:0])
	op := batch.SetDeferred(len(key), len(stored)+len(c.data))
	copy(op.Key, key)
	copy(op.Value[copy(op.Value, stored):], c.data)
	_ = op.Finish()
}

// slot is one locked key of a commit.
type slot struct {
	key    []byte
	table  *Table
	family *Family
	column *column
	slotState
	deferred bool // written to the redo record
	existed  bool // a read found a stored cell, expired or not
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

// runWrite runs a write in memory, and leaves the slots as they were if it fails.
func (c *commit) runWrite(w *Write, result *Result) (err error) {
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
	following := c.slotOf[keys:]
	c.undo = c.undo[:0]
	defer func() {
		c.slotOf = following
		if err != nil {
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
			return c.repeat(receipt, w, result.Values)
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
		c.put(receipt, encodeReceipt(w, result.Values), c.now.Now)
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

// repeat gives a write the values in the receipt of its first run.
func (c *commit) repeat(receipt *slot, w *Write, values []int64) error {
	data := receipt.data
	if !receipt.dirty {
		stored, err := c.read(receipt.key)
		if err != nil {
			return err
		}
		value, _ := decodeStored(stored)
		data = value.Data
	}
	_, err := decodeReceipt(data, w, values)
	return err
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
	if alive {
		var err error
		if before, err = s.counter(); err != nil {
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
	c.set(s, counterState(after, written))
	return after, nil
}

func (c *commit) put(s *slot, v datum.Value, written int64) { c.set(s, newCellState(v, written)) }

func (c *commit) set(s *slot, cell cellState) {
	if c.Screen { // otherwise no write follows a failure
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
		s.cellState, s.known, s.existed = cell, true, cell.kind != 0
		return nil
	}
	stored, err := c.read(s.key)
	s.cellState, s.known, s.existed = decodeCell(stored), err == nil, stored != nil
	return err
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
	if t.inBlocks() {
		c.deletes = append(c.deletes, rangeDelete{t, runs.Range{Start: []byte(op.Row), End: []byte(op.End)}})
		return
	}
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

// pointDeleteBytes is how many bytes of keys a commit may delete one by one, given its number of spans.
func pointDeleteBytes(spans int) int { return min(spans*16<<10, 1<<20) + spans*128 }

// erase deletes the stored cells of the commit's spans: one by one while they
// are few, because many small range deletes slow every read.
func (c *commit) erase(batch *pebble.Batch) error {
	const few = 256
	room := pointDeleteBytes(len(c.erased))
	for _, erased := range c.erased {
		if err := c.openReader(); err != nil {
			return err
		}
		it := c.reader
		for n, more := 0, it.SeekGE(erased.start); more && bytes.Compare(it.Key(), erased.end) < 0; n, more = n+1, it.Next() {
			if room -= len(it.Key()); n == few || room < 0 {
				c.emptied = append(c.emptied, erased)
				_ = batch.DeleteRange(erased.start, erased.end, nil)
				break
			}
			_ = batch.Delete(it.Key(), nil)
		}
		if err := it.Error(); err != nil {
			return err
		}
	}
	return nil
}
