package engine

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/limits"
	"counterd/base/sized"
)

// Limits on a write.
const (
	MaxOps           = 100_000
	MaxRequestIDSize = 256
)

// RequestWindow is how long a request id is remembered.
const RequestWindow = 24 * time.Hour

// Batch is everything that one commit does. It is plain data, and does the same wherever it is applied.
type Batch struct {
	// Time stamps the cells and decides which have expired; applying a batch reads no clock.
	// [Engine.Commit] sets it if it is zero.
	Time clock.Reading
	// Owner lets the batch write to the tables of that owner.
	Owner string
	// Async answers before the fsync. A crash may then lose the batch, whole.
	Async bool

	// Expect refuses the batch unless these keys hold these values (nil: none).
	Expect []State
	Writes []Write
	Runs   []Run
	State  []State
	// Spill, if set, has more runs. A commit that succeeds empties it.
	Spill *Spill

	// Screen has every write tried, even after one is refused. If any is refused or
	// repeated, nothing is applied, and the results come with [ErrScreened].
	Screen bool
}

// Write is a list of operations that take effect in order, all or none.
type Write struct {
	Ops []Op
	// Time, if set, is when the write was made, in Unix milliseconds. It stands
	// instead of the batch's time, so the write does the same however late it is applied.
	Time int64
	// RequestID makes a retry safe: a write with the same id and the same
	// operations in the same order does nothing and gets the first result.
	RequestID string
	// Body and Answer are for a request whose effect lies elsewhere in the
	// batch. Body identifies it beside Ops, and Answer is kept for [View.Recall].
	Body, Answer []byte
}

// Result is the outcome of a [Write].
type Result struct {
	// Values holds, for each OpAdd, the counter just after it; other entries are zero.
	Values []int64
	// Repeated is set if the request id had been applied before.
	Repeated bool
	// Err is why the write is refused, in a batch that has Screen.
	Err error
}

// OpKind says what an [Op] does.
type OpKind uint8

const (
	OpAdd          OpKind = iota // add Delta to a counter, within Min and Max
	OpPut                        // set a cell to Value
	OpDeleteCell                 // delete a cell
	OpDeleteFamily               // delete a row's cells in one family
	OpDeleteRow                  // delete a row
	OpDeleteRange                // delete the rows from Row up to End; empty bounds are open

	opExpire // delete a cell if it has expired
)

// Op is one operation. Rows and qualifiers may hold any bytes.
type Op struct {
	Kind                          OpKind
	Table, Row, Family, Qualifier string

	Delta int64
	// Min and Max refuse an addition that moves the counter past them. One that
	// moves back towards them is allowed, so lowering a cap never blocks a refund.
	Min, Max *int64

	Value datum.Value
	// Time, if set, stamps a put instead of the batch's time.
	Time *int64

	End string
}

func (op *Op) onColumn() bool { return op.Kind <= OpDeleteCell || op.Kind == opExpire }

// place names the operation's cell in an error.
func (op *Op) place() string {
	return fmt.Sprintf("column %.100q of row %.100q in table %q", op.Family+":"+op.Qualifier, op.Row, op.Table)
}

// check returns the family that the operation names, if it is valid for t.
func (op *Op) check(t *Table, owner string) (*Family, error) {
	if op.Kind != opExpire {
		if err := t.writableBy(owner); err != nil {
			return nil, err
		}
		if err := t.Usable(); err != nil {
			return nil, err
		}
	}
	switch {
	case t.inBlocks() && op.Kind != OpDeleteRange:
		return nil, fault.Precondition.Errorf("table %q has an owner, so it takes only runs and deletes of ranges", t.Name)
	case op.Row == "" && op.Kind != OpDeleteRange:
		return nil, fault.Invalid.Errorf("the row is empty")
	case len(op.Row) > limits.MaxRowSize:
		return nil, fault.Limit.Errorf("a row key of %d bytes is over the limit of %d", len(op.Row), limits.MaxRowSize)
	case len(op.Qualifier) > limits.MaxQualifierSize:
		return nil, fault.Limit.Errorf("a qualifier of %d bytes is over the limit of %d", len(op.Qualifier), limits.MaxQualifierSize)
	case len(op.Value.Data) > limits.MaxValueSize:
		return nil, fault.Limit.Errorf("a value of %d bytes is over the limit of %d", len(op.Value.Data), limits.MaxValueSize)
	case op.Kind == OpPut && op.Value.Kind == 0:
		return nil, fault.Invalid.Errorf("the put to %s has no value", op.place())
	case op.Time != nil && *op.Time < 0:
		return nil, fault.Invalid.Errorf("timestamp %d is negative", *op.Time)
	case op.Min != nil && op.Max != nil && *op.Min > *op.Max:
		return nil, fault.Invalid.Errorf("%s has a min of %d above its max of %d", op.place(), *op.Min, *op.Max)
	case op.Kind == OpDeleteRow || op.Kind == OpDeleteRange:
		return nil, nil
	}
	return t.Family(op.Family)
}

// CapError says that an addition would have passed a limit.
type CapError struct {
	Op Op
	// Value is what the counter holds.
	Value int64
}

func (e *CapError) Error() string {
	side, limit := "max", e.Op.Max
	if e.Op.Delta < 0 {
		side, limit = "min", e.Op.Min
	}
	return fmt.Sprintf("%s is %d: adding %d would pass its %s of %d", e.Op.place(), e.Value, e.Op.Delta, side, *limit)
}

// State is a record outside any table, such as a reader's position.
type State struct {
	Key string
	// Value replaces the record; nil deletes it.
	Value []byte
	// End, if set, deletes the records from Key up to End instead.
	End string
}

const digestSize = 16

// digest identifies what a write asks for. It is part of the stored format.
func (w *Write) digest() [digestSize]byte {
	var hash xxh3.Hasher
	buf := make([]byte, 0, 256)
	// A large field is hashed where it lies.
	addSized := func(field []byte) {
		if len(buf)+len(field) <= 4<<10 {
			buf = sized.Append(buf, field)
			return
		}
		_, _ = hash.Write(binary.AppendUvarint(buf, uint64(len(field)))) // it cannot fail
		_, _ = hash.Write(field)
		buf = buf[:0]
	}
	addSized(w.Body)
	for i := range w.Ops {
		op := &w.Ops[i]
		buf = binary.AppendVarint(append(buf, byte(op.Kind), byte(op.Value.Kind)), op.Delta)
		for _, text := range [...]string{op.Table, op.Row, op.Family, op.Qualifier, op.End} {
			buf = sized.Append(buf, text)
		}
		addSized(op.Value.Data)
		for _, n := range [...]*int64{op.Min, op.Max, op.Time} {
			if n == nil {
				buf = append(buf, 0)
			} else {
				buf = binary.AppendVarint(append(buf, 1), *n)
			}
		}
	}
	_, _ = hash.Write(buf)
	return hash.Sum128().Bytes()
}
