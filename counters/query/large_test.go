package query_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"counterd/base/fault"
	"counterd/counters/query"
	"counterd/internal/ingesttest"
)

const largeConfig = `{streams: {s: {time: {field: t}}}, rollups: {r: {stream: s, by: [a, b, c], every: [minute, hour, day],
  counters: {n: {}, cents: {sum: cents}, top: {max: cents}, users: {unique: user}}}}}`

type largeEvent struct {
	at          time.Time
	group       [3]string
	cents, user int
}

type largeRow struct {
	line          string
	at            time.Time
	key           string
	n, cents, top int
	users         map[int]bool
}

// largeAnswer is the result of a query whose groups are in the rollup's order, and which is ranked by n if at all.
func largeAnswer(events []largeEvent, q query.Query, from, to time.Time) (lines []string) {
	rows, every := map[string]*largeRow{}, map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour}[q.Every]
	for _, e := range events {
		row, kept := largeRow{users: map[int]bool{}}, !e.at.Before(from) && e.at.Before(to)
		if every > 0 {
			row.at = e.at.Truncate(every)
			row.line = row.at.Format(time.RFC3339) + " "
		}
		for i, field := range []string{"a", "b", "c"} {
			if wanted, filtered := q.Where[field]; filtered {
				kept = kept && slices.ContainsFunc(wanted, func(v *string) bool { return *v == e.group[i] })
			}
			if slices.Contains(q.GroupBy, field) {
				row.line, row.key = row.line+`"`+e.group[i]+`" `, row.key+e.group[i]+"/"
			}
		}
		if kept {
			r := cmp.Or(rows[row.line], &row)
			r.n, r.cents, r.top, r.users[e.user], rows[r.line] = r.n+1, r.cents+e.cents, max(r.top, e.cents), true, r
		}
	}
	for _, r := range slices.SortedFunc(maps.Values(rows), func(a, b *largeRow) int {
		return cmp.Or((b.n-a.n)*len(q.OrderBy), a.at.Compare(b.at), strings.Compare(a.key, b.key))
	}) {
		lines = append(lines, r.line+strings.Join(strings.Fields(fmt.Sprint(r.n, r.cents, r.top, len(r.users)))[:len(q.Counters)], " "))
	}
	return lines[:min(len(lines), cmp.Or(q.Limit, len(lines)))]
}

// With many blocks, a query takes several slices and workers, uses summaries, spills, and holds its later pages.
func TestLargeQueriesMatchAPlainModel(t *testing.T) {
	first := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	for seed := range uint64(4) {
		if testing.Short() && seed != 2 {
			continue
		}
		config, counters := largeConfig, 4
		if seed >= 2 { // without sets, blocks have more summaries
			config, counters = strings.Replace(largeConfig, ", users: {unique: user}", "", 1), 3
		}
		random, rig := rand.New(rand.NewPCG(seed, 1)), ingesttest.New(t, config)
		// Long values make blocks of few rows.
		sizes, padding := [][3]int{{3000, 20, 3}, {3, 4000, 40}, {200, 3, 2000}, {3000, 12, 3}}[seed], strings.Repeat("x", []int{0, 300, 0, 0}[seed])
		value := func(field int) string { return fmt.Sprint(random.IntN(1+random.IntN(sizes[field])), padding) }
		var events []largeEvent
		for range 5 {
			var lines []string
			for range 3000 {
				e := largeEvent{first.Add(time.Duration(random.IntN(60*[]int{3, 60}[random.IntN(2)])) * time.Minute),
					[3]string{value(0), value(1), value(2)}, random.IntN(1000), random.IntN(400)}
				events, lines = append(events, e), append(lines, fmt.Sprintf(`{"t":%d,"a":%q,"b":%q,"c":%q,"cents":%d,"user":%d}`,
					e.at.Unix(), e.group[0], e.group[1], e.group[2], e.cents, e.user))
			}
			rig.Send("s", rig.Chunk("t/0", 0, lines...))
		}
		for range 24 {
			from := first.Add(time.Duration(random.IntN(2)*random.IntN(150)) * time.Minute)
			to := from.Add(time.Duration(3*24*60-random.IntN(2)*random.IntN(3*24*60)) * time.Minute)
			q := query.Query{Rollup: "r", Counters: []string{"n", "cents", "top", "users"}[:1+random.IntN(counters)], From: from.Format(time.RFC3339), To: to.Format(time.RFC3339),
				Every: []string{"", "", "", "minute", "hour", "day"}[random.IntN(6)], OrderBy: []string{"", "n"}[random.IntN(2)],
				Limit: []int{0, 0, 10, 2500}[random.IntN(4)], Where: map[string][]*string{}}
			for i, field := range []string{"a", "b", "c"} {
				if random.IntN(2) == 0 {
					q.GroupBy = append(q.GroupBy, field)
				}
				for n := random.IntN(5) / 4 * (1 + random.IntN(60)); n > 0; n-- {
					q.Where[field] = append(q.Where[field], new(value(i)))
				}
			}
			query.ShrinkQueries(t, []int{100 << 10, 24 << 20}[random.IntN(2)], []int{1000, query.PageRows}[random.IntN(2)])
			want, runner := largeAnswer(events, q, from, to), query.NewRunner(rig.Budget)
			var got []string
			for {
				result, err := runner.Run(t.Context(), rig.Engine, q)
				if err != nil {
					t.Fatalf("seed %d: %+v: %v", seed, q, err)
				}
				if got, q.PageToken = append(got, ingesttest.Lines(result)...), result.NextPageToken; q.PageToken == "" {
					break
				} else if random.IntN(6) == 0 {
					runner = query.NewRunner(rig.Budget) // which holds nothing
				}
			}
			if len(want) > 0 && !slices.Equal(got, want) {
				t.Fatalf("seed %d: %+v: %d rows differ from the %d wanted:\n%.30q\n%.30q", seed, q, len(got), len(want), got[:min(len(got), 5)], want[:min(len(want), 5)])
			}
		}
	}
}

