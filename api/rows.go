package api

import (
	"bytes"
	"fmt"
	"unicode/utf8"
	"unsafe"

	"google.golang.org/protobuf/types/known/timestamppb"

	"counterd/api/codec"
	v1 "counterd/api/counterd/v1"
	"counterd/base/datum"
	"counterd/engine"
	"counterd/engine/scan"
)

const (
	// cellOverhead is about what a cell takes on the wire beside its key and value.
	cellOverhead = 24
	// A builder remembers up to recentColumns column names, of up to recentNameBytes each.
	recentColumns   = 256
	recentNameBytes = 128

	// What a row and a cell take in memory beside their keys and values, with their
	// places in lists that grow. A value of a less common kind takes boxMemory more.
	rowMemory  = int64(unsafe.Sizeof(v1.Row{})) + 32
	cellMemory = int64(unsafe.Sizeof(reusableCell{})) + 48
	boxMemory  = 128
)

// rowBuilder turns cells into the rows of a reply. After a reset it reuses its
// messages, so that a scan of counters allocates only the key of each row.
type rowBuilder struct {
	keysOnly bool
	rows     []*v1.Row
	footprint
	// reserved is how much of the call's reservation is for this builder.
	reserved int64

	cells []*reusableCell
	// messages points at the cells, and each row's list is a part of it.
	messages []*v1.Cell
	// recent holds the name last seen at each place in a row. Rows tend to have the same columns.
	recent []columnName
}

// footprint is about what some cells take on the wire, and in memory.
type footprint struct {
	size   int
	memory int64
}

type columnName struct {
	family *engine.Family
	name   string // family:qualifier
	isText bool
}

type reusableCell struct {
	v1.Cell
	intValue    v1.Cell_IntValue
	stringValue v1.Cell_StringValue
}

func (b *rowBuilder) reset() {
	// The messages stay, and must not keep anything large alive.
	for _, row := range b.rows {
		row.Row, row.RowBytes, row.Cells, row.Partial = "", nil, nil, nil
	}
	for _, cell := range b.cells {
		cell.Column, cell.ColumnBytes, cell.Value, cell.stringValue.StringValue = "", nil, nil, ""
	}
	b.rows, b.cells, b.messages, b.footprint = b.rows[:0], b.cells[:0], b.messages[:0], footprint{}
}

// with returns the builder's footprint once a cell is added.
func (b *rowBuilder) with(cell *engine.Cell, startsRow bool) footprint {
	size, memory := len(cell.Family.Name)+1+len(cell.Qualifier), cellMemory
	if startsRow || len(b.rows) == 0 {
		size, memory = size+len(cell.Row), memory+rowMemory
	}
	switch kind := cell.Value.Kind; {
	case b.keysOnly:
	case kind == datum.KindInt || kind == datum.KindString:
		size += len(cell.Value.Data)
	case kind == datum.KindUnique: // only its count is sent
		memory += boxMemory
	default:
		size, memory = size+len(cell.Value.Data), memory+boxMemory
	}
	return footprint{b.size + size + cellOverhead, b.memory + memory + int64(size)}
}

// shortfall returns how much more than is reserved the builder needs to reach a footprint, and to be encoded.
func (b *rowBuilder) shortfall(next footprint) int64 {
	return next.memory + codec.EncodeMemory(next.size) - b.reserved
}

func (b *rowBuilder) last() *v1.Row {
	if len(b.rows) == 0 {
		return nil
	}
	return b.rows[len(b.rows)-1]
}

// position is the place after the last row or, if that is partial, after its last cell.
func (b *rowBuilder) position(partial bool) scan.Position {
	row := b.last()
	position := scan.Position{Row: row.Row + string(row.RowBytes)}
	if cell := row.Cells[len(row.Cells)-1]; partial {
		position.Column = cell.Column + string(cell.ColumnBytes)
	}
	return position
}

// extend appends a message to list. It reuses one from before a reset if there
// is any, and otherwise allocates several at once.
func extend[T any](list []*T) ([]*T, *T) {
	n := len(list)
	if n == cap(list) || list[:n+1][n] == nil {
		messages := make([]T, min(n/8+1, 64))
		for i := range messages {
			list = append(list, &messages[i])
		}
	}
	return list[:n+1], list[:n+1][n]
}

// add adds a cell, for which [rowBuilder.with] has returned next.
func (b *rowBuilder) add(cell *engine.Cell, startsRow bool, next footprint) error {
	b.footprint = next
	row := b.last()
	if startsRow || row == nil {
		b.rows, row = extend(b.rows)
		if utf8.Valid(cell.Row) {
			row.Row = string(cell.Row)
		} else {
			row.RowBytes = bytes.Clone(cell.Row)
		}
	}
	var message *reusableCell
	b.cells, message = extend(b.cells)
	message.Timestamp = cell.Time
	b.setColumn(&message.Cell, cell, len(row.Cells))
	b.messages = append(b.messages, &message.Cell)
	row.Cells = b.messages[len(b.messages)-len(row.Cells)-1:]
	if b.keysOnly {
		return nil
	}
	if !message.setValue(cell.Value) {
		return fmt.Errorf("counter %.100q of row %.100q: %w", cell.Qualifier, cell.Row, datum.ErrSpoilt)
	}
	return nil
}

func (b *rowBuilder) setColumn(message *v1.Cell, cell *engine.Cell, place int) {
	if place %= recentColumns; place == len(b.recent) {
		b.recent = append(b.recent, columnName{})
	}
	recent := &b.recent[place]
	if recent.family != cell.Family || recent.name[len(cell.Family.Name)+1:] != string(cell.Qualifier) {
		*recent = columnName{cell.Family, cell.Family.Name + ":" + string(cell.Qualifier), utf8.Valid(cell.Qualifier)}
	}
	if message.Column = recent.name; !recent.isText {
		message.Column, message.ColumnBytes = "", []byte(recent.name)
	}
	if len(recent.name) > recentNameBytes {
		*recent = columnName{}
	}
}

// setValue reports whether the value has a form in the API.
func (c *reusableCell) setValue(value datum.Value) bool {
	switch value.Kind {
	case datum.KindInt:
		c.intValue.IntValue, c.Value = value.Int(), &c.intValue
	case datum.KindString:
		c.stringValue.StringValue, c.Value = string(value.Data), &c.stringValue
	case datum.KindBytes:
		c.Value = &v1.Cell_BytesValue{BytesValue: bytes.Clone(value.Data)}
	case datum.KindDouble:
		c.Value = &v1.Cell_DoubleValue{DoubleValue: value.Double()}
	case datum.KindBool:
		c.Value = &v1.Cell_BoolValue{BoolValue: value.Bool()}
	case datum.KindDecimal, datum.KindSum, datum.KindMin, datum.KindMax:
		c.Value = &v1.Cell_DecimalValue{DecimalValue: value.String()}
	case datum.KindTime:
		c.Value = &v1.Cell_TimeValue{TimeValue: timestamppb.New(value.Time())}
	case datum.KindUnique:
		count, estimated := value.Uniques()
		c.Value = &v1.Cell_UniqueValue{UniqueValue: &v1.Unique{Count: count, Estimated: estimated}}
	default:
		return false
	}
	return true
}
