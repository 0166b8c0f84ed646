package main

import (
	"context"
	"errors"
	"strings"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/api/counterd/v1/counterdv1connect"
	"counterd/base/hbytes"
	"counterd/internal/client"
	"counterd/internal/output"
)

func init() {
	register[watchCmd](groupData, "watch", "Print the changes of tables that have a feed, as they happen.")
}

type watchCmd struct {
	Tables     []string `arg:"" optional:"" name:"table" help:"Tables or rollups; by default all that have a feed."`
	Prefix     rawArg   `help:"Only changes to rows that start with this."`
	Escaped    bool     `help:"Read \\xHH in the prefix as one byte."`
	Cursor     string   `help:"Go on after this cursor, instead of starting now."`
	FromOldest bool     `help:"Without a cursor, start at the oldest change kept."`
	NoFollow   bool     `help:"End after the changes made so far."`
	formatFlag
	clientFlags
}

func (cmd *watchCmd) Run(ctx context.Context, std *stdio) (err error) {
	request := &v1.WatchRequest{Tables: cmd.Tables, PrefixBytes: []byte(cmd.Prefix), Cursor: cmd.Cursor, FromOldest: cmd.FromOldest, NoFollow: cmd.NoFollow}
	if cmd.Escaped {
		if request.PrefixBytes, err = hbytes.Unescape(string(cmd.Prefix)); err != nil {
			return err
		}
	}
	c, err := cmd.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.Service(c, counterdv1connect.NewFeedServiceClient).Watch(call, request)
	if err != nil {
		return err
	}
	// The header waits for the first message, so that a refused watch prints nothing.
	if !stream.Receive() {
		return stream.Err()
	}
	rows := cmd.printer(std, "cursor", "time", "kind", "table", "row", "column", "type", "value", "delta")
	cursor := stream.Msg().Cursor
	for err == nil && stream.Receive() {
		for _, change := range stream.Msg().Changes {
			_ = rows.Row(changeCells(change)...) // Flush reports it
		}
		if err = rows.Flush(); err == nil {
			cursor = stream.Msg().Cursor
		}
	}
	if ctx.Err() == nil { // an interrupt is how a watch ends
		err = errors.Join(err, stream.Err())
	}
	err = errors.Join(err, rows.Close())
	if connect.CodeOf(err) != connect.CodeOutOfRange {
		std.note("To go on from here, add --cursor %s", cursor)
	}
	return err
}

func changeCells(change *v1.Change) []output.Cell {
	var row, column, delta output.Cell
	if key := change.Row + string(change.RowBytes); key != "" {
		row = client.KeyCell(key)
	}
	if name := client.ColumnName(change.Cell) + change.GetFamily(); name != "" {
		column = client.KeyCell(name)
	}
	kind, value := client.ValueCells(change.Cell)
	if stop := change.GetStopRow() + string(change.StopRowBytes); stop != "" {
		kind, value = output.Text("stop-row"), client.KeyCell(stop)
	}
	if change.Delta != nil {
		delta = output.Int(*change.Delta)
	}
	return []output.Cell{
		output.Text(change.Cursor), output.Time(change.Time.AsTime()),
		output.Text(strings.ToLower(strings.TrimPrefix(change.Kind.String(), "CHANGE_KIND_"))),
		output.Text(change.Table), row, column, kind, value, delta,
	}
}
