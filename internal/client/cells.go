package client

import (
	"encoding/json"
	"strconv"
	"time"
	"unicode/utf8"

	pb "counterd/api/counterd/v1"
	"counterd/base/hbytes"
	"counterd/internal/output"
)

// RowKey returns a row's key, whichever field holds it.
func RowKey(row *pb.Row) string { return row.GetRow() + string(row.GetRowBytes()) }

// ColumnName returns a cell's family:qualifier, whichever field holds it.
func ColumnName(cell *pb.Cell) string { return cell.GetColumn() + string(cell.GetColumnBytes()) }

// CellText returns a cell's type and its formatted value. Bytes are escaped as in the shell.
func CellText(cell *pb.Cell) (kind, text string) {
	switch value := cell.GetValue().(type) {
	case *pb.Cell_IntValue:
		return "int", strconv.FormatInt(value.IntValue, 10)
	case *pb.Cell_StringValue:
		return "string", value.StringValue
	case *pb.Cell_BytesValue:
		return "bytes", hbytes.Escape(value.BytesValue)
	case *pb.Cell_DoubleValue:
		return "double", strconv.FormatFloat(value.DoubleValue, 'g', -1, 64)
	case *pb.Cell_BoolValue:
		return "bool", strconv.FormatBool(value.BoolValue)
	case *pb.Cell_DecimalValue:
		return "decimal", value.DecimalValue
	case *pb.Cell_TimeValue:
		return "time", value.TimeValue.AsTime().Format(time.RFC3339Nano)
	case *pb.Cell_UniqueValue:
		return "unique", strconv.FormatInt(value.UniqueValue.GetCount(), 10)
	}
	return "", ""
}

// AppendCellColumns appends a cell's row, column, timestamp, type and value, to be printed.
func AppendCellColumns(dst []output.Cell, row string, cell *pb.Cell) []output.Cell {
	kind, value := ValueCells(cell)
	return append(dst, KeyCell(row), KeyCell(ColumnName(cell)), output.Time(time.UnixMilli(cell.GetTimestamp())), kind, value)
}

// KeyCell escapes a key that is not UTF-8, which JSON could not hold.
func KeyCell(key string) output.Cell {
	if !utf8.ValidString(key) {
		key = hbytes.Escape(key)
	}
	return output.Text(key)
}

// ValueCells returns the name of a cell's type, and its value.
func ValueCells(cell *pb.Cell) (kind, value output.Cell) {
	name, text := CellText(cell)
	switch name {
	case "":
		return kind, value
	case "int", "unique", "bool":
		return output.Text(name), output.Number(text)
	case "double", "decimal":
		// NaN and a decimal written as "+1" are no JSON numbers.
		if json.Valid([]byte(text)) {
			return output.Text(name), output.Number(text)
		}
	}
	return output.Text(name), output.Text(text)
}
