package api

import (
	"errors"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/engine/scan"
)

// cellSelection is a request that picks cells within rows.
type cellSelection interface {
	sized
	GetColumns() []string
	GetColumnsBytes() [][]byte
	GetTimeRange() *v1.TimeRange
	GetFilter() *v1.Filter
}

// rowSelection is a request that picks rows too.
type rowSelection interface {
	cellSelection
	GetStartRow() string
	GetStartRowBytes() []byte
	GetStopRow() string
	GetStopRowBytes() []byte
	GetPrefixes() []string
	GetPrefixesBytes() [][]byte
}

func readCellSelection(request cellSelection) (spec scan.Spec, err error) {
	spec.Columns = textsAndBytes(request.GetColumns(), request.GetColumnsBytes())
	if timeRange := request.GetTimeRange(); timeRange != nil {
		spec.MinTime, spec.MaxTime = timeRange.Min, timeRange.Max
	}
	var reader filterReader
	spec.Filter = reader.filter(request.GetFilter())
	return spec, reader.err
}

func readRowSelection(request rowSelection) (scan.Spec, error) {
	spec, err := readCellSelection(request)
	var startErr, stopErr error
	spec.Start, startErr = textOrBytes("startRow", request.GetStartRow(), request.GetStartRowBytes())
	spec.Stop, stopErr = textOrBytes("stopRow", request.GetStopRow(), request.GetStopRowBytes())
	spec.Prefixes = textsAndBytes(request.GetPrefixes(), request.GetPrefixesBytes())
	return spec, errors.Join(err, startErr, stopErr)
}

// readScan returns what a scan asks for, except keys_only, which only shapes the reply.
func readScan(request *v1.ScanRequest) (scan.Spec, error) {
	spec, err := readRowSelection(request)
	if err != nil {
		return spec, err
	}
	spec.Reversed, spec.Limit, spec.FirstCellOnly = request.Reversed, request.Limit, request.FirstCellOnly
	spec.After, err = scan.ParseToken(request.ResumeToken, request.Table, request.Reversed)
	return spec, err
}

func textsAndBytes(texts []string, raw [][]byte) []string {
	for _, data := range raw {
		texts = append(texts, asString(data))
	}
	return texts
}

var operators = map[v1.Operator]scan.Op{
	v1.Operator_OPERATOR_UNSPECIFIED:      scan.Equal,
	v1.Operator_OPERATOR_EQUAL:            scan.Equal,
	v1.Operator_OPERATOR_NOT_EQUAL:        scan.NotEqual,
	v1.Operator_OPERATOR_LESS:             scan.Less,
	v1.Operator_OPERATOR_LESS_OR_EQUAL:    scan.LessOrEqual,
	v1.Operator_OPERATOR_GREATER:          scan.Greater,
	v1.Operator_OPERATOR_GREATER_OR_EQUAL: scan.GreaterOrEqual,
}

// filterReader translates a filter, and remembers the last error that it found.
type filterReader struct{ err error }

func (r *filterReader) filter(message *v1.Filter) *scan.Filter {
	if message == nil {
		return nil
	}
	filter := &scan.Filter{
		Row: r.match(message.Row), Family: r.match(message.Family), Qualifier: r.match(message.Qualifier), Value: r.match(message.Value),
	}
	for _, part := range message.All {
		filter.All = append(filter.All, r.filter(part))
	}
	for _, part := range message.Any {
		filter.Any = append(filter.Any, r.filter(part))
	}
	if test := message.Column; test != nil {
		column, err := textOrBytes("column", test.Column, test.ColumnBytes)
		if err != nil {
			r.err = err
		} else if test.Value == nil {
			r.err = fault.Invalid.Errorf("the filter on column %.100q needs a value to match", column)
		} else {
			filter.Column = &scan.ColumnMatch{Column: column, Value: *r.match(test.Value), Required: test.Required}
		}
	}
	return filter
}

func (r *filterReader) match(message *v1.Match) *scan.Match {
	if message == nil {
		return nil
	}
	op, known := operators[message.Op]
	if !known {
		r.err = fault.Invalid.Errorf("there is no operator %d", message.Op)
	}
	match := &scan.Match{Op: op}
	switch operand := message.Operand.(type) {
	case *v1.Match_Text:
		match.By, match.Operand = scan.Binary, operand.Text
	case *v1.Match_Binary:
		match.By, match.Operand = scan.Binary, asString(operand.Binary)
	case *v1.Match_Prefix:
		match.By, match.Operand = scan.Prefix, operand.Prefix
	case *v1.Match_PrefixBytes:
		match.By, match.Operand = scan.Prefix, asString(operand.PrefixBytes)
	case *v1.Match_Substring:
		match.By, match.Operand = scan.Substring, operand.Substring
	case *v1.Match_Regex:
		match.By, match.Operand = scan.Regex, operand.Regex
	case *v1.Match_Number:
		match.By, match.Operand = scan.Number, operand.Number
	default:
		r.err = fault.Invalid.Errorf("a match in the filter needs one of text, binary, prefix, prefixBytes, substring, regex and number")
	}
	return match
}
