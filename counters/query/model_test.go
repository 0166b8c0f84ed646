package query_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"counterd/counters/query"
	"counterd/ingest"
	"counterd/internal/ingesttest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "40")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

// The model keeps every event, and answers a query with a loop over them.

type modelEvent struct {
	at    time.Time
	group [3]*string
	click bool
	cents *int64
	user  int
}

var (
	modelFields   = []string{"a", "b", "c"}
	modelCounters = []string{"n", "clicks", "spend", "low", "high", "users", "rate"}
	modelValues   = []*string{nil, new(""), new("x"), new("x-y"), new("x/y"), new("%"), new("x\x00"), new("a-long-shared-prefix-1"), new("a-long-shared-prefix-2")}
)

const modelConfig = `
streams: {s: {time: {field: t}, id: {field: id}}}
rollups:
  r:
    stream: s
    by: [a, b, c]
    every: [%s]
    zone: %s
    counters:
      n: {}
      clicks: {where: {click: true}}
      spend: {sum: cost}
      low: {min: cost}
      high: {max: cost}
      users: {unique: user}
      rate: {ratio: [clicks, n]}
`

func (e modelEvent) json(id int) string {
	text := fmt.Sprintf(`{"id":%d,"t":%d,"click":%v,"user":%d`, id, e.at.Unix(), e.click, e.user)
	for i, value := range e.group {
		if value != nil {
			text += fmt.Sprintf(`,%q:"%s"`, modelFields[i], strings.ReplaceAll(*value, "\x00", `\u0000`))
		}
	}
	if e.cents != nil {
		text += fmt.Sprintf(`,"cost":%de-2`, *e.cents)
	}
	return text + "}"
}

func modelFloor(t time.Time, size string) time.Time {
	year, month, day := t.Date()
	switch size {
	case "hour":
		return t.Add(-time.Duration(t.Minute()*60+t.Second()) * time.Second)
	case "week":
		day -= (int(t.Weekday()) + 6) % 7
	case "month":
		day = 1
	}
	return time.Date(year, month, day, 0, 0, 0, 0, t.Location())
}

// modelFigures returns a value, or nil, for each of modelCounters.
func modelFigures(events []modelEvent) []*big.Rat {
	var clicks, spend int64
	var costs []int64
	users := map[int]bool{}
	for _, e := range events {
		if users[e.user] = true; e.click {
			clicks++
		}
		if e.cents != nil {
			spend, costs = spend+*e.cents, append(costs, *e.cents)
		}
	}
	figures := []*big.Rat{big.NewRat(int64(len(events)), 1), big.NewRat(clicks, 1), big.NewRat(spend, 100), nil, nil, big.NewRat(int64(len(users)), 1), nil}
	if len(costs) > 0 {
		figures[3], figures[4] = big.NewRat(slices.Min(costs), 100), big.NewRat(slices.Max(costs), 100)
	}
	if len(events) > 0 {
		figures[6] = big.NewRat(clicks, int64(len(events)))
	}
	return figures
}

type modelRow struct {
	line string
	rank *big.Rat
}

func modelQuery(events []modelEvent, q query.Query, zone *time.Location, from, to time.Time) (rows []modelRow) {
	cells, groups := map[string][]modelEvent{}, map[string]bool{}
	label := func(t time.Time) string {
		if q.Every == "" {
			return ""
		}
		return modelFloor(t.In(zone), q.Every).Format(time.RFC3339) + " "
	}
	for _, e := range events {
		wanted := !e.at.Before(from) && e.at.Before(to)
		for field, values := range q.Where {
			wanted = wanted && slices.Contains(values, e.group[slices.Index(modelFields, field)])
		}
		group := ""
		for _, field := range q.GroupBy {
			if value := e.group[slices.Index(modelFields, field)]; value == nil {
				group += "- "
			} else {
				group += fmt.Sprintf("%q ", *value)
			}
		}
		if wanted {
			cells[label(e.at)+group], groups[group] = append(cells[label(e.at)+group], e), true
		}
	}
	if len(q.GroupBy) == 0 {
		groups[""] = true
	}
	for t := from; t.Before(to) && (q.Fill || t.Equal(from) && q.Every == ""); t = t.Add(time.Hour) {
		for group := range groups {
			cells[label(t)+group] = slices.Clip(cells[label(t)+group])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(cells)) {
		row, figures := modelRow{line: key}, modelFigures(cells[key])
		for _, name := range q.Counters {
			if figure := figures[slices.Index(modelCounters, name)]; figure == nil {
				row.line += "- "
			} else {
				row.line += strings.TrimSuffix(strings.TrimRight(figure.FloatString(12), "0"), ".") + " "
			}
		}
		if row.line = strings.TrimSpace(row.line); q.OrderBy != "" {
			row.rank = figures[slices.Index(modelCounters, q.OrderBy)]
		}
		rows = append(rows, row)
	}
	return rows
}

func subset[T comparable](t *rapid.T, label string, of []T, least int) []T {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(of), least, len(of), rapid.ID).Draw(t, label)
}

func TestQueriesMatchAPlainModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Tiny limits make queries take several files and several pages.
		query.ShrinkQueries(t, rapid.SampledFrom([]int{600, 1 << 20}).Draw(t, "memory"), rapid.SampledFrom([]int{3, 1000}).Draw(t, "page"))
		zoneName := rapid.SampledFrom([]string{"UTC", "America/New_York", "Asia/Kolkata"}).Draw(t, "zone")
		zone, _ := time.LoadLocation(zoneName)
		finest := rapid.SampledFrom([]string{"15m", "hour"}).Draw(t, "finest")
		sizes := append(subset(t, "sizes", []string{"day", "week", "month", "total"}, 0), finest)
		rig := ingesttest.New(t, fmt.Sprintf(modelConfig, strings.Join(sizes, ", "), zoneName))

		// The ten days hold a month's end and a change of the clocks.
		first := time.Date(2026, 10, 26, 0, 0, 0, 0, time.UTC)
		moment := rapid.Map(rapid.IntRange(0, 240), func(hours int) time.Time {
			return first.Add(time.Duration(hours*37%241)*time.Hour + time.Duration(hours*hours)*time.Second)
		})
		value := rapid.SampledFrom(modelValues)
		var events []modelEvent
		for range rapid.IntRange(1, 4).Draw(t, "commits") {
			var chunks []ingest.Chunk
			for reader := range rapid.IntRange(1, 3).Draw(t, "readers") {
				var lines []string
				for range rapid.IntRange(0, 40).Draw(t, "events") {
					id := rapid.IntRange(0, 3*len(events)).Draw(t, "id")
					if id >= len(events) {
						id = len(events)
						events = append(events, modelEvent{moment.Draw(t, "at"), [3]*string{value.Draw(t, "a"), value.Draw(t, "b"), value.Draw(t, "c")},
							rapid.Bool().Draw(t, "click"), rapid.Ptr(rapid.Int64Range(-500, 5000), true).Draw(t, "cents"), rapid.IntRange(0, 20).Draw(t, "user")})
					}
					lines = append(lines, events[id].json(id))
				}
				chunks = append(chunks, rig.Chunk(fmt.Sprint("t/", reader), 0, lines...))
			}
			if rig.Send("s", chunks...); rapid.Bool().Draw(t, "restart") {
				rig.Restart()
			}
		}

		for range 25 {
			q := query.Query{Rollup: "r", Counters: subset(t, "counters", modelCounters, 1), GroupBy: subset(t, "groupBy", modelFields, 0),
				Every: rapid.SampledFrom([]string{"", "", "hour", "day", "week", "month"}).Draw(t, "every"), Where: map[string][]*string{}}
			for _, field := range subset(t, "filtered", modelFields, 0) {
				q.Where[field] = subset(t, "values", modelValues, 1)
			}
			queryZone := zone
			if finest == "15m" && rapid.Bool().Draw(t, "other zone") {
				q.Zone = "Asia/Kathmandu"
				queryZone, _ = time.LoadLocation(q.Zone)
			}
			from, to := first.AddDate(-1, 0, 0), first.AddDate(1, 0, 0)
			if rapid.Bool().Draw(t, "from") {
				from = modelFloor(moment.Draw(t, "from").In(queryZone), "hour")
				q.From = from.Format(time.RFC3339)
			}
			if end := modelFloor(moment.Draw(t, "to").In(queryZone), "hour"); end.After(from) && rapid.Bool().Draw(t, "to") {
				to, q.To = end, end.Format(time.RFC3339)
			}
			q.Fill = q.Every != "" && q.From != "" && q.To != "" && (q.Every != "hour" || len(q.GroupBy) == 0) && rapid.Bool().Draw(t, "fill")
			if rapid.Bool().Draw(t, "ranked") {
				q.OrderBy = rapid.SampledFrom(modelCounters).Draw(t, "orderBy")
			}
			q.Limit = rapid.SampledFrom([]int{0, 0, 1, 7}).Draw(t, "limit")
			checkQuery(t, rig, q, modelQuery(events, q, queryZone, from, to))
		}
	})
}

func checkQuery(t *rapid.T, rig *ingesttest.Rig, q query.Query, want []modelRow) {
	var got []string
	var last time.Time
	for runner := query.NewRunner(rig.Budget); ; {
		result, err := runner.Run(context.Background(), rig.Engine, q)
		if err != nil {
			t.Fatalf("%+v: %v", q, err)
		}
		for _, row := range result.Rows {
			if q.OrderBy == "" && row.Time.Before(last) {
				t.Fatalf("%+v: %v follows %v", q, row.Time, last)
			}
			last = row.Time
		}
		got = append(got, ingesttest.Lines(result)...)
		if q.PageToken = result.NextPageToken; q.PageToken == "" {
			break
		}
	}
	byRank := func(a, b modelRow) int {
		if a.rank == nil || b.rank == nil {
			return cmp.Compare(fmt.Sprint(a.rank == nil), fmt.Sprint(b.rank == nil))
		}
		return b.rank.Cmp(a.rank)
	}
	slices.SortStableFunc(want, byRank)
	if len(got) != min(len(want), cmp.Or(q.Limit, len(want))) {
		t.Fatalf("%+v: got %d rows of %d: %q", q, len(got), len(want), got)
	}
	unused := slices.Clone(want)
	for i, line := range got {
		at := slices.IndexFunc(unused, func(row modelRow) bool { return row.line == line })
		if at < 0 || byRank(unused[at], want[i]) != 0 {
			t.Fatalf("%+v: row %d is %s; want %v", q, i, line, want)
		}
		unused = slices.Delete(unused, at, at+1)
	}
}
