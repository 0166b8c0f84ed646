package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/internal/output"
)

func init() {
	register[auditCmd](groupOperate, "audit", "Count a rollup's events again, and list the cells that differ.")
}

type auditCmd struct {
	Rollup string `arg:"" help:"The rollup to check."`
	Limit  int32  `default:"100" help:"List at most this many cells; all are counted."`
	Strict bool   `help:"Fail also if any cell or bucket could not be checked, or if Kafka records were never counted."`
	formatFlag
	historyFlags
}

func (cmd *auditCmd) Run(ctx context.Context, std *stdio) error {
	last, err := followJob(ctx, std, &cmd.historyFlags, rpc.RecountServiceClient.Audit,
		&v1.AuditRequest{Rollup: cmd.Rollup, WithFiles: len(cmd.File) > 0, Limit: cmd.Limit})
	result := last.GetResult()
	if result == nil {
		return cmp.Or(err, errNoResult)
	}
	if err := cmd.list(std, result.Differences); err != nil {
		return err
	}
	std.noteBuckets("not checked, since the sources no longer cover them:", result.Uncovered)
	for _, gap := range result.Gaps {
		std.note("gap: %s", gap.Message)
	}
	std.notes(result.Notes)
	std.note("events read: %s; cells checked: %s; differing: %s; not checked: %s",
		humanize.Comma(result.Events), humanize.Comma(result.Checked), humanize.Comma(result.Differing), humanize.Comma(result.Unchecked))
	switch incomplete := result.Unchecked > 0 || len(result.Uncovered.GetRuns()) > 0; {
	case result.Differing > 0:
		return fmt.Errorf("rollup %s differs from its events; `counterd recount %[1]s` rebuilds it", cmd.Rollup)
	case incomplete && result.Checked == 0:
		return fmt.Errorf("nothing of rollup %s could be checked", cmd.Rollup)
	case incomplete && cmd.Strict:
		return fmt.Errorf("not all of rollup %s could be checked", cmd.Rollup)
	case len(result.Gaps) > 0 && cmd.Strict:
		return fmt.Errorf("rollup %s agrees with the records that were read, but lacks those in the gaps", cmd.Rollup)
	}
	return nil
}

func (cmd *auditCmd) list(std *stdio, differences []*v1.CellDifference) error {
	if len(differences) == 0 && cmd.Format == output.Table {
		return nil
	}
	value := func(text *string) output.Cell {
		if text == nil {
			return output.Cell{}
		}
		return output.Text(*text)
	}
	rows := cmd.printer(std, "row", "counter", "stored", "recounted")
	for _, d := range differences {
		_ = rows.Row(output.Text(d.Row), output.Text(d.Counter), value(d.Stored), value(d.Recounted)) // Close reports it
	}
	return rows.Close()
}
