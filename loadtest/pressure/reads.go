package pressure

// The reads of the mix. They read only the stock, which no call changes, so each has one right answer.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/rig"
)

// stock is what is stored before the calls begin.
type stock struct {
	scores ranking
	// audiences is the number of groups with a unique, each of audienceSize users.
	audiences int
	// largeCells are the lengths of the strings in the large row.
	largeCells []int
}

const (
	stockTable   = "stock"
	watchedTable = "watched"
	largeRow     = "large"
	audienceSize = 600 // too many for an exact unique, so each is a whole sketch
)

var stockConfig = config{
	tables:  "  stock: {families: [c], feed: true}\n  watched: {families: [c], feed: true}\n",
	streams: rankingConfig.streams + "  audiences: {}\n",
	rollups: rankingConfig.rollups + "  reach: {stream: audiences, each: users, by: [region, key], counters: {users: {unique: users}}}\n",
}

func (k *stock) load(ctx context.Context, t *trial) error {
	s := t.server
	k.scores, k.audiences = ranking{groups: t.Groups, keyLength: 100}, max(1, t.Groups/50)
	// Together these are nearly the most that Get returns. A server with little memory may refuse the longer ones.
	for _, length := range []int{1 << 20, 4 << 20, maxValue} {
		if err := t.mayRefuse("Put", promptAlone, func() error {
			cell := stringCell(wideColumn(len(k.largeCells)), length)
			_, err := s.Tables.Put(ctx, &v1.PutRequest{Table: stockTable, Row: largeRow, Cells: []*v1.Cell{cell}})
			if err == nil {
				k.largeCells = append(k.largeCells, length)
			} else {
				t.Note("at --memory %dMiB, a Put of %d MiB failed: %v", t.Memory, length>>20, err)
			}
			return err
		}); err != nil {
			return err
		}
	}
	if len(k.largeCells) == 0 {
		return errors.New("a Put of 1 MiB must succeed")
	}
	users := numberList(audienceSize)
	return cmp.Or(putWideRow(ctx, s, stockTable), k.scores.load(ctx, s), load(ctx, s, "audiences", k.audiences, func(i int) string {
		return fmt.Sprintf(`{"region":%d,"key":%d,"users":%s}`, i%7, i, users)
	}))
}

func planGetCounters(c *call) (int, func(context.Context) error) {
	counters := c.number(maxItems)
	return counters * 300, func(ctx context.Context) error {
		request := new(v1.GetCountersRequest)
		for i := range counters {
			request.Counters = append(request.Counters, &v1.GetCounterRequest{Table: stockTable, Row: wideRow, Column: wideColumn(i)})
		}
		reply, err := c.Counters.GetCounters(ctx, request)
		return cmp.Or(err, expect("counters", len(reply.GetCounters()), counters), expect("sum", rig.SumOf(reply.GetCounters()), sumBelow(counters)))
	}
}

// sumBelow adds up the numbers from 0 up to n.
func sumBelow(n int) int64 { return int64(n) * int64(n-1) / 2 }

func planGetText(c *call) (int, func(context.Context) error) {
	times := c.number(c.expanded / c.largeCells[0])
	return 0, func(ctx context.Context) error {
		return getText(ctx, c.Clients, &v1.GetCounterRequest{Table: stockTable, Row: largeRow, Column: wideColumn(0)}, times)
	}
}

func planGetWide(c *call) (int, func(context.Context) error) {
	return maxItems * 150, func(ctx context.Context) error { return getWideRow(ctx, c.Clients, stockTable) }
}

// largeColumns draws the first few columns of the large row, and returns their bytes too.
func (c *call) largeColumns() (columns []string, bytes int) {
	for i, length := range c.largeCells[:c.size(min(len(c.largeCells), c.wire>>20))] {
		columns, bytes = append(columns, wideColumn(i)), bytes+length
	}
	return columns, bytes
}

