package counters_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"counterd/counters"
	"counterd/counters/event"
	"counterd/counters/query"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/ingest"
	"counterd/internal/ingesttest"
)

const usersConfig = `
streams: {s: {time: {field: t}}}
rollups:
  r: {stream: s, by: [page], every: [minute, day], counters: {n: {}, users: {unique: user}}}
`

func TestLargeUniquesAreMarkedEstimates(t *testing.T) {
	rig := ingesttest.New(t, usersConfig)
	for day := range 3 { // 20,000 users a day, half of them the day before's
		var lines []string
		for user := range 20_000 {
			lines = append(lines, fmt.Sprintf(`{"t":"2026-12-0%dT10:%02d:00Z","page":"p%d","user":%d}`, day+1, user%60, user%7, day*10_000+user))
		}
		rig.Send("s", rig.Chunk("t/0", 0, lines...))
	}
	for want, q := range map[float64]query.Query{40_000: {}, 30_000: {From: "2026-12-01T10:00Z", To: "2026-12-02T11:00Z"}} {
		q.Rollup, q.Counters = "r", []string{"users"}
		result, err := rig.Query(q)
		if err != nil {
			t.Fatal(err)
		}
		if got := result.Rows[0].Values[0]; !got.Estimated || float64(got.Count) < 0.975*want || float64(got.Count) > 1.025*want {
			t.Errorf("got %+v, want about %v", got, want)
		}
	}
}

func TestLargeBatchWrittenInPartsCountsEachEventOnce(t *testing.T) {
	counters.ShrinkParts(t, 1000)
	counters.UseRunBuilders(t, 4)
	rig := ingesttest.New(t, usersConfig)
	want := map[string]int64{}
	var chunks []ingest.Chunk
	for reader := range 3 {
		var lines []string
		for i := range 20_000 {
			// Groups come short and long, and some grow long only when escaped.
			n := (i*i + reader) % 9000
			page := strconv.Itoa(n) + strings.Repeat("/", n%7) + strings.Repeat("x", n%13)
			lines = append(lines, fmt.Sprintf(`{"t":"2026-12-01T10:0%d:00Z","page":%q}`, i%3, page))
			want[page]++
		}
		chunks = append(chunks, rig.Chunk(fmt.Sprint("t/", reader), 0, lines...))
	}
	rig.Send("s", chunks...)
	for _, every := range []string{"minute", "day"} {
		result, err := rig.Query(query.Query{Rollup: "r", Counters: []string{"n"}, GroupBy: []string{"page"}, Every: every})
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]int64{}
		for _, row := range result.Rows {
			got[row.Group[0].Text] += row.Values[0].Count
		}
		if !maps.Equal(got, want) {
			t.Errorf("by %s, %d pages have other counts than the %d that were sent", every, len(got), len(want))
		}
	}
}

// A large commit writes a rollup's sizes side by side, from the same sets.
func TestUniquesOfALargeBatchAreExactInEverySize(t *testing.T) {
	counters.UseRunBuilders(t, 4)
	rig := ingesttest.New(t, strings.Replace(usersConfig, "minute, day", "minute, hour, day, total", 1))
	const pages, busy, users = 5000, 100, 400
	var lines []string
	for i := range pages + busy*users {
		page := i
		if i >= pages {
			page = i % busy
		}
		lines = append(lines, fmt.Sprintf(`{"t":"2026-12-01T10:00:00Z","page":%d,"user":%d}`, page, i))
	}
	rig.Send("s", rig.Chunk("t/0", 0, lines...))
	for _, every := range []string{"minute", "hour", "day", ""} {
		result, err := rig.Query(query.Query{Rollup: "r", Counters: []string{"n", "users"}, GroupBy: []string{"page"}, Every: every})
		if err != nil || len(result.Rows) != pages {
			t.Fatalf("by %q: %v", every, err)
		}
		for _, row := range result.Rows {
			if events, users := row.Values[0].Count, row.Values[1].Count; users != events {
				t.Fatalf("by %q, page %s has %d users; want %d", every, row.Group[0].Text, users, events)
			}
		}
	}
}

