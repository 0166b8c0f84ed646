package pressure

// Single calls that are small on the wire, and large once expanded.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
)

func repeatedCell(ctx context.Context, t *trial) error {
	if err := t.serve(ctx, rig.Topic{}, config{}); err != nil {
		return err
	}
	s := t.server
	if _, err := s.Tables.Put(ctx, &v1.PutRequest{Table: s.Table, Row: "text", Cells: []*v1.Cell{stringCell(rig.Column, 1<<20)}}); err != nil {
		return err
	}
	t.Checked++
	return t.mayRefuse("GetCounters", promptAlone, func() error {
		return getText(ctx, s.Dial(rig.ConnectProto), &v1.GetCounterRequest{Table: s.Table, Row: "text", Column: rig.Column}, 800)
	})
}

// getText asks for a string as a counter, so many times. The right answer is that it is not one.
func getText(ctx context.Context, c rig.Clients, text *v1.GetCounterRequest, times int) error {
	_, err := c.Counters.GetCounters(ctx, &v1.GetCountersRequest{Counters: slices.Repeat([]*v1.GetCounterRequest{text}, times)})
	if connect.CodeOf(err) == connect.CodeFailedPrecondition {
		return nil
	}
	return cmp.Or(err, errors.New("a string was read as a counter"))
}

func longRow(ctx context.Context, t *trial) error {
	if err := t.serve(ctx, rig.Topic{}, config{}); err != nil {
		return err
	}
	const columns = 4000
	stored := 0
	if err := t.mayRefuse("Increment", promptAlone, func() error {
		err := incrementOnes(ctx, t.server.Dial(rig.ConnectProto), t.server.Table, padded(0, 30_000), columns, 0)
		if err == nil {
			stored = columns
		}
		return err
	}); err != nil {
		return err
	}
	return t.checkOnes(ctx, stored, t.server.Table)
}

// incrementOnes adds 1 to so many columns of a new row.
func incrementOnes(ctx context.Context, c rig.Clients, table, row string, columns, qualifierLength int) error {
	request := &v1.IncrementRequest{Table: table, Row: row, Columns: make(map[string]int64, columns)}
	for i := range columns {
		request.Columns["c:"+padded(i, qualifierLength)] = 1
	}
	reply, err := c.Counters.Increment(ctx, request)
	if err != nil {
		return err
	}
	for column := range request.Columns {
		if err := expect("a new counter", reply.Values[column], 1); err != nil {
			return err
		}
	}
	return nil
}

func trackEach(ctx context.Context, t *trial) error {
	if err := t.serve(ctx, rig.Topic{}, config{
		streams: "  carts: {}\n",
		rollups: "  items: {stream: carts, each: items, by: [page, items], counters: {n: {}}}\n",
	}); err != nil {
		return err
	}
	const events, items = 500, 200
	list := numberList(items)
	if err := t.mustServe("Track", func() error {
		return track(ctx, t.server.Dial(rig.ConnectProto), "carts", 0, events, func(i int) string {
			return fmt.Sprintf(`{"page":"%s","items":%s}`, padded(i, 2000), list)
		})
	}); err != nil {
		return err
	}
	return t.checkOnes(ctx, events*items, "items")
}

func trackRollups(ctx context.Context, t *trial) error {
	rules := config{streams: "  visits: {}\n"}
	rollups := make([]string, 100)
	for i := range rollups {
		rollups[i] = fmt.Sprintf("users%d", i)
		rules.rollups += fmt.Sprintf("  %s: {stream: visits, by: user, counters: {n: {}}}\n", rollups[i])
	}
	if err := t.serve(ctx, rig.Topic{}, rules); err != nil {
		return err
	}
	events := min(t.Events/20, maxItems)
	if err := t.mustServe("Track", func() error {
		return track(ctx, t.server.Dial(rig.ConnectProto), "visits", 0, events, func(i int) string { return fmt.Sprintf(`{"user":"%s"}`, padded(i, 36)) })
	}); err != nil {
		return err
	}
	return t.checkOnes(ctx, events, rollups...)
}

// checkOnes crashes the server, and checks that each table then has so many cells, all of which hold 1.
func (t *trial) checkOnes(ctx context.Context, cells int, tables ...string) error {
	if err := t.restart(ctx, t.server.Crash); err != nil {
		return err
	}
	for _, table := range tables {
		seen := 0
		err := t.server.EachCell(ctx, table, func(_ string, cell *v1.Cell) error {
			seen++
			return expect("count", cell.GetIntValue(), 1)
		})
		if err := cmp.Or(err, expect("cells in "+table, seen, cells)); err != nil {
			return err
		}
		t.Checked += cells
	}
	return nil
}