// cellSum adds up cells' counts and the lengths of their strings.
type cellSum struct{ cells, sum int64 }

func (s *cellSum) add(cells ...*v1.Cell) {
	for _, cell := range cells {
		s.cells, s.sum = s.cells+1, s.sum+cell.GetIntValue()+int64(len(cell.GetStringValue()))
	}
}

func planGetLarge(c *call) (int, func(context.Context) error) {
	columns, bytes := c.largeColumns()
	return 2 * bytes, func(ctx context.Context) error {
		reply, err := c.Tables.Get(ctx, &v1.GetRequest{Table: stockTable, Row: largeRow, Columns: columns})
		var got cellSum
		got.add(reply.GetCells()...)
		return cmp.Or(err, expect("cells and their sum", got, cellSum{int64(len(columns)), int64(bytes)}))
	}
}

// planScan plans a scan whose request is built only when it is due.
func (c *call) planScan(want cellSum, build func() *v1.ScanRequest) func(context.Context) error {
	pause := c.pauses()
	return func(ctx context.Context) error {
		stream, err := c.Tables.Scan(ctx, build())
		if err != nil {
			return err
		}
		defer stream.Close()
		var got cellSum
		for ; stream.Receive(); pause() {
			for _, row := range stream.Msg().Rows {
				got.add(row.Cells...)
			}
		}
		return cmp.Or(stream.Err(), expect("cells and their sum", got, want))
	}
}

func planScanLarge(c *call) (int, func(context.Context) error) {
	columns, bytes := c.largeColumns()
	return bytes, c.planScan(cellSum{int64(len(columns)), int64(bytes)}, func() *v1.ScanRequest {
		return &v1.ScanRequest{Table: stockTable, Prefixes: []string{largeRow}, Columns: columns}
	})
}

// planScanPrefixes names the wide row among prefixes that no row has.
func planScanPrefixes(c *call) (int, func(context.Context) error) {
	prefixes, length, bytes := c.shape(maxItems, maxRow, 10)
	reversed := c.random.IntN(2) == 0
	return bytes, c.planScan(cellSum{maxItems, sumBelow(maxItems)}, func() *v1.ScanRequest {
		request := &v1.ScanRequest{Table: stockTable, Prefixes: []string{wideRow}, Reversed: reversed}
		for i := range prefixes - 1 {
			request.Prefixes = append(request.Prefixes, padded(i, length))
		}
		return request
	})
}

func planScanColumns(c *call) (int, func(context.Context) error) {
	columns := c.number(maxItems)
	return columns * 50, c.planScan(cellSum{int64(columns), sumBelow(columns)}, func() *v1.ScanRequest {
		request := &v1.ScanRequest{Table: stockTable, StartRow: wideRow}
		for i := range columns {
			request.Columns = append(request.Columns, wideColumn(i))
		}
		return request
	})
}

// planScanFilter reads a hundred columns through a filter that passes the first ten, among parts that match nothing.
func planScanFilter(c *call) (int, func(context.Context) error) {
	const mostParts, regexBytes, bulkyRegex = 10_000, 8 << 10, "x[a-z]{99}"
	parts, length, bytes := c.shape(mostParts/2-2, maxQualifier, 50)
	regexes := c.size(min(regexBytes/len(bulkyRegex), c.items/100)) // each is a hundred instructions
	return bytes, c.planScan(cellSum{10, sumBelow(10)}, func() *v1.ScanRequest {
		request := &v1.ScanRequest{Table: stockTable, StartRow: wideRow, Filter: &v1.Filter{Any: []*v1.Filter{
			{Value: &v1.Match{Op: v1.Operator_OPERATOR_LESS, Operand: &v1.Match_Number{Number: "10"}}},
			{Qualifier: &v1.Match{Operand: &v1.Match_Regex{Regex: strings.Repeat(bulkyRegex, regexes)}}},
		}}}
		for range parts - 1 {
			request.Filter.Any = append(request.Filter.Any, &v1.Filter{Qualifier: &v1.Match{Operand: &v1.Match_Text{Text: filler()[:length]}}})
		}
		for i := range 100 {
			request.Columns = append(request.Columns, wideColumn(i))
		}
		return request
	})
}