func TestOversizedGroupIsRejectedAlone(t *testing.T) {
	rig := ingesttest.New(t, usersConfig)
	visit := func(page, note int) string {
		return fmt.Sprintf(`{"t":"2026-12-01","page":%q,"note":%q}`, strings.Repeat("p", page), strings.Repeat("n", note))
	}
	rig.Send("s", rig.Chunk("t/0", 0, visit(rules.MaxGroupSize-1, 100_000), visit(rules.MaxGroupSize, 0), visit(1, 17<<20)))
	status := rig.Stream("s").Status()
	if status.Counted != 1 || len(status.Causes) != 2 || status.Causes[0].Reason != event.ReasonTooLarge || status.Causes[1].Reason != event.ReasonTooLarge {
		t.Errorf("got %+v", status)
	}
}

func TestEveryOneOfManyCountersCounts(t *testing.T) {
	config := "streams: {s: {}}\nrollups:\n  r:\n    stream: s\n    counters:\n"
	var lines []string
	for i := range 100 {
		config += fmt.Sprintf("      is%d: {where: {n: %d}}\n      all%d: {}\n", i, i, i)
		lines = append(lines, slices.Repeat([]string{fmt.Sprintf(`{"n":%d}`, i)}, i+1)...)
	}
	rig := ingesttest.New(t, config)
	rig.Send("s", rig.Chunk("t/0", 0, lines...))
	cells := rig.Cells("r")
	for i := range 100 {
		if is, all := cells[fmt.Sprint("total c:is", i)], cells[fmt.Sprint("total c:all", i)]; is != strconv.Itoa(i+1) || all != "5050" {
			t.Errorf("counters %d are %s and %s", i, is, all)
		}
	}
}

func TestExpiredBucketsGiveBackTheirDisk(t *testing.T) {
	rig := ingesttest.New(t, "streams: {s: {}}\nrollups: {r: {stream: s, by: [k], every: [day], keep: {day: 1d}, counters: {n: {}}}}")
	var lines []string
	for k := range 50_000 {
		lines = append(lines, `{"k":`+strconv.Itoa(k)+`}`)
	}
	rig.Send("s", rig.Chunk("t/0", 0, lines...))
	inFiles := func() (total int64) {
		stats, _ := rig.Stats()
		for _, size := range stats.LevelBytes {
			total += size
		}
		return total
	}
	await := func(what string, holds func() bool) {
		for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the store has %d bytes in files, and %s", inFiles(), what)
			}
		}
	}
	if _, err := rig.Checkpoint(); err != nil { // which flushes
		t.Fatal(err)
	}
	await("the rollup should take more", func() bool { return inFiles() >= 100_000 })
	before := inFiles()
	rig.Advance(48 * time.Hour)
	await(fmt.Sprint("had ", before), func() bool { return inFiles() <= before/10 })
}

// A new store hides expired buckets for a while before it deletes any.
func TestALongerKeepShowsNoBucketThatHasRejectedAnEvent(t *testing.T) {
	const config = `{streams: {s: {time: {field: t}}}, rollups: {r: {stream: s, every: minute, %s counters: {n: {}}}}}`
	rig := ingesttest.New(t, fmt.Sprintf(config, "keep: {minute: 5m},"))
	track := func() {
		if _, err := rig.Stream("s").Track(t.Context(), []string{`{"t":"2026-12-10T12:00Z"}`}, ""); err != nil {
			t.Fatal(err)
		}
	}
	track()
	rig.Advance(10 * time.Minute)
	rig.Restart()
	track()
	if err := rig.Reload(fmt.Sprintf(config, ""), rollup.ApplyOptions{}); err != nil {
		t.Fatal(err)
	}
	result, err := rig.Query(query.Query{Rollup: "r", Every: "minute"})
	if rejected := rig.Stream("s").Status().Rejected; err != nil || rejected != 1 || len(result.Rows) > 0 {
		t.Errorf("with %d rejected, the query gives %q, %v", rejected, ingesttest.Lines(result), err)
	}
}
