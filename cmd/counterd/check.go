package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"counterd/base/suggest"
	"counterd/counters/rules"
	"counterd/ingest/files"
	"counterd/internal/output"
	"counterd/internal/server"
)

func init() {
	register[checkCmd](groupRun, "check", "Check a config, and show what sample events would increment.")
}

type checkCmd struct {
	Config     string   `placeholder:"FILE" help:"The config file. It may be the first argument instead."`
	Files      []string `arg:"" name:"events" optional:"" sep:"none" help:"Files of sample events, as import takes them; - is standard input."`
	Stream     string   `help:"The stream that the events belong to, if the config has several."`
	FileFormat string   `group:"Files:" enum:",jsonl,json,csv,tsv,text" default:"" placeholder:"FORMAT" help:"jsonl, json, csv, tsv or text. By default each file's content and name tell."`
	fileFlags
	formatFlag
}

func (cmd *checkCmd) Run(ctx context.Context, std *stdio) error {
	if len(cmd.Files) > 0 && (cmd.Config == "" || slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(cmd.Files[0]))) {
		cmd.Config, cmd.Files = cmd.Files[0], cmd.Files[1:]
	}
	if cmd.Config == "" {
		return misusef("name the config file to check")
	}
	loaded, err := server.LoadRules(cmd.Config)
	if err != nil {
		return err
	}
	if len(cmd.Files) == 0 {
		defs := loaded.Config.Definitions
		_, err := fmt.Fprintf(std.out, "ok: %s, %s, %s\n", english.Plural(len(defs.Streams), "stream", ""),
			english.Plural(len(defs.Rollups), "rollup", ""), english.Plural(len(loaded.Config.Tables), "table", ""))
		return err
	}
	stream, err := cmd.stream(loaded.Plan)
	if err != nil {
		return err
	}
	inputs, err := files.List(cmd.Files, std.in)
	if err != nil {
		return err
	}
	rows := cmd.printer(std, "event", "rollup", "row", "counter", "effect", "value")
	var events int64
	for _, in := range inputs {
		if err = explainFile(ctx, std, stream, in, cmd.options(cmd.FileFormat), func(x rules.Explanation) error {
			events++
			return printEffects(rows, output.Int(events), x)
		}); err != nil {
			err = fmt.Errorf("%s: %w", in.Name, err)
			break
		}
	}
	if events == 0 {
		return cmp.Or(err, errors.New("the sample holds no events"))
	}
	return cmp.Or(err, rows.Close())
}

func (cmd *checkCmd) stream(plan *rules.Plan) (*rules.Stream, error) {
	names := slices.Sorted(maps.Keys(plan.Streams))
	names = slices.DeleteFunc(names, func(name string) bool { return plan.Streams[name].Def.Format != rules.FormatEvents })
	switch {
	case slices.Contains(names, cmd.Stream):
		return plan.Streams[cmd.Stream], nil
	case len(names) == 0:
		return nil, errors.New("the config has no stream of events")
	case cmd.Stream != "":
		return nil, fmt.Errorf("the config has no stream of events %q; %s", cmd.Stream, suggest.Hint(cmd.Stream, names))
	case len(names) > 1:
		return nil, misusef("say with --stream which stream the events belong to: %s", strings.Join(names, ", "))
	}
	return plan.Streams[names[0]], nil
}

// printEffects prints a row for each thing that an event would do, and at least one.
func printEffects(rows *output.Printer, event output.Cell, x rules.Explanation) (err error) {
	var none output.Cell
	for _, incr := range x.Increments {
		value := none
		if incr.Value != "" {
			value = output.Number(incr.Value)
		}
		err = rows.Row(event, output.Text(incr.Rollup), output.Text(incr.Row), output.Text(incr.Counter), output.Text(incr.Kind), value)
	}
	for _, reject := range x.Rejects {
		err = rows.Row(event, textIfAny(reject.Rollup), none, none, output.Text("rejected"), output.Text(reject.Message))
	}
	if x.Skipped {
		err = rows.Row(event, none, none, none, output.Text("skipped"), none)
	} else if len(x.Increments)+len(x.Rejects) == 0 {
		err = rows.Row(event, none, none, none, output.Text("nothing"), none)
	}
	return err // a write error repeats, so the last will do
}

// explainFile reads a file as an import would, and visits what each of its events would do.
func explainFile(ctx context.Context, std *stdio, stream *rules.Stream, in files.Input, options files.Options, visit func(rules.Explanation) error) error {
	options.Fields = stream.Inputs()
	f, err := files.Open(ctx, in, options)
	if err != nil {
		return err
	}
	defer f.Close()
	var chunk files.Chunk
	for {
		if err := f.Next(&chunk, func() int64 { return time.Now().UnixMilli() }); errors.Is(err, io.EOF) {
			for _, note := range f.Notes() {
				std.note("%s: %s", in.Name, note)
			}
			return nil
		} else if err != nil {
			return err
		}
		records, err := chunk.AppendRecords(nil)
		if err != nil {
			return err
		}
		for _, record := range records {
			for _, x := range stream.Explain(record) {
				if err := visit(x); err != nil {
					return err
				}
			}
		}
	}
}