func pagesRig(t *testing.T, more ...string) *ingesttest.Rig {
	rig := ingesttest.New(t, largeConfig)
	for b := range 6000 {
		more = append(more, fmt.Sprintf(`{"t":"2026-12-01T10:00Z","a":%d,"b":%d}`, b%7, b))
	}
	rig.Send("s", rig.Chunk("t/0", 0, more...))
	return rig
}

func TestEmptyBucketsAreLeaptOver(t *testing.T) {
	rig := pagesRig(t, `{"t":"1971-01-01T00:00Z","b":7}`) // which leaves 29 million empty minutes
	result, err := rig.Query(query.Query{Rollup: "r", Every: "minute", Where: map[string][]*string{"b": {new("7")}}})
	if err != nil || len(result.Rows) != 2 {
		t.Errorf("got %+v, %v", result, err)
	}
}

// If a later page were worked out again, it would have the event that came after the first.
func TestLaterPagesAreWorkedOutOnce(t *testing.T) {
	query.ShrinkQueries(t, 1<<20, 1000)
	for _, q := range []query.Query{{GroupBy: []string{"b"}}, {GroupBy: []string{"a", "b"}, OrderBy: "n"}, {GroupBy: []string{"b"}, Every: "hour", Fill: true}} {
		rig, rows := pagesRig(t), 0
		runner := query.NewRunner(rig.Budget)
		for q.Rollup = "r"; rows == 0 || q.PageToken != ""; {
			result, err := runner.Run(t.Context(), rig.Engine, q)
			if err != nil {
				t.Fatal(err)
			}
			rows, q.PageToken = rows+len(result.Rows), result.NextPageToken
			rig.Send("s", rig.Chunk("t/0", 0, `{"t":"2026-12-01T10:00Z","a":"z","b":"z"}`))
		}
		if rows != 6000 {
			t.Errorf("%+v has %d rows", q, rows)
		}
	}
}

func TestQueryStopsWhenItsCallDoes(t *testing.T) {
	rig := pagesRig(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	endless := query.Query{Rollup: "r", GroupBy: []string{"b"}, Every: "minute", From: "1980-01-01", To: "2027-01-01", Fill: true, OrderBy: "n", Limit: 1}
	if _, err := query.NewRunner(rig.Budget).Run(ctx, rig.Engine, endless); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestForeignPageTokenIsRefused(t *testing.T) {
	if _, err := pagesRig(t).Query(query.Query{Rollup: "r", PageToken: "e30"}); fault.KindOf(err) != fault.Invalid {
		t.Errorf("got %v", err)
	}
}

func TestPageAfterItsBucketHasExpiredLosesNoLaterRow(t *testing.T) {
	query.ShrinkQueries(t, 1<<20, 2)
	rig := ingesttest.New(t, "streams: {s: {time: {field: t}}}\nrollups: {r: {stream: s, by: [k], every: [day], keep: {day: 2d}, counters: {n: {}}}}")
	var events []string
	for i := range 6 {
		events = append(events, fmt.Sprintf(`{"t":"2026-12-%02d","k":%d}`, 9+i/3, i%3))
	}
	rig.Send("s", rig.Chunk("t/0", 0, events...))
	q := query.Query{Rollup: "r", GroupBy: []string{"k"}, Every: "day"}
	result, err := rig.Query(q)
	if rig.Advance(48 * time.Hour); err == nil {
		q.PageToken = result.NextPageToken
		result, err = rig.Query(q)
	}
	if err != nil || q.PageToken == "" || !slices.Equal(ingesttest.Lines(result), []string{`2026-12-10T00:00:00Z "0" 1`, `2026-12-10T00:00:00Z "1" 1`}) {
		t.Errorf("got %q, %v", ingesttest.Lines(result), err)
	}
}
