package pressure

// The writes of the mix. Each enters what it wrote in the ledger, once it is accepted.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
)

const (
	trackedStream = "tracked"
	callsRollup   = "by_call"
	groupsRollup  = "by_group"
	itemsRollup   = "by_item"
)

var writesConfig = config{
	streams: "  tracked: {id: {field: id}}\n",
	rollups: `  by_call: {stream: tracked, by: call, counters: {n: {}}}
  by_group: {stream: tracked, by: [call, group], counters: {n: {}}}
  by_item: {stream: tracked, each: items, by: [call, group, items], counters: {n: {}}}
`,
}

// row names one of the call's own rows. It is no longer than length, unless that is too short to tell rows apart.
func (c *call) row(i, length int) string { return c.tag() + padded(i, length-tagLength) }

// rowFor draws one row for so many cells.
func (c *call) rowFor(cells int) string { return c.row(0, c.size(min(maxRow, c.expanded/cells))) }

// table draws the table to write to. One write in eight goes to the one with a feed.
func (c *call) table() string {
	if c.random.IntN(8) == 0 {
		return watchedTable
	}
	return c.server.Table
}

// requestID draws none for half of the calls.
func (c *call) requestID() string { return []string{"", c.row(0, 256)}[c.random.IntN(2)] }

// accepted enters a write in the ledger, unless it failed.
func (c *call) accepted(err error, table string, cells, sum int) error {
	if err == nil {
		c.ledger.enter(table, c.tag(), cells, sum)
	}
	return err
}

func planIncrement(c *call) (int, func(context.Context) error) {
	columns, length, bytes := c.shape(maxItems, maxQualifier, 20)
	table, row := c.table(), c.rowFor(columns)
	return 2 * bytes, func(ctx context.Context) error {
		return c.accepted(incrementOnes(ctx, c.Clients, table, row, columns, length), table, columns, columns)
	}
}

func planBatchIncrement(c *call) (int, func(context.Context) error) {
	rows, length, bytes := c.shape(maxItems, maxRow, 90)
	table, request := c.table(), &v1.BatchIncrementRequest{RequestId: c.requestID()}
	return bytes, func(ctx context.Context) error {
		for i := range rows {
			request.Increments = append(request.Increments, &v1.IncrementRequest{Table: table, Row: c.row(i, length), Column: rig.Column, Delta: 2})
		}
		reply, err := c.Counters.BatchIncrement(ctx, request)
		return cmp.Or(c.accepted(err, table, rows, 2*rows), expect("sum of the new values", rig.SumOf(reply.GetResults()), int64(2*rows)))
	}
}

func planListIncrement(c *call) (int, func(context.Context) error) {
	rows, length, bytes := c.shape(maxItems, maxRow, 30)
	list, id := &v1.CounterList{Table: c.table(), Column: rig.Column}, c.requestID()
	return bytes, func(ctx context.Context) error {
		for i := range rows {
			list.Rows, list.Deltas = append(list.Rows, c.row(i, length)), append(list.Deltas, 3)
		}
		reply, err := c.Counters.BatchIncrement(ctx, &v1.BatchIncrementRequest{List: list, RequestId: id})
		return cmp.Or(c.accepted(err, list.Table, rows, 3*rows), expect("new values", len(reply.GetList().GetValues()), rows))
	}
}

func planPut(c *call) (int, func(context.Context) error) {
	cells, length, bytes := c.shape(maxItems, maxValue, 50)
	request := &v1.PutRequest{Table: c.table(), Row: c.rowFor(cells), RequestId: c.requestID()}
	return bytes, func(ctx context.Context) error {
		for i := range cells {
			request.Cells = append(request.Cells, stringCell(wideColumn(i), length))
		}
		_, err := c.Tables.Put(ctx, request)
		return c.accepted(err, request.Table, cells, cells*length)
	}
}

// planBatch puts a cell, increments another and deletes the first, in each of its rows.
func planBatch(c *call) (int, func(context.Context) error) {
	operations, length, bytes := c.shape(maxItems, maxRow, 130)
	rows, table, request := max(1, operations/3), c.table(), &v1.BatchRequest{RequestId: c.requestID()}
	return bytes, func(ctx context.Context) error {
		for i := range rows {
			row := c.row(i, length)
			request.Operations = append(request.Operations,
				&v1.Operation{Kind: &v1.Operation_Put{Put: &v1.PutRequest{Table: table, Row: row, Cells: []*v1.Cell{intCell("c:gone", 7)}}}},
				&v1.Operation{Kind: &v1.Operation_Increment{Increment: &v1.IncrementRequest{Table: table, Row: row, Column: rig.Column, Delta: 5}}},
				&v1.Operation{Kind: &v1.Operation_Delete{Delete: &v1.DeleteRequest{Table: table, Row: row, Columns: []string{"c:gone"}}}})
		}
		reply, err := c.Tables.Batch(ctx, request)
		return cmp.Or(c.accepted(err, table, rows, 5*rows), expect("sum of the new values", rig.SumOf(reply.GetResults()), int64(5*rows)))
	}
}

