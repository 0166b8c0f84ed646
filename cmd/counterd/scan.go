package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/base/hbytes"
	"counterd/counters/event"
	"counterd/internal/client"
	"counterd/internal/output"
	"counterd/internal/shell/syntax"
)

func init() { register[scanCmd](groupData, "scan", "Print a table's cells in order.") }

// cellFlags are embedded in every command that reads part of a table.
type cellFlags struct {
	StartRow string   `placeholder:"ROW" group:"Selection:" help:"The first row."`
	StopRow  string   `placeholder:"ROW" group:"Selection:" help:"The row to stop before."`
	Prefix   []string `sep:"none" group:"Selection:" help:"Only rows that start with this; may be repeated."`
	Column   []string `sep:"none" placeholder:"F[:Q]" group:"Selection:" help:"Only this family or column; may be repeated."`
	Since    string   `placeholder:"TIME" group:"Selection:" help:"Only cells last written at or after this: a date, a time (UTC unless it says), or Unix seconds or milliseconds."`
	Before   string   `placeholder:"TIME" group:"Selection:" help:"Only cells last written before this."`
	Filter   string   `group:"Selection:" help:"An HBase filter string, such as \"ValueFilter(>, 'number:100')\"."`
	Escaped  bool     `group:"Selection:" help:"Read \\xHH in rows, prefixes and columns as one byte."`
}

// fill sets the fields of request that the flags stand for.
func (f *cellFlags) fill(request *v1.ScanRequest) error {
	var faults []error
	key := func(text string) []byte {
		if !f.Escaped {
			return []byte(text)
		}
		data, err := hbytes.Unescape(text)
		faults = append(faults, err)
		return data
	}
	millis := func(flag, text string) int64 {
		ms, err := parseTimestamp(text)
		if err != nil {
			faults = append(faults, fmt.Errorf("%s %q: want a time such as 2026-12-01, 2026-12-01T10:00:00Z or 1796119200000", flag, text))
		}
		return ms
	}
	request.StartRowBytes, request.StopRowBytes = key(f.StartRow), key(f.StopRow)
	for _, prefix := range f.Prefix {
		request.PrefixesBytes = append(request.PrefixesBytes, key(prefix))
	}
	for _, column := range f.Column {
		request.ColumnsBytes = append(request.ColumnsBytes, key(column))
	}
	request.TimeRange = &v1.TimeRange{}
	if f.Since != "" {
		request.TimeRange.Min = millis("--since", f.Since)
	}
	if f.Before != "" {
		request.TimeRange.Max = new(millis("--before", f.Before))
	}
	if filter, err := syntax.ParseFilter(f.Filter); err != nil {
		faults = append(faults, fmt.Errorf("--filter: %w", err))
	} else {
		filter.Apply(request)
	}
	if err := errors.Join(faults...); err != nil {
		return misuse{err}
	}
	return nil
}

// parseTimestamp reads a time as an event's is read, or as 20261201. A number
// too small for that is milliseconds, as the shell's put takes them.
func parseTimestamp(text string) (ms int64, err error) {
	if day, err := time.Parse("20060102", text); err == nil {
		return day.UnixMilli(), nil
	}
	if ms, err = event.ParseTime([]byte(text), time.UTC); err != nil {
		return strconv.ParseInt(text, 10, 64)
	}
	return ms, nil
}

type scanCmd struct {
	Table    string `arg:"" help:"A table or a rollup."`
	Reversed bool   `help:"Go from high rows to low; --start-row is then the high bound."`
	Limit    int64  `placeholder:"ROWS" help:"Stop after this many rows, and print how to go on."`
	Resume   string `placeholder:"TOKEN" help:"Go on where an earlier scan stopped."`
	KeysOnly bool   `help:"Leave the values out."`
	cellFlags
	formatFlag
	clientFlags
}

func (cmd *scanCmd) Run(ctx context.Context, std *stdio) error {
	request := &v1.ScanRequest{Table: cmd.Table, Reversed: cmd.Reversed, Limit: cmd.Limit, ResumeToken: cmd.Resume, KeysOnly: cmd.KeysOnly}
	if err := cmd.fill(request); err != nil {
		return err
	}
	c, err := cmd.connect()
	if err != nil {
		return err
	}
	defer c.Close()

	rows, started := cmd.printer(std, "row", "column", "timestamp", "type", "value"), false
	var columns []output.Cell
	token, err := c.Scan(ctx, request, func(row *v1.Row) error {
		started = true
		for _, cell := range row.GetCells() {
			columns = client.AppendCellColumns(columns[:0], client.RowKey(row), cell)
			if err := rows.Row(columns...); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && !started {
		return err // without the header
	}
	err = errors.Join(err, rows.Close())
	if token != "" {
		std.note("To go on from here, add --resume %s", token)
	}
	return err
}
