// Package export writes one instant of a table or a rollup as CSV, TSV, JSON
// Lines, Parquet or text. Rows pass through as the server sends them, so memory does
// not grow with their number, and [ToFile] makes a file appear whole or not at all.
package export

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"strings"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/client"
	"counterd/internal/output"
)

// The formats.
const (
	CSV       = "csv"
	TSV       = "tsv"
	JSONLines = "jsonl"
	Parquet   = "parquet"
	Text      = "text"
)

// Options say how rows are written.
type Options struct {
	Format string
	// Raw leaves text untouched, even where a spreadsheet would run it or it would break a line of [Text].
	Raw bool
	// Null stands for a missing value in CSV and TSV.
	Null string
}

// rowWriter takes a cell for each column.
type rowWriter interface {
	Row(...output.Cell) error
	Close() error
}

// coverage is a rollup's zone and gaps, which its rows do not show. It is complete once the last row has come.
type coverage struct {
	zone string
	gaps []*v1.Gap
}

// writer takes a nil coverage for a plain table.
func (o Options) writer(w io.Writer, columns []*v1.ExportColumn, covered *coverage) rowWriter {
	if o.Format == Parquet {
		return newParquetWriter(w, columns, covered)
	}
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	printer := output.New(w, output.Format(o.Format), names...)
	printer.Raw, printer.Null = o.Raw, o.Null
	return printer
}

var lineBreakers = strings.NewReplacer("\\", `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

// writeText writes a cell in the [Text] format.
func (o Options) writeText(w *bufio.Writer, row, qualifier, value string) error {
	if !o.Raw {
		row, qualifier, value = lineBreakers.Replace(row), lineBreakers.Replace(qualifier), lineBreakers.Replace(value)
	}
	_, err := w.WriteString(row + "\t" + qualifier + ":" + value + "\n")
	return err
}

// Rollup writes a rollup's rows as plain columns. It returns their number, and the server's notes on them.
func Rollup(ctx context.Context, c *client.Client, request *v1.ExportRollupRequest, w io.Writer, o Options) (rows int64, notes []string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	request.Keys = o.Format == Text
	stream, err := c.Files.ExportRollup(ctx, request)
	defer func() {
		if cancel(); stream != nil { // first, or Close would read the rest
			_ = stream.Close()
		}
	}()
	if err != nil {
		return 0, nil, err
	} else if !stream.Receive() {
		return 0, nil, cmp.Or(stream.Err(), io.ErrUnexpectedEOF)
	}
	covered := &coverage{zone: stream.Msg().Zone}
	write, finish := o.rollupWriter(w, stream.Msg().Columns, covered)
	for more := true; more; more = stream.Receive() {
		for _, row := range stream.Msg().Rows {
			if err := write(row); err != nil {
				return rows, nil, err
			}
			rows++
		}
		notes, covered.gaps = append(notes, stream.Msg().Notes...), append(covered.gaps, stream.Msg().Gaps...)
	}
	if err := stream.Err(); err != nil {
		return rows, nil, err
	}
	return rows, notes, finish()
}

func (o Options) rollupWriter(w io.Writer, columns []*v1.ExportColumn, covered *coverage) (write func(*v1.ExportRow) error, finish func() error) {
	isCounter := func(i int) bool {
		return columns[i].Kind == v1.ExportColumn_KIND_COUNT || columns[i].Kind == v1.ExportColumn_KIND_DECIMAL
	}
	if o.Format == Text {
		text := output.Buffer(w)
		return func(row *v1.ExportRow) (err error) {
			for i, value := range row.Values {
				if err == nil && isCounter(i) && value != "" {
					err = o.writeText(text, row.Key, columns[i].Name, value)
				}
			}
			return err
		}, text.Flush
	}
	out, cells := o.writer(w, columns, covered), make([]output.Cell, len(columns))
	return func(row *v1.ExportRow) error {
		for i, value := range row.Values {
			if cells[i] = output.Text(value); isCounter(i) {
				cells[i] = output.Number(value)
			}
		}
		for _, i := range row.Missing {
			cells[i] = output.Cell{}
		}
		return out.Row(cells...)
	}, out.Close
}

// cellColumns are those of [client.AppendCellColumns], and a counter's value again as a number.
var cellColumns = []*v1.ExportColumn{
	{Name: "row", Kind: v1.ExportColumn_KIND_TEXT}, {Name: "column", Kind: v1.ExportColumn_KIND_TEXT},
	{Name: "timestamp", Kind: v1.ExportColumn_KIND_TIME}, {Name: "type", Kind: v1.ExportColumn_KIND_TEXT},
	{Name: "value", Kind: v1.ExportColumn_KIND_TEXT}, {Name: "counter", Kind: v1.ExportColumn_KIND_COUNT},
}

// Table writes a row for each cell that a scan finds, and returns their number.
func Table(ctx context.Context, c *client.Client, table *v1.Table, request *v1.ScanRequest, w io.Writer, o Options) (cells int64, err error) {
	write, finish := o.cellWriter(w, spansFamilies(table, request))
	_, err = c.Scan(ctx, request, func(row *v1.Row) error {
		for _, cell := range row.Cells {
			if err := write(client.RowKey(row), cell); err != nil {
				return err
			}
			cells++
		}
		return nil
	})
	if err != nil {
		return cells, err
	}
	return cells, finish()
}

func (o Options) cellWriter(w io.Writer, withFamily bool) (write func(row string, cell *v1.Cell) error, finish func() error) {
	if o.Format == Text {
		text := output.Buffer(w)
		return func(row string, cell *v1.Cell) error {
			column := client.ColumnName(cell)
			if !withFamily {
				_, column, _ = strings.Cut(column, ":")
			}
			_, value := client.CellText(cell)
			return o.writeText(text, row, column, value)
		}, text.Flush
	}
	columns := cellColumns
	if o.Format != Parquet { // where value can be a number itself
		columns = columns[:len(columns)-1]
	}
	out, cells := o.writer(w, columns, nil), []output.Cell(nil)
	return func(row string, cell *v1.Cell) error {
		var counter output.Cell
		cells = client.AppendCellColumns(cells[:0], row, cell)
		if _, ok := cell.Value.(*v1.Cell_IntValue); ok {
			counter = cells[len(cells)-1]
		}
		cells = append(cells, counter)
		return out.Row(cells[:len(columns)]...)
	}, out.Close
}

// spansFamilies reports whether a qualifier alone could mean two columns.
func spansFamilies(table *v1.Table, request *v1.ScanRequest) bool {
	families := map[string]bool{}
	for _, column := range request.ColumnsBytes {
		family, _, _ := strings.Cut(string(column), ":")
		families[family] = true
	}
	return len(families) > 1 || len(families) == 0 && len(table.Families) > 1
}