// event returns one of the call's events, which has an id and a group of its own, and then more fields.
func (c *call) event(i, groupLength int, more string) string {
	return fmt.Sprintf(`{"id":"%d/%d","call":"%s","group":"%s"%s}`, c.n, i, c.tag(), padded(i, groupLength), more)
}

// counted enters events in the ledger, each with so many items.
func (c *call) counted(events, items int) {
	c.ledger.enter(callsRollup, c.tag(), min(events, 1), events)
	c.ledger.enter(groupsRollup, c.tag(), events, events)
	c.ledger.enter(itemsRollup, c.tag(), events*items, events*items)
}

const (
	// longestGroup leaves room for the other values of a group.
	longestGroup  = maxGroup - 32
	eventOverhead = 100
)

func planTrack(c *call) (int, func(context.Context) error) {
	events, length, bytes := c.shape(maxItems, 16<<20, eventOverhead)
	return 2 * bytes, func(ctx context.Context) error {
		groupLength := min(length, longestGroup)
		return c.track(ctx, events, groupLength, 0, `,"unread":"`+filler()[:length-groupLength]+`"`)
	}
}

func planTrackEach(c *call) (int, func(context.Context) error) {
	// The most items in an event, which here bounds the whole call too, and the most bytes that they may expand to.
	const mostItems, mostBytes, itemOverhead = 262_144, 32 << 20, 128
	items := c.number(mostItems)
	events := c.number(min(mostItems/items, c.expanded/items/eventOverhead, c.wire/2/eventOverhead))
	length := c.size(min(longestGroup, mostBytes/(items+2)-itemOverhead, c.expanded/(events*items), c.wire/4/events))
	return 2 * events * (length + 8*items + eventOverhead), func(ctx context.Context) error {
		return c.track(ctx, events, length, items, `,"items":`+numberList(items))
	}
}

func (c *call) track(ctx context.Context, events, groupLength, items int, more string) error {
	err := track(ctx, c.Clients, trackedStream, 0, events, func(i int) string { return c.event(i, groupLength, more) })
	if err == nil {
		c.counted(events, items)
	}
	return err
}

func planImport(c *call) (int, func(context.Context) error) {
	c.wire = c.wire * 3 / 4 // JSON has the lines in base64
	records, length, bytes := c.shape(maxChunk, longestGroup, eventOverhead)
	chunks, pause, key := c.number(3), c.pauses(), fmt.Sprintf("%016d", c.n)
	return 2 * bytes, func(ctx context.Context) error {
		file, err := c.Files.FindFile(ctx, &v1.FindFileRequest{Stream: trackedStream, Key: key})
		if err != nil {
			return err
		}
		upload, err := c.Files.Import(ctx)
		if err != nil {
			return err
		}
		for chunk := 0; chunk < chunks && err == nil; chunk++ {
			first, end := chunk*records, (chunk+1)*records
			lines := make([]byte, 0, records*(length+eventOverhead))
			for i := first; i < end; i++ {
				lines = append(append(lines, c.event(i, length, "")...), '\n')
			}
			pause()
			err = upload.Send(&v1.ImportRequest{Stream: trackedStream, Reader: key + "file", Chunk: &v1.FileChunk{
				Lines: lines, First: int64(first + 1), Time: file.Now, Position: []byte(strconv.Itoa(end)), More: chunk < chunks-1,
			}})
		}
		if errors.Is(err, io.EOF) {
			err = nil // the server has answered early
		}
		reply, closeErr := upload.CloseAndReceive()
		if err = cmp.Or(err, closeErr); err != nil {
			return cmp.Or(c.countPartOfImport(ctx, key), err)
		}
		c.counted(chunks*records, 0)
		return expect("events counted", reply.Outcome.GetCounted(), int64(chunks*records))
	}
}

// countPartOfImport enters the chunks that an import committed before it broke off, by the file's stored position.
func (c *call) countPartOfImport(ctx context.Context, key string) error {
	defer c.waitingSince.Store(c.waitingSince.Load()) // it is the import's refusal that is timed
	file, err := c.Files.FindFile(ctx, &v1.FindFileRequest{Stream: trackedStream, Key: key})
	if err != nil {
		return fmt.Errorf("find how far an import got: %s", err.Error()) // not to be taken for a refusal of the import
	}
	events, err := strconv.Atoi(cmp.Or(string(file.Positions[key+"file"]), "0"))
	c.counted(events, 0)
	return err
}
