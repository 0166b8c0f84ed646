package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/output"
)

func init() { register[queryCmd](groupData, "query", "Filter, group and rank a rollup's counters.") }

// selectionFlags choose part of a rollup.
type selectionFlags struct {
	Counters []string `aliases:"counter" placeholder:"NAME" help:"The counters to show; all by default."`
	Where    []string `placeholder:"FIELD=VALUE" sep:"none" help:"Keep the groups with this value. Repeat a field to allow several."`
	Missing  []string `placeholder:"FIELD" help:"Keep the groups that have no value for this field."`
	From     string   `placeholder:"TIME" help:"Start of the range: a date or an RFC 3339 time. By default, the oldest bucket kept."`
	To       string   `placeholder:"TIME" help:"End of the range, which is left out."`
	Every    string   `placeholder:"SIZE" help:"Make a series by minute, 15m, hour, day, week or month."`
	Zone     string   `help:"Time zone to use instead of the rollup's."`
}

func (f *selectionFlags) where() (map[string]*structpb.Value, error) {
	where := map[string]*structpb.Value{}
	allow := func(field string, value *structpb.Value) {
		where[field] = structpb.NewListValue(&structpb.ListValue{Values: append(where[field].GetListValue().GetValues(), value)})
	}
	for _, condition := range f.Where {
		field, value, ok := strings.Cut(condition, "=")
		if !ok {
			return nil, misusef("--where %s is not FIELD=VALUE", condition)
		}
		allow(field, structpb.NewStringValue(value))
	}
	for _, field := range f.Missing {
		allow(field, structpb.NewNullValue())
	}
	return where, nil
}

type queryCmd struct {
	Rollup string `arg:"" help:"The rollup to read."`
	selectionFlags
	GroupBy []string `placeholder:"FIELD" help:"Give a row for each value of these fields."`
	OrderBy string   `placeholder:"COUNTER" help:"Sort by this counter, largest first."`
	Limit   int32    `placeholder:"N" help:"Print at most this many rows."`
	Fill    bool     `help:"Give the empty buckets of a series rows of zeros."`
	waitFlags
	formatFlag
	callFlags
}

func (cmd *queryCmd) Run(ctx context.Context, std *stdio) error {
	where, err := cmd.where()
	if err != nil {
		return err
	}
	request := &v1.QueryRequest{
		Rollup: cmd.Rollup, Counters: cmd.Counters, Where: where, GroupBy: cmd.GroupBy,
		From: cmd.From, To: cmd.To, Every: cmd.Every, Zone: cmd.Zone,
		OrderBy: cmd.OrderBy, Limit: cmd.Limit, Fill: cmd.Fill, Wait: cmd.Wait, WaitFor: cmd.offsets(),
	}
	c, err := cmd.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	first, err := c.Counters.Query(ctx, request)
	if err != nil {
		return err
	}
	request.Wait, request.WaitFor = false, nil
	rows := cmd.printer(std, cmd.columns(first)...)
	estimated := map[string]bool{}
	var gaps []*v1.Gap
	for page := first; ; {
		gaps = mergeGaps(gaps, page.Gaps)
		for _, row := range page.Rows {
			if err := rows.Row(cmd.cells(row, first)...); err != nil {
				return err
			}
			for _, counter := range row.Estimated {
				estimated[counter] = true
			}
		}
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			break
		}
		if page, err = c.Counters.Query(ctx, request); err != nil {
			return err
		}
	}
	err = rows.Close()
	for _, counter := range slices.Sorted(maps.Keys(estimated)) {
		std.note("large values of %s are estimates", counter)
	}
	cmd.noteCoverage(std, first, gaps)
	return err
}

func (cmd *queryCmd) columns(reply *v1.QueryResponse) (columns []string) {
	if len(reply.Rows) == 0 && cmd.Every != "" || len(reply.Rows) > 0 && reply.Rows[0].Time != nil {
		columns = append(columns, "time")
	}
	for _, name := range slices.Concat(cmd.GroupBy, reply.Counters) {
		// A field may share its name with the time or a counter; JSON keys may not.
		for slices.Contains(columns, name) {
			name += "_"
		}
		columns = append(columns, name)
	}
	return columns
}

func (cmd *queryCmd) cells(row *v1.QueryRow, reply *v1.QueryResponse) (cells []output.Cell) {
	if row.Time != nil {
		cells = append(cells, output.Text(*row.Time))
	}
	add := func(names []string, values map[string]string, cellOf func(string) output.Cell) {
		for _, name := range names {
			var cell output.Cell
			if value, present := values[name]; present {
				cell = cellOf(value)
			}
			cells = append(cells, cell)
		}
	}
	add(cmd.GroupBy, row.Group, output.Text)
	add(reply.Counters, row.Values, output.Number)
	return cells
}

// mergeGaps adds a page's gaps to those of the pages before. Each page gives the
// gaps of the whole range at its own instant, so a number in a message may have
// grown: a page replaces the earlier gaps of the same kind and counter.
func mergeGaps(earlier, page []*v1.Gap) []*v1.Gap {
	return append(slices.DeleteFunc(earlier, func(old *v1.Gap) bool {
		return slices.ContainsFunc(page, func(gap *v1.Gap) bool { return gap.Kind == old.Kind && gap.Counter == old.Counter })
	}), page...)
}

// noteCoverage says what the rows may be missing.
func (cmd *queryCmd) noteCoverage(std *stdio, reply *v1.QueryResponse, gaps []*v1.Gap) {
	if cmd.From == "" && reply.From != "" {
		std.note("counted from %s, the oldest bucket kept", reply.From)
	}
	for _, gap := range gaps {
		std.note("gap: %s", gap.Message)
	}
	if reply.Lag > 0 && !cmd.Wait {
		std.note("%d records in Kafka are not counted yet; --wait waits for them", reply.Lag)
		if reply.Reached != nil {
			std.note("the slowest partition has reached %s", reply.Reached.AsTime().Format(time.RFC3339))
		}
	}
	if !reply.LagKnown && !cmd.Wait {
		std.note("the lag is unknown, so Kafka may hold records that are not counted; `counterd status` says why")
	}
}
