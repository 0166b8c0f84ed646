package main

import (
	"strings"
	"testing"

	"counterd/internal/client"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

func TestOnlyAnAdminSeesARejectedEventsText(t *testing.T) {
	s := servertest.Start(t, `
tables: {hits: {families: [pv]}}
streams:
  ads: {time: {field: time}}
  bumps: {format: increments, tables: [hits]}
rollups:
  spend: {stream: ads, every: [day], counters: {cost: {sum: cost}, reach: {unique: visitor}}}
`, func(o *server.Options) { o.Admin.Token, o.Write.Token, o.Read.Token = "a", "w", "r" })
	run := at(t, s.URL)
	const private = "ann@example.com"
	// A caller is told of its own events.
	run("import ads --token w "+tempFile(t, "ads.jsonl", `{"time":"2025-03-01T10:00:00Z","cost":1,"user":"ann@example.com","visitor_ann@example.com":1}
{"time":"2025-03-01T10:00:00Z","cost":"ann@example.com"}
{"time":"ann@example.com"}
{"user":ann@example.com}
`)).mentions(t, 0, "rejected 3", private)
	s.Expect("CounterService/Track", `{"stream":"bumps","events":["{\"table\":\"ann@example.com\",\"column\":\"pv:1\"}"]}`, `"rejected":"1"`)
	run("rejects --token a --format json").mentions(t, 0, `field \"cost\" is \"ann@example.com\"`, `"event":"{\"user\":ann@example.com}`)

	for _, token := range []string{"r", "w"} {
		rejects := run("rejects --format json --token " + token)
		rejects.mentions(t, 0, `ads.jsonl","offset":2,"rollup":"spend","reason":"bad_number","message":"only an admin`, `"reason":"refused"`, `"time":"20`)

		var err error
		s.Close()
		if s.Client, err = client.New(client.Config{Server: s.URL, Token: token}); err != nil {
			t.Fatal(err)
		}
		for _, route := range []struct{ shown, sample string }{
			{rejects.out + rejects.err, "malformed"},
			{s.Call("AdminService/ListRejects", `{"stream":"ads"}`), "bad_time"},
			{s.Page("/counterd.v1.AdminService/ListRejects?encoding=json&message={}"), "bad_time"},
			{s.Call("AdminService/GetStatus", "{}"), "visitor"},
			{s.Call("CounterService/Query", `{"rollup":"spend"}`), "gaps"},
			{s.Page("/metrics"), "bad_number"},
			{s.Log(), "serving"},
		} {
			if strings.Contains(route.shown, private) || !strings.Contains(route.shown, route.sample) {
				t.Errorf("the token %s is shown an event's text, or not %q:\n%.2000s", token, route.sample, route.shown)
			}
		}
	}
}
