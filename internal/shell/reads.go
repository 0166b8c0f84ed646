package shell

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"connectrpc.com/connect"

	pb "counterd/api/counterd/v1"
	"counterd/base/hbytes"
	"counterd/base/suggest"
	"counterd/internal/client"
	"counterd/internal/shell/syntax"
)

// reading is what get, scan and count are asked to read, and how to show it.
type reading struct {
	args       *arguments
	request    *pb.ScanRequest
	filter     syntax.Filter
	converters map[string]converter // by column
	formatter  converter            // for the other columns
	maxLength  int64
}

func newReading(a *arguments) *reading {
	return &reading{args: a, request: &pb.ScanRequest{Table: a.table()}, converters: map[string]converter{}, formatter: toStringBinary}
}

// cellSettings are those of get.
func (r *reading) cellSettings() settings {
	a := r.args
	columns := func(p syntax.Pair) { r.addColumns(p.Value) }
	return a.ignoring(settings{
		"COLUMN":    columns,
		"COLUMNS":   columns,
		"FILTER":    func(p syntax.Pair) { r.setFilter(p.Value) },
		"FORMATTER": func(p syntax.Pair) { r.formatter = r.converter(p.Value.At, a.text(p.Value)) },
		"MAXLENGTH": func(p syntax.Pair) { r.maxLength = a.integer(p.Value) },
		"TIMESTAMP": func(p syntax.Pair) {
			at := min(a.integer(p.Value), math.MaxInt64-1)
			r.request.TimeRange = &pb.TimeRange{Min: at, Max: new(at + 1)}
		},
		"TIMERANGE": func(p syntax.Pair) {
			if len(p.Value.Items) != 2 {
				a.fail(p.Value.At, "expected [min, max] in milliseconds")
				return
			}
			r.request.TimeRange = &pb.TimeRange{Min: a.integer(p.Value.Items[0]), Max: new(a.integer(p.Value.Items[1]))}
		},
		"VERSIONS":       a.refusing(oneVersion, "1"),
		"RAW":            a.refusing("a deleted cell is gone", "false"),
		"AUTHORIZATIONS": a.refusing(noLabels),
	}, "ATTRIBUTES", "CONSISTENCY", "REGION_REPLICA_ID")
}

// rowSettings are those of scan and count.
func (r *reading) rowSettings() settings {
	a, request := r.args, r.request
	known := r.cellSettings()
	known["STARTROW"] = func(p syntax.Pair) { request.StartRowBytes = []byte(a.text(p.Value)) }
	known["STOPROW"] = func(p syntax.Pair) { request.StopRowBytes = []byte(a.text(p.Value)) }
	known["ENDROW"] = known["STOPROW"]
	known["LIMIT"] = func(p syntax.Pair) { request.Limit = max(0, a.integer(p.Value)) }
	known["REVERSED"] = func(p syntax.Pair) { request.Reversed = a.boolean(p.Value) }
	known["ROWPREFIXFILTER"] = func(p syntax.Pair) {
		for _, prefix := range items(p.Value) {
			request.PrefixesBytes = append(request.PrefixesBytes, []byte(a.text(prefix)))
		}
	}
	return a.ignoring(known, "ALL_METRICS", "BATCH", "CACHE", "CACHE_BLOCKS", "ISOLATION_LEVEL", "MAX_RESULT_SIZE", "METRICS", "READ_TYPE")
}

// A qualifier may hold colons, so only what looks like a converter is taken for one.
var columnWithConverter = regexp.MustCompile(`(?s)^[^:]*:.*:(to[A-Z]\w*|c\(.*\)\.\w+)$`)

func (r *reading) addColumns(list syntax.Value) {
	for _, value := range items(list) {
		column := r.args.text(value)
		if match := columnWithConverter.FindStringSubmatch(column); match != nil {
			column = strings.TrimSuffix(column, ":"+match[1])
			r.converters[column] = r.converter(value.At, match[1])
		}
		r.request.ColumnsBytes = append(r.request.ColumnsBytes, []byte(column))
	}
}

