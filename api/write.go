package api

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	v1 "counterd/api/counterd/v1"
	"counterd/api/increments"
	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/limits"
	"counterd/engine"
)

// Put implements TableService.
func (s *TableService) Put(ctx context.Context, request *v1.PutRequest) (*v1.PutResponse, error) {
	if err := reserveOps(ctx, len(request.Cells)); err != nil {
		return nil, err
	}
	ops, err := appendPut(make([]engine.Op, 0, len(request.Cells)), request)
	if err == nil {
		_, err = commit(ctx, s.Engine, ops, request.RequestId, request.Durability)
	}
	return &v1.PutResponse{}, err
}

// Delete implements TableService.
func (s *TableService) Delete(ctx context.Context, request *v1.DeleteRequest) (*v1.DeleteResponse, error) {
	size := countDeletes(request)
	if err := reserveOps(ctx, size); err != nil {
		return nil, err
	}
	ops, err := appendDelete(ctx, make([]engine.Op, 0, size), request)
	if err == nil {
		_, err = commit(ctx, s.Engine, ops, request.RequestId, request.Durability)
	}
	return &v1.DeleteResponse{}, err
}

// Batch implements TableService.
func (s *TableService) Batch(ctx context.Context, request *v1.BatchRequest) (*v1.BatchResponse, error) {
	size := 0
	for _, operation := range request.Operations {
		size += countOps(operation)
	}
	if err := reserveOps(ctx, size); err != nil {
		return nil, err
	}
	ops, starts := make([]engine.Op, 0, size), make([]int, len(request.Operations))
	for i, operation := range request.Operations {
		var err error
		starts[i] = len(ops)
		if ops, err = appendOperation(ctx, ops, operation); err != nil {
			return nil, fmt.Errorf("operations[%d]: %w", i, err)
		}
	}
	values, err := commit(ctx, s.Engine, ops, request.RequestId, request.Durability)
	if err != nil {
		return nil, err
	}
	results := newMessages[v1.IncrementResponse](len(request.Operations))
	for i, operation := range request.Operations {
		if increment := operation.GetIncrement(); increment != nil {
			answerIncrement(results[i], increment, values[starts[i]:])
		}
	}
	return &v1.BatchResponse{Results: results}, nil
}

// countOps returns how many of the engine's operations one of a batch becomes.
func countOps(operation *v1.Operation) int {
	switch kind := operation.Kind.(type) {
	case *v1.Operation_Delete:
		return countDeletes(kind.Delete)
	case *v1.Operation_Increment:
		return increments.CountOps(kind.Increment)
	}
	return max(len(operation.GetPut().GetCells()), 1)
}

func countDeletes(request *v1.DeleteRequest) int {
	return max(len(request.Columns)+len(request.ColumnsBytes), 1)
}

func appendOperation(ctx context.Context, ops []engine.Op, operation *v1.Operation) (_ []engine.Op, err error) {
	var part interface {
		GetRequestId() string
		GetDurability() v1.Durability
	}
	switch kind := operation.Kind.(type) {
	case *v1.Operation_Put:
		part = kind.Put
		ops, err = appendPut(ops, kind.Put)
	case *v1.Operation_Delete:
		part = kind.Delete
		ops, err = appendDelete(ctx, ops, kind.Delete)
	case *v1.Operation_Increment:
		part = kind.Increment
		ops, err = increments.AppendOps(ops, kind.Increment)
	default:
		return nil, fault.Invalid.Errorf("set one of put, delete and increment")
	}
	if part.GetRequestId() != "" || part.GetDurability() != v1.Durability_DURABILITY_UNSPECIFIED {
		return nil, fault.Invalid.Errorf("set requestId and durability on the batch, which lands whole")
	}
	return ops, err
}