// pageBytes is what a row of a query's reply takes in the load generator.
const pageBytes = 1000

func inOrder(row int) int { return row }

func planQueryPages(c *call) (int, func(context.Context) error) {
	rows := c.number(min(c.scores.groups, 2*maxPage))
	return min(rows, maxPage) * pageBytes, func(ctx context.Context) error {
		return c.scores.query(ctx, c.Clients, &v1.QueryRequest{Rollup: rankingRollup, GroupBy: []string{"key"}, Limit: int32(rows)}, rows, inOrder)
	}
}

func planQueryTop(c *call) (int, func(context.Context) error) {
	rows := c.number(maxPage)
	return rows * pageBytes, func(ctx context.Context) error { return c.scores.top(ctx, c.Clients, rows) }
}

func planQueryWhere(c *call) (int, func(context.Context) error) {
	values := c.number(maxPage)
	return values * pageBytes, func(ctx context.Context) error {
		keys := new(structpb.ListValue)
		for i := range values {
			keys.Values = append(keys.Values, structpb.NewStringValue(c.scores.key(i)))
		}
		return c.scores.query(ctx, c.Clients, &v1.QueryRequest{
			Rollup: rankingRollup, GroupBy: []string{"key"}, Where: map[string]*structpb.Value{"key": structpb.NewListValue(keys)},
		}, min(values, c.scores.groups), inOrder)
	}
}

// planQueryUniques merges all the sketches or, at the limits, may keep one for each group.
func planQueryUniques(c *call) (int, func(context.Context) error) {
	request, rows := &v1.QueryRequest{Rollup: "reach"}, 1
	if c.number(c.audiences) == c.audiences && c.audiences<<14 <= c.expanded {
		request.GroupBy, rows = []string{"key"}, min(c.audiences, maxPage)
		request.Limit = int32(rows)
	}
	return rows * pageBytes, func(ctx context.Context) error {
		for got := 0; ; {
			reply, err := c.Counters.Query(ctx, request)
			for _, row := range reply.GetRows() {
				const fiveStandardErrors = 0.0405
				if users, _ := strconv.ParseFloat(row.Values["users"], 64); math.Abs(users/audienceSize-1) > fiveStandardErrors {
					return fmt.Errorf("a unique of %d users is %v", audienceSize, row)
				}
			}
			if got, request.PageToken = got+len(reply.GetRows()), reply.GetNextPageToken(); request.PageToken == "" {
				return cmp.Or(err, expect("rows", got, rows))
			}
		}
	}
}

func planExport(c *call) (int, func(context.Context) error) {
	groups, pause := c.number(c.scores.groups), c.pauses()
	return 0, func(ctx context.Context) error { return c.scores.export(ctx, c.Clients, groups, pause) }
}

// planWatch reads the first changes of the feed, which are the large cells and then the wide row, and hangs up.
func planWatch(c *call) (int, func(context.Context) error) {
	wide, pause := c.number(maxItems), c.pauses()
	want := cellSum{int64(len(c.largeCells) + wide), sumBelow(wide)}
	for _, length := range c.largeCells {
		want.sum += int64(length)
	}
	return maxValue, func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := c.Feed.Watch(ctx, &v1.WatchRequest{Tables: []string{stockTable}, FromOldest: true, NoFollow: true})
		if err != nil {
			return err
		}
		var got cellSum
		for ; got.cells < want.cells && stream.Receive(); pause() {
			for _, change := range stream.Msg().Changes {
				if change.Kind == v1.ChangeKind_CHANGE_KIND_PUT && got.cells < want.cells {
					got.add(change.Cell)
				}
			}
		}
		return cmp.Or(stream.Err(), expect("changes and their sum", got, want))
	}
}
