package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/counters/bucket"
	"counterd/counters/owned"
	"counterd/counters/query"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/engine/scan"
)

// maxExportWait bounds the time that an export, which pins its view, may wait for its reader.
const maxExportWait = time.Hour

// ExportRollup implements FileService.
func (s *FileService) ExportRollup(ctx context.Context, request *v1.ExportRollupRequest, stream *connect.ServerStream[v1.ExportRollupResponse]) error {
	asked := cmp.Or(request.Query, new(v1.QueryRequest))
	q, err := readQuery(asked)
	if err != nil {
		return err
	}
	q.StartGroup, q.StopGroup = request.StartGroup, request.StopGroup
	source, err := streamOf(s.Engine, q.Rollup)
	if err != nil {
		return err
	}
	if asked.Wait || len(asked.WaitFor) > 0 {
		if err := s.Sources.Wait(ctx, []string{source}, asked.Wait, asked.WaitFor); err != nil {
			return err
		}
	}
	progress := s.Sources.Progress(source)
	view, err := s.Engine.LongView()
	if err != nil {
		return err
	}
	defer view.Close()
	x := &rollupExport{ctx: ctx, view: view, queries: s.Queries, stream: stream, keys: request.Keys, reply: new(v1.ExportRollupResponse)}
	if x.rollup, x.table, err = rollup.Find(view, q.Rollup); err != nil {
		return err
	}
	x.reply.Zone = cmp.Or(q.Zone, x.rollup.Def.Zone, "UTC")
	var result *query.Result
	if request.Scan != nil {
		result, err = x.scanned(q, request.Scan)
	} else {
		result, err = x.queried(q)
	}
	if err != nil {
		return err
	}
	view.Close()
	x.reply.Gaps = describeGaps(result, progress.Losses)
	for _, gap := range x.reply.Gaps {
		x.note("gap: %s", gap.Message)
	}
	if progress.Lag > 0 && !asked.Wait {
		x.note("%d records in Kafka were not counted yet; --wait waits for them", progress.Lag)
	}
	if !progress.LagKnown && !asked.Wait {
		x.note("the lag was unknown, so Kafka may hold records that were not counted; `counterd status` says why")
	}
	return stream.Send(x.reply)
}

// rollupExport turns rows into the messages of a reply.
type rollupExport struct {
	view    *engine.View
	ctx     context.Context
	queries *query.Runner
	stream  *connect.ServerStream[v1.ExportRollupResponse]
	rollup  *rollup.Stored
	table   *engine.Table
	keys    bool
	// shape names the columns, once they have been described. sized adds one for the bucket's size.
	shape *query.Result
	sized bool

	reply *v1.ExportRollupResponse
	size  int
	// used is about the memory of its rows, and reserved the most that has been.
	used, reserved int64
	waited         time.Duration
	estimated      []bool
	// time is the text of the last row's bucket.
	start time.Time
	time  string
}

func (x *rollupExport) note(format string, args ...any) {
	x.reply.Notes = append(x.reply.Notes, fmt.Sprintf(format, args...))
}

// queried exports the rows of a query.
func (x *rollupExport) queried(q query.Query) (*query.Result, error) {
	if len(q.GroupBy) == 0 {
		q.GroupBy = x.rollup.Def.By
	}
	q.Every = cmp.Or(q.Every, x.rollup.Sizes[0].String())
	size, _ := bucket.ParseSize(q.Every) // the q refuses a bad one
	result, err := x.queries.Stream(x.ctx, x.view, q, func(result *query.Result, row *query.Row) error {
		x.describe(result)
		return x.add(size, row)
	})
	if err != nil {
		return nil, err
	}
	x.describe(result)
	if _, expires := x.rollup.Def.Keep[q.Every]; expires && q.From == "" && !result.From.IsZero() {
		x.note("exported from %s, the oldest %s bucket kept", formatTime(result.From), size)
	}
	return result, nil
}