func appendPut(ops []engine.Op, request *v1.PutRequest) ([]engine.Op, error) {
	row, err := textOrBytes("row", request.Row, request.RowBytes)
	if err != nil {
		return nil, err
	}
	if len(request.Cells) == 0 {
		return nil, fault.Invalid.Errorf(`no cell is named; set cells, as in [{"column":"family:qualifier","stringValue":"x"}]`)
	}
	for _, cell := range request.Cells {
		column, err := textOrBytes("column", cell.Column, cell.ColumnBytes)
		if err != nil {
			return nil, err
		}
		op := engine.Op{Kind: engine.OpPut, Table: request.Table, Row: row}
		op.Family, op.Qualifier = engine.SplitColumn(column)
		if op.Value, err = readValue(cell); err != nil {
			return nil, fmt.Errorf("column %.100q: %w", column, err)
		}
		if size := len(op.Value.Data); size > limits.MaxValueSize { // here, or the error would blame --memory
			return nil, fault.Limit.Errorf("column %.100q: a value of %d bytes is over the limit of %d", column, size, limits.MaxValueSize)
		}
		if cell.Timestamp != 0 {
			op.Time = &cell.Timestamp
		}
		ops = append(ops, op)
	}
	return ops, nil
}

func readValue(cell *v1.Cell) (datum.Value, error) {
	switch value := cell.Value.(type) {
	case *v1.Cell_IntValue:
		return datum.IntValue(value.IntValue), nil
	case *v1.Cell_StringValue:
		if !utf8.ValidString(value.StringValue) {
			return datum.Value{}, fault.Invalid.Errorf("stringValue is not UTF-8; use bytesValue")
		}
		return datum.Value{Kind: datum.KindString, Data: asBytes(value.StringValue)}, nil
	case *v1.Cell_BytesValue:
		return datum.BytesValue(value.BytesValue), nil
	case *v1.Cell_DoubleValue:
		return datum.DoubleValue(value.DoubleValue), nil
	case *v1.Cell_BoolValue:
		return datum.BoolValue(value.BoolValue), nil
	case *v1.Cell_DecimalValue:
		return datum.DecimalValue(value.DecimalValue)
	case *v1.Cell_TimeValue:
		if !value.TimeValue.IsValid() {
			return datum.Value{}, fault.Invalid.Errorf("timeValue must lie in the years 1 to 9999")
		}
		return datum.TimeValue(value.TimeValue.AsTime()), nil
	}
	return datum.Value{}, fault.Invalid.Errorf("set one of intValue, stringValue, bytesValue, doubleValue, boolValue, decimalValue and timeValue")
}

func appendDelete(ctx context.Context, ops []engine.Op, request *v1.DeleteRequest) ([]engine.Op, error) {
	row, err := textOrBytes("row", request.Row, request.RowBytes)
	if err != nil {
		return nil, err
	}
	prefix, err := textOrBytes("prefix", request.Prefix, request.PrefixBytes)
	columns := textsAndBytes(request.Columns, request.ColumnsBytes)
	switch {
	case err != nil:
		return nil, err
	case (row == "") == (prefix == ""):
		return nil, fault.Invalid.Errorf("set either row or prefix; TruncateTable deletes every row")
	case prefix != "" && len(columns) > 0:
		return nil, fault.Invalid.Errorf("a prefix deletes whole rows, so no columns may be named")
	case prefix != "":
		if err := reserve(ctx, 2*int64(len(prefix))); err != nil { // for its end
			return nil, err
		}
		return append(ops, engine.Op{Kind: engine.OpDeleteRange, Table: request.Table, Row: prefix, End: engine.PrefixEnd(prefix)}), nil
	case len(columns) == 0:
		return append(ops, engine.Op{Kind: engine.OpDeleteRow, Table: request.Table, Row: row}), nil
	}
	for _, column := range columns {
		op := engine.Op{Kind: engine.OpDeleteFamily, Table: request.Table, Row: row}
		var isCell bool
		if op.Family, op.Qualifier, isCell = strings.Cut(column, ":"); isCell {
			op.Kind = engine.OpDeleteCell
		}
		ops = append(ops, op)
	}
	return ops, nil
}
