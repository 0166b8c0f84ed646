// Package increments turns Increment requests into the engine's operations, so
// that a request means the same over RPC and in a stream.
package increments

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protojson"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/base/suggest"
	"counterd/engine"
)

// Columns appends the request's columns in the order of their
// operations, which must be the same in a retry.
func Columns(columns []string, request *v1.IncrementRequest) []string {
	if len(request.Columns) == 0 {
		return append(columns, request.Column)
	}
	columns = slices.Grow(columns, len(request.Columns))
	for column := range request.Columns {
		columns = append(columns, column)
	}
	slices.Sort(columns)
	return columns
}

// CountOps returns how many operations AppendOps appends.
func CountOps(request *v1.IncrementRequest) int { return max(len(request.Columns), 1) }

// AppendOps appends an operation for each of the request's columns.
func AppendOps(ops []engine.Op, request *v1.IncrementRequest) ([]engine.Op, error) {
	switch {
	case request.Row != "" && len(request.RowBytes) > 0:
		return nil, fault.Invalid.Errorf("set row or rowBytes, not both")
	case len(request.Columns) > engine.MaxOps:
		return nil, fault.Limit.Errorf("an increment of %d columns is over the limit of %d", len(request.Columns), engine.MaxOps)
	case len(request.Columns) > 0 && (request.Column != "" || request.Delta != 0):
		return nil, fault.Invalid.Errorf("set columns, or column and delta, not both")
	case len(request.Columns) == 0 && request.Column == "":
		return nil, fault.Invalid.Errorf(`no column is named; set columns, as in {"family:qualifier":1}`)
	}
	columns := Columns(make([]string, 0, 8), request)
	for column := range request.Limits {
		if _, found := slices.BinarySearch(columns, column); !found {
			return nil, fault.Invalid.Errorf("limits names column %.100q, which is not incremented", column)
		}
	}
	row := cmp.Or(request.Row, unsafe.String(unsafe.SliceData(request.RowBytes), len(request.RowBytes))) // a copy would not be charged
	for _, column := range columns {
		op := engine.Op{Table: request.Table, Row: row, Delta: request.Delta + request.Columns[column]}
		op.Family, op.Qualifier = engine.SplitColumn(column)
		if limit := request.Limits[column]; limit != nil {
			op.Min, op.Max = limit.Min, limit.Max
		}
		ops = append(ops, op)
	}
	return ops, nil
}

// ParseRecord reads a stream's record, a request in JSON, that may write to tables.
func ParseRecord(text []byte, tables []string) (engine.Write, error) {
	var request v1.IncrementRequest
	if err := protojson.Unmarshal(text, &request); err != nil {
		return engine.Write{}, fmt.Errorf("not an Increment request: %w", err)
	}
	if len(request.Limits) > 0 {
		return engine.Write{}, errors.New("a record cannot carry limits, since nobody would hear the refusal; call Increment instead")
	}
	if !slices.Contains(tables, request.Table) {
		return engine.Write{}, fmt.Errorf("the stream does not list table %.100q; %s", request.Table, suggest.Hint(request.Table, tables))
	}
	ops, err := AppendOps(nil, &request)
	return engine.Write{Ops: ops, RequestID: request.RequestId}, err
}
