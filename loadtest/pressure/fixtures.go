package pressure

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
)

// The limits that the manual states.
const (
	maxItems     = 100_000 // columns, counters, events or prefixes in a call
	maxRow       = 32_767
	maxQualifier = 8 << 10
	maxValue     = 10 << 20
	maxGroup     = 32_735
	maxPage      = 10_000 // rows of a query's reply, and values in its where
	maxChunk     = 32_768 // records in a message of an import
)

// filler is the text that all long keys and values are cut from.
var filler = sync.OnceValue(func() string { return strings.Repeat("abcdefghijklmnopqrstuvwxyz-_.ABC", 16<<20/32) })

// padded returns a number in six digits, and then filler up to the length. Such keys sort as their numbers do.
func padded(n, length int) string {
	return strconv.Itoa(1_000_000 + n)[1:] + filler()[:max(0, length-6)]
}

func intCell(column string, value int) *v1.Cell {
	return &v1.Cell{Column: column, Value: &v1.Cell_IntValue{IntValue: int64(value)}}
}

func stringCell(column string, length int) *v1.Cell {
	return &v1.Cell{Column: column, Value: &v1.Cell_StringValue{StringValue: filler()[:length]}}
}

// wideRow has maxItems columns, each of which holds its own number.
const wideRow = "wide"

func wideColumn(i int) string { return "c:" + padded(i, 0) }

func putWideRow(ctx context.Context, s *rig.Server, table string) error {
	const step = 5000
	for first := 0; first < maxItems; first += step {
		put := &v1.PutRequest{Table: table, Row: wideRow}
		for i := first; i < first+step; i++ {
			put.Cells = append(put.Cells, intCell(wideColumn(i), i))
		}
		if _, err := s.Tables.Put(ctx, put); err != nil {
			return fmt.Errorf("put the wide row: %w", err)
		}
	}
	return nil
}

func getWideRow(ctx context.Context, c rig.Clients, table string) error {
	reply, err := c.Tables.Get(ctx, &v1.GetRequest{Table: table, Row: wideRow})
	if err != nil {
		return err
	}
	for i, cell := range reply.Cells {
		if cell.GetIntValue() != int64(i) || cell.Column != wideColumn(i) {
			return fmt.Errorf("cell %d of the wide row is %v", i, cell)
		}
	}
	return expect("cells", len(reply.Cells), maxItems)
}

// track makes one Track call of the events numbered from first up to end, and checks that all were counted.
func track(ctx context.Context, c rig.Clients, stream string, first, end int, event func(i int) string) error {
	request := &v1.TrackRequest{Stream: stream}
	for i := first; i < end; i++ {
		request.Events = append(request.Events, event(i))
	}
	reply, err := c.Counters.Track(ctx, request)
	if err != nil {
		return err
	}
	return expect(fmt.Sprint("events counted, with rejects ", reply.Rejects), reply.Counted, int64(end-first))
}

// load tracks events in calls that are small enough for any server.
func load(ctx context.Context, s *rig.Server, stream string, events int, event func(i int) string) error {
	c, step := s.Dial(rig.ConnectProto), max(1, 256<<10/len(event(0)))
	for first := 0; first < events; first += step {
		if err := track(ctx, c, stream, first, min(first+step, events), event); err != nil {
			return fmt.Errorf("load %s: %w", stream, err)
		}
	}
	return nil
}

// numberList returns the JSON of a list of so many numbers, from 0 on.
func numberList(count int) string {
	list := []byte("[0")
	for i := 1; i < count; i++ {
		list = strconv.AppendInt(append(list, ','), int64(i), 10)
	}
	return string(list) + "]"
}

// ranking is a rollup in which group number i has i points.
type ranking struct {
	groups, keyLength int
}

const rankingRollup = "ranking"

var rankingConfig = config{
	streams: "  scores: {}\n",
	rollups: "  ranking: {stream: scores, by: key, every: hour, counters: {events: {}, points: {sum: points}}}\n",
}

func (r ranking) key(i int) string { return padded(i, r.keyLength) }

func (r ranking) load(ctx context.Context, s *rig.Server) error {
	return load(ctx, s, "scores", r.groups, func(i int) string { return fmt.Sprintf(`{"key":"%s","points":%d}`, r.key(i), i) })
}

// serve starts a server that holds the ranking.
func (r ranking) serve(ctx context.Context, t *trial) error {
	if err := t.serve(ctx, rig.Topic{}, rankingConfig); err != nil {
		return err
	}
	return r.load(ctx, t.server)
}

// top asks for the groups with the most points.
func (r ranking) top(ctx context.Context, c rig.Clients, limit int) error {
	request := &v1.QueryRequest{Rollup: rankingRollup, GroupBy: []string{"key"}, OrderBy: "points", Limit: int32(limit)}
	return r.query(ctx, c, request, min(limit, r.groups), func(row int) int { return r.groups - 1 - row })
}

// query reads every page of a query by key, which must have so many rows, each of the group that groupAt gives.
func (r ranking) query(ctx context.Context, c rig.Clients, request *v1.QueryRequest, rows int, groupAt func(row int) int) error {
	seen := 0
	for {
		reply, err := c.Counters.Query(ctx, request)
		if err != nil {
			return err
		}
		for _, row := range reply.Rows {
			if err := r.check(groupAt(seen), row.Group["key"], row.Values["points"]); err != nil {
				return err
			}
			seen++
		}
		if request.PageToken = reply.NextPageToken; request.PageToken == "" {
			return expect("rows", seen, rows)
		}
	}
}

// export reads the first groups, and calls pause after each message.
func (r ranking) export(ctx context.Context, c rig.Clients, groups int, pause func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Files.ExportRollup(ctx, &v1.ExportRollupRequest{
		Query: &v1.QueryRequest{Rollup: rankingRollup, Every: "total", Counters: []string{"points"}}, StopGroup: r.key(groups),
	})
	if err != nil {
		return err
	}
	seen := 0
	for ; stream.Receive(); pause() {
		for _, row := range stream.Msg().Rows {
			if len(row.Values) != 2 {
				return fmt.Errorf("a row has %d values, want a key and its points", len(row.Values))
			}
			if err := r.check(seen, row.Values[0], row.Values[1]); err != nil {
				return err
			}
			seen++
		}
	}
	return cmp.Or(stream.Err(), expect("rows", seen, groups))
}

func (r ranking) check(group int, key, points string) error {
	return cmp.Or(expect("key", key, r.key(group)), expect("points", points, strconv.Itoa(group)))
}