func (r *reading) converter(at syntax.Place, name string) converter {
	name = strings.TrimPrefix(name, "c(org.apache.hadoop.hbase.util.Bytes).")
	if converters[name] == nil {
		r.args.fail(at, "there is no converter %.80s; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(converters))))
	}
	return converters[name]
}

func (r *reading) setFilter(value syntax.Value) {
	var err error
	if r.filter, err = syntax.ParseFilter(r.args.text(value)); err != nil && r.args.err == nil {
		// The caret points into the filter; the line is that of the statement.
		if fault, ok := errors.AsType[*syntax.Error](err); ok {
			fault.At.Line, fault.Message = value.At.Line, "in the FILTER: "+fault.Message
		}
		r.args.err = err
	}
}

// showCell gives "timestamp=T, value=V".
func (r *reading) showCell(cell *pb.Cell) (string, error) {
	convert := r.converters[client.ColumnName(cell)]
	if convert == nil {
		convert = r.formatter
	}
	if cell.GetValue() == nil {
		convert = toStringBinary
	}
	value, err := convert(cell)
	if err != nil {
		return "", fmt.Errorf("convert %s: %w", hbytes.Escape(client.ColumnName(cell)), err)
	}
	text := "timestamp=" + strconv.FormatInt(cell.GetTimestamp(), 10) + ", value=" + value
	if r.maxLength > 0 && r.maxLength < int64(len(text)) {
		text = strings.ToValidUTF8(text[:r.maxLength], "")
	}
	return text, nil
}

// printCells prints a header, a line for each cell, and the number of rows.
func (s *Shell) printCells(r *reading, left, right string, line func(row, column, cell string) (string, string)) action {
	return func(ctx context.Context) error {
		r.filter.Apply(r.request)
		table := twoColumns{s.out, s.width()}
		if err := table.header(left, right); err != nil {
			return err
		}
		var rows int64
		_, err := s.client.Scan(ctx, r.request, func(row *pb.Row) error {
			key := hbytes.Escape(client.RowKey(row))
			for _, cell := range row.GetCells() {
				text, err := r.showCell(cell)
				if err == nil {
					err = table.row(line(key, hbytes.Escape(client.ColumnName(cell)), text))
				}
				if err != nil {
					return err
				}
			}
			if !row.GetPartial() {
				rows++
			}
			return ctx.Err()
		})
		if err == nil {
			s.printCount(rows)
		}
		return err
	}
}

func (s *Shell) printCount(rows int64) { s.printf("%d row(s)\n", rows) }

func (s *Shell) scan(a *arguments) action {
	r := newReading(a)
	a.options(r.rowSettings())
	return s.printCells(r, "ROW", "COLUMN+CELL", func(row, column, cell string) (string, string) {
		return row, "column=" + column + ", " + cell
	})
}

// get is a scan of one row, so that a row of any width streams.
func (s *Shell) get(a *arguments) action {
	r := newReading(a)
	r.request.StartRowBytes = a.row()
	r.request.StopRowBytes = append(slices.Clone(r.request.StartRowBytes), 0)
	for a.more() && !a.nextIs(syntax.Hash) {
		r.addColumns(a.next("a column"))
	}
	a.options(r.cellSettings())
	show := s.printCells(r, "COLUMN", "CELL", func(_, column, cell string) (string, string) { return column, cell })
	return func(ctx context.Context) error {
		// Only Get refuses a row that a rollup cannot have. With this filter it reads nothing.
		noRow := &pb.Filter{Row: &pb.Match{Operand: &pb.Match_Text{}}}
		_, err := s.client.Tables.Get(ctx, &pb.GetRequest{Table: r.request.Table, RowBytes: r.request.StartRowBytes, Filter: noRow})
		if connect.CodeOf(err) == connect.CodeInvalidArgument {
			return err
		}
		return show(ctx)
	}
}

func (s *Shell) count(a *arguments) action {
	r := newReading(a)
	var interval int64
	if a.nextIs(syntax.Integer) {
		interval = a.integer(a.next("an interval"))
	}
	known := r.rowSettings()
	known["INTERVAL"] = func(p syntax.Pair) { interval = a.integer(p.Value) }
	a.options(known)
	return func(ctx context.Context) error {
		r.filter.Apply(r.request)
		rows, err := s.countRows(ctx, r.request, interval)
		if err == nil {
			s.printCount(rows)
		}
		return err
	}
}

// countRows leaves the counting to the server, unless it must show progress or stop early.
func (s *Shell) countRows(ctx context.Context, scan *pb.ScanRequest, interval int64) (rows int64, err error) {
	if interval <= 0 && scan.Limit == 0 && !scan.Reversed {
		reply, err := s.client.Tables.Count(ctx, &pb.CountRequest{
			Table: scan.Table, StartRowBytes: scan.StartRowBytes, StopRowBytes: scan.StopRowBytes, PrefixesBytes: scan.PrefixesBytes,
			ColumnsBytes: scan.ColumnsBytes, TimeRange: scan.TimeRange, Filter: scan.Filter,
		})
		return reply.GetRows(), err
	}
	scan.KeysOnly, scan.FirstCellOnly = true, true
	_, err = s.client.Scan(ctx, scan, func(row *pb.Row) error {
		if rows++; interval <= 0 || rows%interval != 0 {
			return nil
		}
		s.printf("Current count: %d, row: %s\n", rows, hbytes.Escape(client.RowKey(row)))
		return s.out.Flush()
	})
	return rows, err
}

func (s *Shell) getCounter(a *arguments) action {
	request := &pb.GetCounterRequest{Table: a.table(), RowBytes: a.row(), Column: a.cell()}
	return func(ctx context.Context) error {
		reply, err := s.client.Counters.GetCounter(ctx, request)
		switch {
		case err != nil:
			return err
		case !reply.GetFound():
			s.printf("No counter found at specified coordinates\n")
		case reply.Decimal != nil:
			s.printf("COUNTER VALUE = %s\n", reply.GetDecimal())
		default:
			s.printf("COUNTER VALUE = %d\n", reply.GetValue())
		}
		return nil
	}
}
