//go:build integration

package console_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	v1 "counterd/api/counterd/v1"
	"counterd/counters/bucket"
	"counterd/internal/server/servertest"
)

const config = `
streams:
  web: {time: time}
rollups:
  pages:
    stream: web
    by: [page, country]
    every: [minute, hour, day]
    keep: {minute: 2h}
    counters:
      views: {}
      spend: {sum: cost}
      visitors: {unique: user}
`

type event map[string]any

func track(t *testing.T, s *servertest.Server, at time.Time, events ...event) {
	t.Helper()
	request := &v1.TrackRequest{Stream: "web"}
	for _, e := range events {
		e["time"] = at.Format(time.RFC3339)
		request.Events = append(request.Events, toJSON(e))
	}
	if _, err := s.Counters.Track(t.Context(), request); err != nil {
		t.Fatal(err)
	}
}

const (
	views   = ".total:first-child .figure"
	topPage = ".top:first-child .entry"
)

func TestExploring(t *testing.T) {
	s := servertest.Start(t, config)
	p := open(t, s.URL)
	p.expect("#empty h2", "Nothing counted yet")

	track(t, s, time.Now(),
		event{"page": "/a", "country": "US", "cost": "900719925474099.25", "user": 1},
		event{"page": "/a", "country": "DE", "cost": 0.02, "user": 2},
		event{"page": "/b", "user": 2})
	p.expect("#totals .figure", "3|900,719,925,474,099.27|2") // with no reload, and no digit lost
	p.expect("#chart-head h2", "views by hour")
	p.expect(topPage, "/a2|/b1")

	p.click(".entry", "missing")
	p.expect(views, "1")
	p.click(".entry", "US")
	p.expect(views, "2")
	p.click(".total", "visitors")
	p.click("#ranges button", "1h")
	p.expect("#chart-head h2", "visitors by minute")

	p.run(chromedp.Reload())
	p.expect("#chart-head h2", "visitors by minute")
	p.expect(".chip", "countrymissing×|countryUS×")
	p.eval(nil, `history.back()`)
	p.expect("#chart-head h2", "visitors by hour")

	p.enter("filter-value", "/none")
	p.expect("#empty h2", "Nothing matches these filters")
	p.click("#empty button", "Clear")
	p.expect(views, "3")

	p.run(chromedp.EmulateViewport(360, 700))
	var overflows bool
	if p.eval(&overflows, `document.documentElement.scrollWidth > innerWidth`); overflows {
		t.Error("the page is wider than a phone")
	}
	s.Stop()
	p.expectPart("#alerts", "The server does not answer")
	p.expect("#health", "Offline")
}

