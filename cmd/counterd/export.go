package main

import (
	"context"
	"io"
	"reflect"
	"strings"

	v1 "counterd/api/counterd/v1"
	"counterd/counters/owned"
	"counterd/counters/rules"
	"counterd/internal/client"
	"counterd/internal/export"
)

func init() {
	register[exportCmd](groupData, "export", "Write a table or rollup as CSV, TSV, JSON Lines, Parquet or text.")
}

type exportCmd struct {
	Table  string `arg:"" help:"A table or a rollup."`
	Output string `short:"o" aliases:"out" placeholder:"FILE" help:"The file to write, whole or not at all. Standard output by default."`
	Format string `enum:",csv,tsv,jsonl,json,parquet,text" default:"" placeholder:"FORMAT" env:"COUNTERD_EXPORT_FORMAT" help:"csv, tsv, jsonl, parquet or text. By default the file's name tells, or else it is csv."`
	Raw    bool   `help:"Leave text untouched, even if a spreadsheet would run it as a formula."`
	Null   string `placeholder:"WORD" env:"COUNTERD_EXPORT_NULL" help:"Write this in CSV or TSV for a missing value, to tell it from empty text."`
	cellFlags
	Rollup rollupFlags `embed:"" group:"Rollups:"`
	clientFlags
}

// rollupFlags choose and add up the rows of a rollup's export.
type rollupFlags struct {
	selectionFlags
	GroupBy    []string `placeholder:"FIELD" help:"Give columns to these fields only, and add up over the others."`
	StartGroup string   `placeholder:"TEXT" help:"The first value of the rollup's first field."`
	StopGroup  string   `placeholder:"TEXT" help:"The value of that field to stop before."`
	waitFlags
}

func (cmd *exportCmd) Run(ctx context.Context, std *stdio) error {
	options := export.Options{Format: cmd.Format, Raw: cmd.Raw, Null: cmd.Null}
	switch cmd.Format {
	case "json":
		options.Format = export.JSONLines
	case "":
		var known bool
		if options.Format, known = export.FormatOf(cmd.Output); !known {
			return misusef("%s names a kind of file that export cannot write; end it in .csv, .tsv, .jsonl, .parquet or .txt, or give --format", cmd.Output)
		}
	}
	toStdout := cmd.Output == "" || cmd.Output == "-"
	if toStdout && options.Format == export.Parquet && isTerminal(std.out) {
		return misusef("a terminal cannot show Parquet; name a file with --output")
	}
	c, err := cmd.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	described, err := c.Tables.DescribeTable(ctx, &v1.DescribeTableRequest{Table: cmd.Table})
	if err != nil {
		return err
	}
	var rows int64
	var notes []string
	write := func(w io.Writer) (err error) {
		if described.Table.Rollup {
			rows, notes, err = cmd.writeRollup(ctx, c, w, options)
		} else {
			rows, err = cmd.writeTable(ctx, c, described.Table, w, options)
		}
		return err
	}
	if toStdout {
		err = write(std.out)
	} else if err = export.ToFile(cmd.Output, write); err == nil {
		std.note("wrote %d rows to %s", rows, cmd.Output)
	}
	std.notes(notes)
	return err
}

func (cmd *exportCmd) writeTable(ctx context.Context, c *client.Client, table *v1.Table, w io.Writer, options export.Options) (int64, error) {
	if !reflect.ValueOf(cmd.Rollup).IsZero() {
		return 0, misusef("%q is a plain table, which takes none of the flags that --help lists under Rollups", cmd.Table)
	}
	request := &v1.ScanRequest{Table: cmd.Table}
	if err := cmd.fill(request); err != nil {
		return 0, err
	}
	return export.Table(ctx, c, table, request, w, options)
}

func (cmd *exportCmd) writeRollup(ctx context.Context, c *client.Client, w io.Writer, options export.Options) (int64, []string, error) {
	r, cells := cmd.Rollup, cmd.cellFlags
	where, err := r.where()
	if err != nil {
		return 0, nil, err
	}
	// A bound that names no bucket would match all rows or none, so it is taken for a group's value.
	if !namesBucket(cells.StartRow) && r.StartGroup == "" {
		r.StartGroup, cells.StartRow = cells.StartRow, ""
	}
	if !namesBucket(cells.StopRow) && r.StopGroup == "" {
		r.StopGroup, cells.StopRow = cells.StopRow, ""
	}
	for _, column := range cells.Column {
		if column != owned.Family {
			r.Counters = append(r.Counters, strings.TrimPrefix(column, owned.Family+":"))
		}
	}
	request := &v1.ExportRollupRequest{StartGroup: r.StartGroup, StopGroup: r.StopGroup, Query: &v1.QueryRequest{
		Rollup: cmd.Table, Counters: r.Counters, Where: where, GroupBy: r.GroupBy,
		From: r.From, To: r.To, Every: r.Every, Zone: r.Zone, Wait: r.Wait, WaitFor: r.offsets(),
	}}
	if cells.StartRow+cells.StopRow+cells.Since+cells.Before+cells.Filter != "" || cells.Prefix != nil {
		request.Scan = new(v1.ScanRequest)
		if err := cells.fill(request.Scan); err != nil {
			return 0, nil, err
		}
	}
	return export.Rollup(ctx, c, request, w, options)
}

// namesBucket reports whether a bound starts like a rollup's row ("day/"), or is the end of
// such rows ("day0", since 0 follows / in ASCII).
func namesBucket(bound string) bool {
	for _, size := range rules.SizeNames {
		if strings.HasPrefix(bound, size+"/") || bound == size+"0" {
			return true
		}
	}
	return false
}