// scanned exports the stored rows that a scan finds.
func (x *rollupExport) scanned(q query.Query, request *v1.ScanRequest) (*query.Result, error) {
	if len(q.Where)+len(q.GroupBy) > 0 || q.From+q.To+q.Every+q.Zone+q.StartGroup+q.StopGroup != "" {
		return nil, fault.Invalid.Errorf("choose a rollup's rows either as a scan does, by stored row and filter, or as a query does, by time and group; not both")
	}
	if err := reserveSelection(x.ctx, request); err != nil {
		return nil, err
	}
	spec, err := readScan(request)
	if err != nil {
		return nil, err
	}
	// A query that matches no group checks the counters, and knows their gaps.
	q.Where = map[string][]*string{}
	for _, field := range x.rollup.Def.By {
		q.Where[field] = nil
	}
	shape, err := x.queries.Stream(x.ctx, x.view, q, func(*query.Result, *query.Row) error { return nil })
	if err != nil {
		return nil, err
	}
	shape.GroupBy, shape.Series, x.sized = x.rollup.Def.By, x.rollup.Sizes[0] != bucket.Total, len(x.rollup.Sizes) > 1
	x.describe(shape)

	reader, row := query.Reader{View: x.view}, query.Row{Values: make([]query.Figure, len(shape.Counters))}
	spec.FirstCellOnly = true
	if spec.Except, err = rollup.ExpiredRows(x.view, x.table); err != nil {
		return nil, err
	}
	defer reserveBlocks(x.ctx, x.view).Release()
	_, err = scan.Run(x.ctx, x.view, x.table, spec, func(cell *engine.Cell, _ bool) error {
		name := string(cell.Row)
		key, err := x.rollup.ParseRow(name)
		if err != nil {
			return err
		}
		for i, counter := range shape.Counters {
			if row.Values[i], _, err = reader.Get(x.table.Name, name, owned.Family+":"+counter.Name); err != nil {
				return err
			}
		}
		row.Time, row.Group = x.rollup.Calendar.Time(key.Start), key.Group
		return x.add(key.Size, &row)
	})
	return shape, err
}

// describe puts the columns in the first message.
func (x *rollupExport) describe(shape *query.Result) {
	if x.shape != nil {
		return
	}
	x.shape, x.estimated = shape, make([]bool, len(shape.Counters))
	add := func(name string, kind v1.ExportColumn_Kind) {
		// A field may share its name with the time or a counter; columns may not.
		for !x.keys && slices.ContainsFunc(x.reply.Columns, func(c *v1.ExportColumn) bool { return c.Name == name }) {
			name += "_"
		}
		x.reply.Columns = append(x.reply.Columns, &v1.ExportColumn{Name: name, Kind: kind})
	}
	if x.sized {
		add("every", v1.ExportColumn_KIND_TEXT)
	}
	if shape.Series {
		add("time", v1.ExportColumn_KIND_TIME)
	}
	for _, field := range shape.GroupBy {
		add(field, v1.ExportColumn_KIND_TEXT)
	}
	for _, counter := range shape.Counters {
		if counter.Whole() {
			add(counter.Name, v1.ExportColumn_KIND_COUNT)
		} else {
			add(counter.Name, v1.ExportColumn_KIND_DECIMAL)
		}
	}
}

func (x *rollupExport) add(size bucket.Size, row *query.Row) error {
	if err := x.makeRoom(row); err != nil {
		return err
	}
	var out *v1.ExportRow
	x.reply.Rows, out = extend(x.reply.Rows)
	out.Values, out.Missing = out.Values[:0], out.Missing[:0]
	add := func(value string, present bool) {
		if !present {
			value, out.Missing = "", append(out.Missing, int32(len(out.Values)))
		}
		out.Values, x.size = append(out.Values, value), x.size+len(value)+2
	}
	if x.sized {
		add(size.String(), true)
	}
	if x.shape.Series {
		if !row.Time.Equal(x.start) {
			x.start, x.time = row.Time, formatTime(row.Time)
		}
		add(x.time, size != bucket.Total)
	}
	for _, value := range row.Group {
		add(value.Text, !value.Missing)
	}
	for i, figure := range row.Values {
		if add(figure.String(), figure.Valid); figure.Estimated && !x.estimated[i] {
			x.estimated[i] = true
			x.note("large values of %s are estimates", x.shape.Counters[i].Name)
		}
	}
	if x.keys {
		key := rules.RowKey{Size: size, Start: row.Time.Unix(), Group: row.Group}
		out.Key = string(rules.AppendRow(nil, bucket.Calendar{Zone: row.Time.Location()}, key))
	}
	if x.size += len(out.Key); x.size < scanMessageBytes {
		return nil
	}
	return x.send()
}

// makeRoom reserves for a row. When memory is short it sends the message as it is, instead.
func (x *rollupExport) makeRoom(row *query.Row) error {
	needed := int64(192 + 48*(len(row.Group)+len(row.Values)))
	for _, value := range row.Group {
		needed += 8 * int64(len(value.Text)) // as a value and in a key, and encoded
	}
	reservation := memory.From(x.ctx)
	if more := x.used + needed - x.reserved; more > 0 && growMessage(reservation, x.reserved, more) {
		x.reserved += more
	} else if more > 0 && x.used > 0 {
		if err := x.send(); err != nil {
			return err
		}
	}
	if x.used += needed; x.used <= x.reserved {
		return nil
	}
	more := x.used - x.reserved
	x.reserved = x.used
	return reservation.Grow(x.ctx, more)
}

func (x *rollupExport) send() error {
	start := time.Now()
	err := x.stream.Send(x.reply)
	if x.waited += time.Since(start); x.waited > maxExportWait {
		return fault.Limit.Errorf("the export has waited for its reader for over the limit of %v", maxExportWait)
	}
	x.reply, x.size, x.used = &v1.ExportRollupResponse{Rows: x.reply.Rows[:0]}, 0, 0
	return err
}
