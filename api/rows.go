package api

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "counterd/api/counterd/v1"
	"counterd/base/datum"
	"counterd/engine"
	"counterd/engine/scan"
)

const (
	// cellOverhead is about what a cell takes on the wire beside its key and value.
	cellOverhead = 24
	// recentColumns bounds the column names that a builder remembers.
	recentColumns = 256
)

// rowBuilder turns cells into the rows of a reply. After a reset it reuses its
// messages, so that a scan of counters allocates only the key of each row.
type rowBuilder struct {
	keysOnly bool
	rows     []*v1.Row
	size     int

	cells []*reusableCell
	// recent holds the name last seen at each place in a row. Rows tend to have the same columns.
	recent []columnName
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
	for _, cell := range b.cells {
		cell.Value, cell.ColumnBytes, cell.stringValue.StringValue = nil, nil, "" // which may be large
	}
	b.rows, b.cells, b.size = b.rows[:0], b.cells[:0], 0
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

// extend lengthens list by a message, which is one from before a reset if there is one.
func extend[T any](list []*T) ([]*T, *T) {
	if len(list) < cap(list) && list[:len(list)+1][len(list)] != nil {
		list = list[:len(list)+1]
	} else {
		list = append(list, new(T))
	}
	return list, list[len(list)-1]
}

func (b *rowBuilder) add(cell *engine.Cell, startsRow bool) error {
	row := b.last()
	if startsRow || row == nil {
		b.rows, row = extend(b.rows)
		row.Row, row.RowBytes, row.Cells, row.Partial = "", nil, row.Cells[:0], nil
		if utf8.Valid(cell.Row) {
			row.Row = string(cell.Row)
		} else {
			row.RowBytes = bytes.Clone(cell.Row)
		}
		b.size += len(cell.Row)
	}
	var message *reusableCell
	b.cells, message = extend(b.cells)
	message.Timestamp = cell.Time
	b.setColumn(&message.Cell, cell, len(row.Cells))
	row.Cells = append(row.Cells, &message.Cell)
	b.size += cellOverhead
	if b.keysOnly {
		return nil
	}
	b.size += len(cell.Value.Data)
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
	b.size += len(recent.name)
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
