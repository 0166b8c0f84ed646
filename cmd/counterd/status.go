package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	"counterd/api/codec"
	v1 "counterd/api/counterd/v1"
	"counterd/internal/output"
)

func init() {
	register[statusCmd](groupOperate, "status", "Show what became of each stream's events, and any trouble.")
}

type statusCmd struct {
	Partitions bool `help:"List the Kafka partitions instead of the streams."`
	formatFlag
	callFlags
}

func (cmd *statusCmd) Run(ctx context.Context, std *stdio) error {
	c, err := cmd.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Admin.GetStatus(ctx, &v1.GetStatusRequest{})
	switch {
	case err != nil:
		return err
	case cmd.Partitions:
		return cmd.printPartitions(std, status)
	case cmd.Format == output.JSON:
		reply, err := codec.JSON{}.Marshal(status)
		if err != nil {
			return err
		}
		encoder := json.NewEncoder(std.out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(json.RawMessage(reply))
	}
	rows := cmd.printer(std, "stream", "received", "counted", "rejected", "duplicates", "skipped", "lag")
	for _, s := range status.Streams {
		_ = rows.Row(output.Text(s.Name), output.Int(s.Received), output.Int(s.Counted), output.Int(s.Rejected),
			output.Int(s.Duplicates), output.Int(s.Skipped), output.Int(s.Lag)) // Close reports it
	}
	if err := rows.Close(); err != nil {
		return err
	}
	remarks := std.err
	if cmd.Format == output.Table {
		remarks = std.out
		fmt.Fprintln(remarks)
	}
	for _, remark := range remarksOn(status) {
		fmt.Fprintln(remarks, output.ForTerminal(remark))
	}
	return nil
}

func (cmd *statusCmd) printPartitions(std *stdio, status *v1.GetStatusResponse) error {
	rows := cmd.printer(std, "stream", "topic", "partition", "offset", "end", "lag", "lost", "event_time")
	for _, s := range status.Streams {
		for _, p := range s.Partitions {
			_ = rows.Row(output.Text(s.Name), output.Text(p.Topic), output.Int(int64(p.Partition)), output.Int(p.Offset),
				output.Int(p.End), output.Int(p.Lag), output.Int(p.LostOffsets), timestampCell(p.EventTime)) // Close reports it
		}
	}
	return rows.Close()
}

func timestampCell(t *timestamppb.Timestamp) output.Cell {
	if t == nil {
		return output.Cell{}
	}
	return output.Text(t.AsTime().Format(time.RFC3339))
}

func remarksOn(status *v1.GetStatusResponse) (remarks []string) {
	add := func(format string, args ...any) { remarks = append(remarks, fmt.Sprintf(format, args...)) }
	for _, s := range status.Streams {
		if s.Stopped {
			add("%s: STOPPED: %s", s.Name, s.Error)
		} else if s.Error != "" {
			add("%s: error: %s", s.Name, s.Error)
		}
		if s.LostOffsets > 0 {
			add("%s: %d offsets were lost: Kafka dropped them before they were read", s.Name, s.LostOffsets)
		}
		for _, warning := range s.Warnings {
			add("%s: warning: %s", s.Name, warning)
		}
		for _, notice := range s.Notices {
			add("%s: %s", s.Name, notice)
		}
		for _, tally := range s.Rejects {
			if tally.Rollup == "" {
				add("%s: %d rejected: %s", s.Name, tally.Count, tally.Reason)
			} else {
				add("%s: %d rejected by %s: %s", s.Name, tally.Count, tally.Rollup, tally.Reason)
			}
		}
		if s.WithoutId > 0 {
			add("%s: %d counted without an id", s.Name, s.WithoutId)
		}
	}
	for _, index := range status.Indexes {
		remarks = append(remarks, remarksOnIndex(index)...)
	}
	if status.ConfigError != "" {
		add("the last reload was refused: %s", status.ConfigError)
	}
	if status.ClockWarning != "" {
		add("warning: %s", status.ClockWarning)
	}
	if status.Disk.GetLow() {
		add("DISK LOW: writes are refused and ingest is paused until there is room")
	}
	add("counterd %s, up since %s; the store takes %s, and %s is free", status.Version, status.Started.AsTime().Format(time.RFC3339),
		humanize.IBytes(uint64(status.Disk.GetUsedBytes())), humanize.IBytes(uint64(status.Disk.GetFreeBytes())))
	return remarks
}

func remarksOnIndex(index *v1.IndexStatus) (remarks []string) {
	add := func(format string, args ...any) {
		remarks = append(remarks, "index "+index.Index+": "+fmt.Sprintf(format, args...))
	}
	state := "in step with " + index.Table
	switch {
	case index.Rebuilding:
		state = fmt.Sprintf("copying %s, for %.0f s so far", index.Table, index.LagSeconds)
	case index.Lag > 0:
		state = fmt.Sprintf("%d changes and %.1f s behind %s", index.Lag, index.LagSeconds, index.Table)
	case len(index.RefusedRows) > 0:
		state = fmt.Sprintf("INCOMPLETE: lacks at least %d of the rows of %s", len(index.RefusedRows), index.Table)
	case index.Error != "":
		state = "cannot be checked against " + index.Table
	}
	add("%s; %d documents written, %d refused", state, index.Written, index.Refused)
	if index.Error != "" {
		add("error: %s", index.Error)
	}
	if index.FieldsFull {
		add("warning: the mapping is full, so further columns can be searched only in counterd.overflow")
	}
	for _, refused := range index.RefusedRows {
		add("row %s was refused: %s", refused.Row, refused.Reason)
	}
	return remarks
}
