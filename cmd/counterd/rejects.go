package main

import (
	"context"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/output"
)

func init() {
	register[rejectsCmd](groupOperate, "rejects", "List recently rejected events, newest first. Only an admin sees their text.")
}

type rejectsCmd struct {
	Stream string `arg:"" optional:"" help:"Only this stream's."`
	Limit  int32  `default:"100" help:"Print at most this many."`
	formatFlag
	callFlags
}

func (cmd *rejectsCmd) Run(ctx context.Context, std *stdio) error {
	c, err := cmd.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	reply, err := c.Admin.ListRejects(ctx, &v1.ListRejectsRequest{Stream: cmd.Stream, Limit: cmd.Limit})
	if err != nil {
		return err
	}
	rows := cmd.printer(std, "time", "stream", "source", "reader", "offset", "rollup", "reason", "message", "event")
	for _, r := range reply.Rejects {
		_ = rows.Row(timestampCell(r.Time), output.Text(r.Stream), output.Text(r.Source), textIfAny(r.Reader), output.Int(r.Offset),
			textIfAny(r.Rollup), output.Text(r.Reason), output.Text(r.Message), textIfAny(r.Event)) // Close reports it
	}
	return rows.Close()
}

func textIfAny(s string) output.Cell {
	if s == "" {
		return output.Cell{}
	}
	return output.Text(s)
}