func TestDataInThePastIsFound(t *testing.T) {
	s := servertest.Start(t, config)
	track(t, s, time.Date(2019, 3, 1, 10, 0, 0, 0, time.UTC), event{"page": "/a"}, event{"page": "/b"})
	track(t, s, time.Date(2019, 3, 20, 23, 0, 0, 0, time.UTC), event{"page": "/a"})
	p := open(t, s.URL)
	p.expect("#span", "Mar 1, 2019 – Mar 20, 2019")
	p.expect(views, "3")

	p.click("#ranges button", "24h")
	p.click("#empty button", "Find the data")
	p.expect(views, "3")

	p.eval(nil, `document.getElementById("plot").focus()`)
	p.run(chromedp.KeyEvent(kb.ArrowRight))
	p.expect("#tip", "Mar 1, 20192")
	p.run(chromedp.KeyEvent(kb.Enter))
	p.expect("#chart-head h2", "views by hour")
	p.expect(views, "2")
	p.pick("zone", "Asia/Tokyo")
	p.expect("#span", "Mar 1, 2019, 00:00 – Mar 2, 2019, 00:00")

	for query, message := range map[string]string{
		"rollup=gone":                       `There is no rollup "gone"`,
		"zone=Mars":                         `knows no time zone "Mars"`,
		"from=soon":                         `"soon" is not a date`,
		"where.colour=red":                  `no field "colour"`,
		"from=2019-03-01&zone=Asia/Kolkata": "earlier buckets have expired",
	} {
		p.run(chromedp.Navigate(s.URL + "/?" + query))
		p.expectPart("#notes", message)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	pages := []string{
		`<img src=x onerror="document.title='markup'">`, `it's "$(echo shell)" \ ` + "`echo shell`",
		"a&where.page=b#c%2F+", "line\nbreak\x1b[0m\u202eleft", "__proto__",
	}
	s := servertest.Start(t, config)
	for i, page := range pages {
		track(t, s, time.Now(), slices.Repeat([]event{{"page": page}}, len(pages)-i)...)
	}
	track(t, s, time.Now(), event{"cost": "<b>much</b>"})
	p := open(t, s.URL)
	p.expect(topPage+" bdi", strings.Join(pages, "|"))
	p.expectPart(".reject", "<b>much</b>")
	p.expect(".stream dd", "16|15|1|0|0|0")

	for i, page := range pages {
		p.click(".entry", page)
		p.expect(".chip bdi", strings.Join(pages[:i+1], "|"))
	}
	p.run(chromedp.Reload())
	p.expect(".chip bdi", strings.Join(pages, "|"))
	p.pick("curl-part", "totals")
	command, reply := p.runCopiedCurl()
	var answer struct {
		Rows []struct{ Values map[string]string }
	}
	if err := json.Unmarshal([]byte(reply), &answer); err != nil || len(answer.Rows) != 1 || answer.Rows[0].Values["views"] != "15" {
		t.Errorf("%s\nprinted %s", command, reply)
	}
	if strings.ContainsAny(command, "\x1b\u202e") {
		t.Errorf("%q holds characters that a terminal acts on", command)
	}
}

func TestEstimatesAndGapsAreMarked(t *testing.T) {
	s := servertest.Start(t, config)
	var events []event
	for user := range 5000 {
		events = append(events, event{"page": "/a", "user": user})
	}
	track(t, s, time.Now(), events...)
	if err := s.Reload(config + "      late: {}\n"); err != nil {
		t.Fatal(err)
	}
	p := open(t, s.URL+"/?counter=visitors")
	p.expectPart(`.total[aria-pressed=true] .figure`, "≈")
	p.expect(views, "5,000")
	p.expectPart(topPage, "≈")
	p.expect(".key", "≈ estimated")
	p.expect(".total:has(.gap) bdi", "late")
	p.expectPart("#notes", `Gap: counter "late" was added`)
}

func TestToken(t *testing.T) {
	s := servertest.Start(t, config, withTokens)
	track(t, s, time.Now(), event{"page": "/a"})
	p := open(t, s.URL)
	p.expect("#sign-in h1", "This server needs a token")
	p.enter("token", "wrong")
	p.expect("#token-error", "The server does not know this token.")
	p.enter("token", readToken)
	p.expect(views, "1")
	p.run(chromedp.Reload())
	p.expect(views, "1")

	command, reply := p.runCopiedCurl("COUNTERD_TOKEN=" + readToken)
	var page string
	p.eval(&page, `location.href + document.documentElement.outerHTML`)
	if strings.Contains(command+page, readToken) || !strings.Contains(strings.ReplaceAll(reply, " ", ""), `"views":"1"`) {
		t.Errorf("the token shows, or does not work: %s\nprinted %s", command, reply)
	}
	p.click("#sign-out", "Forget")
	p.expect("#sign-in h1", "This server needs a token")
	p.expect(views, "")
}

// Whatever the pickers offer, the server must accept.
func TestEveryOfferedRangeFitsTheStoredBuckets(t *testing.T) {
	config := "streams:\n  web: {time: time}\nrollups:\n"
	for i, shape := range []string{
		"every: [minute, hour, day], keep: {minute: 90m, hour: 10d}", "every: [15m], keep: {15m: 3d}, zone: Asia/Kathmandu",
		"every: [hour, month], keep: {hour: 2d}, zone: Australia/Lord_Howe", "every: [day, total], zone: America/Havana",
		"every: [week], zone: Europe/Berlin", "every: [week, month], keep: {week: 60d}",
	} {
		config += fmt.Sprintf("  r%d: {stream: web, counters: {n: {}}, %s}\n", i, shape)
	}
	s := servertest.Start(t, config)
	track(t, s, time.Now().Add(-time.Minute), event{}) // the page knows the server's clock only to a second
	var result struct {
		Asked   int
		Refused []string
	}
	open(t, s.URL).eval(&result, `(async () => {
		const { Buckets, PRESETS } = await import("/console/range.js");
		const post = async (method, request) => (await fetch("/counterd.v1." + method,
			{method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(request)})).json();
		const requests = new Set();
		for (const rollup of (await post("AdminService/ListRollups", {})).rollups) {
			for (const zone of rollup.every[0] === "minute" || rollup.every[0] === "15m" ? ["", "America/New_York", "Asia/Kolkata"] : [""]) {
				const buckets = new Buckets(rollup, zone);
				for (const preset of PRESETS.keys()) {
					const span = buckets.spanOf(preset);
					for (const wanted of buckets.align(span, "").fitting) {
						const { from, to, every } = buckets.align(span, wanted);
						const request = {rollup: rollup.name, zone, from: buckets.calendar.encode(from), to: buckets.calendar.encode(to)};
						requests.add(JSON.stringify(request)).add(JSON.stringify({...request, every}));
					}
				}
			}
		}
		const refused = await Promise.all([...requests].map(async (request) => {
			const reply = await post("CounterService/Query", JSON.parse(request));
			return reply.rows?.[0]?.values.n === "1" ? [] : request + JSON.stringify(reply);
		}));
		return {asked: requests.size, refused: refused.flat()};
	})()`)
	if result.Asked < 100 || len(result.Refused) > 0 {
		t.Errorf("of %d queries, these missed the event:\n%s", result.Asked, strings.Join(result.Refused, "\n"))
	}
}

func TestCalendarAgreesWithTheServers(t *testing.T) {
	var cases [][]any
	for name, change := range map[string]string{
		"America/New_York": "2025-11-02T06:00:00Z", "America/Havana": "2025-03-09T05:00:00Z", "America/Santiago": "2025-04-06T03:00:00Z",
		"Australia/Lord_Howe": "2025-10-04T15:30:00Z", "Pacific/Chatham": "2025-04-05T14:00:00Z", "Asia/Kathmandu": "2024-02-29T18:15:00Z",
	} {
		zone, err := time.LoadLocation(name)
		at, err2 := time.Parse(time.RFC3339, change)
		if err != nil || err2 != nil {
			t.Fatal(err, err2)
		}
		for size := range bucket.Total {
			for minutes := int64(-100); minutes <= 100; minutes += 10 {
				start, end := bucket.Calendar{Zone: zone}.Span(size, at.Unix()+60*minutes)
				cases = append(cases, []any{name, size.String(), at.Unix() + 60*minutes, start, end})
			}
		}
	}
	var wrong []string
	open(t, servertest.Start(t, "").URL).eval(&wrong, `import("/console/calendar.js").then(({ Calendar }) =>
		%s.flatMap(([zone, size, t, start, end]) => {
			const calendar = new Calendar(zone);
			const got = [calendar.floor(size, t), calendar.end(size, t), calendar.parse(calendar.encode(start))];
			return got.join() === [start, end, start].join() ? [] : [zone, size, t, "got", got, "want", start, end].join(" ");
		}))`, cases)
	if len(wrong) > 0 {
		t.Error(strings.Join(wrong, "\n"))
	}
}
