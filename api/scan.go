package api

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/counters/rollup"
	"counterd/engine"
	"counterd/engine/scan"
)

const maxGetBytes = 16 << 20

// Get implements TableService.
func (s *TableService) Get(ctx context.Context, request *v1.GetRequest) (*v1.GetResponse, error) {
	if err := reserveSelection(ctx, request); err != nil {
		return nil, err
	}
	spec, err := readCellSelection(request)
	if err != nil {
		return nil, err
	}
	if spec.Start, err = textOrBytes("row", request.Row, request.RowBytes); err != nil {
		return nil, err
	} else if spec.Start == "" {
		return nil, fault.Invalid.Errorf("the row is empty")
	}
	spec.Stop = spec.Start + "\x00"
	if err := s.checkRollupRow(request.Table, spec.Start); err != nil {
		return nil, err
	}
	reply, reservation := new(v1.GetResponse), memory.From(ctx)
	return reply, reservation.Retry(ctx, func() error {
		var rows rowBuilder
		_, err := s.scan(ctx, request.Table, spec, func(cell *engine.Cell, startsRow bool) error {
			if rows.size > maxGetBytes {
				return fault.Limit.Errorf("the row is over the limit of %d MiB for Get; name its columns, or use Scan", maxGetBytes>>20)
			}
			next := rows.with(cell, startsRow)
			more := rows.shortfall(next)
			if err := reservation.TryGrow(more); err != nil {
				return err
			}
			rows.reserved += more
			return rows.add(cell, startsRow, next)
		})
		if err == nil {
			reply.Cells = rows.last().GetCells()
		}
		return err
	})
}

// checkRollupRow refuses a row that a rollup cannot have. It leaves all other faults to the read.
func (s *TableService) checkRollupRow(name, row string) error {
	table, _ := s.Engine.Table(name)
	if table == nil || table.Hidden() || !rollup.IsRollup(table) {
		return nil
	}
	stored, err := rollup.Of(table)
	if err == nil {
		_, err = stored.ParseRow(row)
	}
	return err
}

// Count implements TableService.
func (s *TableService) Count(ctx context.Context, request *v1.CountRequest) (*v1.CountResponse, error) {
	if err := reserveSelection(ctx, request); err != nil {
		return nil, err
	}
	spec, err := readRowSelection(request)
	if err != nil {
		return nil, err
	}
	spec.FirstCellOnly = true
	rows, err := s.scan(ctx, request.Table, spec, func(*engine.Cell, bool) error { return nil })
	return &v1.CountResponse{Rows: rows}, err
}

// Scan implements TableService.
func (s *TableService) Scan(ctx context.Context, request *v1.ScanRequest, stream *connect.ServerStream[v1.ScanResponse]) error {
	if err := reserveSelection(ctx, request); err != nil {
		return err
	}
	spec, err := readScan(request)
	if err != nil {
		return err
	}
	view, err := s.Engine.LongView()
	if err != nil {
		return err
	}
	defer view.Close()
	sender := &scanSender{
		ctx: ctx, request: request, stream: stream, reservation: memory.From(ctx), patience: cmp.Or(s.MaxReaderWait, time.Hour),
		filling: &rowBuilder{keysOnly: request.KeysOnly}, sending: &rowBuilder{keysOnly: request.KeysOnly},
		view: view, after: spec.After,
	}
	atLimit, err := sender.run(spec)
	view.Close()
	if err = cmp.Or(err, sender.awaitSent()); err != nil {
		return err
	}
	last := &v1.ScanResponse{Rows: sender.filling.rows}
	if atLimit {
		last.ResumeToken = sender.resumeToken(false)
	}
	return stream.Send(last)
}

func (s *TableService) scan(ctx context.Context, name string, spec scan.Spec, visit scan.Visit) (rows int64, err error) {
	view, err := s.Engine.View()
	if err != nil {
		return 0, err
	}
	defer view.Close()
	return scanView(ctx, view, name, spec, visit)
}

func scanView(ctx context.Context, view *engine.View, name string, spec scan.Spec, visit scan.Visit) (rows int64, err error) {
	defer reserveBlocks(ctx, view).Release()
	table, err := visibleTable(view, name)
	if err != nil {
		return 0, err
	}
	if spec.Except, err = rollup.ExpiredRows(view, table); err != nil {
		return 0, err
	}
	return scan.Run(ctx, view, table, spec, visit)
}

// reserveBlocks charges a call for the blocks that its view's cursors load, until it releases them.
func reserveBlocks(ctx context.Context, view *engine.View) *memory.Reservation {
	blocks := memory.From(ctx).Split(0)
	view.Reserve = func(bytes int64) error { return blocks.Grow(ctx, bytes) }
	return blocks
}
