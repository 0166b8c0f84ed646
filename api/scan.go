package api

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/counters/rollup"
	"counterd/engine"
	"counterd/engine/scan"
)

const (
	// scanMessageBytes is where a scan's message is cut: large enough to spread
	// the cost of sending it, and small enough to stay in the processor's cache.
	scanMessageBytes = 64 << 10
	maxGetBytes      = 16 << 20
)

// Get implements TableService.
func (s *TableService) Get(ctx context.Context, request *v1.GetRequest) (*v1.GetResponse, error) {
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
	var rows rowBuilder
	_, err = s.scan(ctx, request.Table, spec, func(cell *engine.Cell, startsRow bool) error {
		if rows.size > maxGetBytes {
			return fault.Limit.Errorf("the row is over the limit of %d MiB for Get; name its columns, or use Scan", maxGetBytes>>20)
		}
		return rows.add(cell, startsRow)
	})
	return &v1.GetResponse{Cells: rows.last().GetCells()}, err
}

// Count implements TableService.
func (s *TableService) Count(ctx context.Context, request *v1.CountRequest) (*v1.CountResponse, error) {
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
	spec, err := readScan(request)
	if err != nil {
		return err
	}
	// One builder fills while the other's rows are encoded and sent.
	rows, sending := &rowBuilder{keysOnly: request.KeysOnly}, &rowBuilder{keysOnly: request.KeysOnly}
	sent := make(chan error, 1)
	sent <- nil
	token := func(partial bool) string { return rows.position(partial).Token(request.Table, request.Reversed) }
	patience := cmp.Or(s.MaxReaderWait, time.Hour)
	var waited time.Duration

	// A full message waits for the next cell, which tells whether its last row is whole.
	count, err := s.scan(ctx, request.Table, spec, func(cell *engine.Cell, startsRow bool) error {
		if rows.size < scanMessageBytes {
			return rows.add(cell, startsRow)
		}
		if !startsRow {
			rows.last().Partial = new(true)
		}
		start := time.Now()
		if err := <-sent; err != nil {
			sent <- nil
			return err
		}
		message := &v1.ScanResponse{Rows: rows.rows, ResumeToken: token(!startsRow)}
		go func() { sent <- stream.Send(message) }()
		if waited += time.Since(start); waited > patience {
			return fault.Limit.Errorf("the scan has waited for its reader for over the limit of %v; go on from the last resume token", patience)
		}
		rows, sending = sending, rows
		rows.reset()
		return rows.add(cell, startsRow)
	})
	if err = cmp.Or(err, <-sent); err != nil {
		return err
	}
	last := &v1.ScanResponse{Rows: rows.rows}
	if spec.Limit > 0 && count == spec.Limit {
		last.ResumeToken = token(false)
	}
	return stream.Send(last)
}

func (s *TableService) scan(ctx context.Context, name string, spec scan.Spec, visit scan.Visit) (rows int64, err error) {
	view, table, err := s.open(name)
	if err != nil {
		return 0, err
	}
	defer view.Close()
	if spec.Except, err = rollup.ExpiredRows(view, table); err != nil {
		return 0, err
	}
	if rollup.IsRollup(table) && spec.Start != "" && spec.Stop == spec.Start+"\x00" { // a read of one row, which must be one that it can have
		rollup, err := rollup.Of(table)
		if err == nil {
			_, err = rollup.ParseRow(spec.Start)
		}
		if err != nil {
			return 0, err
		}
	}
	return scan.Run(ctx, view, table, spec, visit)
}
