package server_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/server/servertest"
)

// rollup is a config of one stream, web, and one rollup, r.
func rollup(stream, rules string) string {
	return fmt.Sprintf("streams: {web: {topics: events, %s}}\nrollups: {r: {stream: web, %s}}\n", stream, rules)
}

// each puts each value in place of the %s of an event.
func each(event string, values ...string) (events []string) {
	for _, value := range values {
		events = append(events, fmt.Sprintf(event, value))
	}
	return events
}

func TestEventsFromKafkaToQuery(t *testing.T) {
	t.Parallel()
	const count = "counters: {n: {}}"
	for name, c := range map[string]struct {
		config  string
		events  []string
		queries map[string][]string
		tallies string // counted, rejected, duplicates, skipped
	}{
		"broken events and tombstones": {
			rollup("", count),
			[]string{view, `{"page":"/a`, `[1]`, `{"page":"/a"} x`, tombstone, view},
			map[string][]string{"": {"n=2"}}, "2 3 0 1",
		},
		"frames and several events in a record": {
			rollup("", count),
			[]string{"\x00\x00\x00\x00\x7b" + view, "{\n \"page\":\n \"/a\"\n}", view + "\n" + view},
			map[string][]string{"": {"n=4"}}, "4 0 0 0",
		},
		"escapes": {
			rollup("", "by: page, "+count),
			each(`{"page":"%s"}`, "/a", `\/a`, `/\u0061`, `/a\u0000`, "/\xff"),
			map[string][]string{`"groupBy":["page"]`: {"page=/a n=3", "page=/a\x00 n=1"}}, "4 1 0 0",
		},
		"separators in values": {
			rollup("", "by: [a, b], "+count),
			[]string{`{"a":"x/y","b":"z"}`, `{"a":"x","b":"y/z"}`, `{"a":"xx","b":"%"}`},
			map[string][]string{
				`"groupBy":["a","b"]`:               {"a=x/y b=z n=1", "a=x b=y/z n=1", "a=xx b=% n=1"},
				`"groupBy":["b"],"where":{"a":"x"}`: {"b=y/z n=1"},
			}, "3 0 0 0",
		},
		"missing values": {
			rollup("", "by: c, "+count),
			append(each(`{"c":%s}`, `"DE"`, "null", `""`, `"null"`, "7", `"7"`, "true"), "{}"),
			map[string][]string{
				`"groupBy":["c"]`:           {"c=DE n=1", "n=2", "c= n=1", "c=null n=1", "c=7 n=2", "c=true n=1"},
				`"where":{"c":null}`:        {"n=2"},
				`"where":{"c":[null,"DE"]}`: {"n=3"},
				`"where":{"c":[7,true]}`:    {"n=3"},
			}, "8 0 0 0",
		},
		"exact sums": {
			rollup("", "counters: {spend: {sum: cost}, low: {min: cost}, none: {max: other}}"),
			each(`{"cost":%s}`, "0.1", `"0.2"`, "2.01", "1e-2", `"NaN"`, "1e999"),
			map[string][]string{"": {"low=0.01 spend=2.32"}}, "4 2 0 0",
		},
		"sums past 64 bits": {
			rollup("", "counters: {spend: {sum: cost}}"),
			append(slices.Repeat([]string{`{"cost":1e15}`}, 10_000), `{"cost":1e16}`),
			map[string][]string{"": {"spend=10000000000000000000"}}, "10000 1 0 0",
		},
		"large ids in the config and in events": {
			rollup("", "by: u, counters: {users: {unique: u}, one: {where: {u: 9007199254740993}}}"),
			each(`{"u":%s}`, "9007199254740992", "9007199254740993"),
			map[string][]string{"": {"one=1 users=2"}, `"where":{"u":"9007199254740992"}`: {"one=0 users=1"}}, "2 0 0 0",
		},
		"formats of time": {
			rollup("time: t", "every: hour, "+count),
			each(`{"t":%s}`, `"2025-03-01T10:00:00.5Z"`, `"2025-03-01T11:00:00+0100"`, `"2025-03-01 10:00"`,
				"1740823200", "1740823200.5", `"1740823200"`, "1740823200000", "2025030110", `"03/01/2025"`, `"2099-01-01T00:00:00Z"`),
			map[string][]string{`"every":"hour"`: {"2025-03-01T10:00:00Z n=7"}}, "7 3 0 0",
		},
		"a layout": {
			rollup(`time: {field: t, layout: "%m/%d/%Y"}`, "every: day, "+count),
			[]string{`{"t":"03/01/2025"}`},
			map[string][]string{
				`"every":"day","from":"2025-02-28","to":"2025-03-02","fill":true`: {"2025-02-28T00:00:00Z n=0", "2025-03-01T00:00:00Z n=1"},
			}, "1 0 0 0",
		},
		"the end of summer time": {
			rollup("time: t", "every: [hour, day], zone: America/New_York, "+count),
			each(`{"t":"2025-11-%s:30Z"}`, "02T05", "02T06", "03T04"),
			map[string][]string{
				`"every":"hour"`:             {"2025-11-02T01:00:00-04:00 n=1", "2025-11-02T01:00:00-05:00 n=1", "2025-11-02T23:00:00-05:00 n=1"},
				`"every":"day"`:              {"2025-11-02T00:00:00-04:00 n=3"},
				`"every":"day","zone":"UTC"`: {"2025-11-02T00:00:00Z n=2", "2025-11-03T00:00:00Z n=1"},
			}, "3 0 0 0",
		},
		"months in Kolkata": {
			rollup("time: t", "every: month, zone: Asia/Kolkata, "+count),
			each(`{"t":"2025-01-31T18:%sZ"}`, "29:59", "30:00"),
			map[string][]string{`"every":"month"`: {"2025-01-01T00:00:00+05:30 n=1", "2025-02-01T00:00:00+05:30 n=1"}}, "2 0 0 0",
		},
		"uniques and ranks": {
			rollup("time: t", "every: day, by: u, counters: {n: {}, users: {unique: u}, each: {ratio: [n, users]}}"),
			each(`{"t":"2025-03-0%s"}`, `1","u":"u1`, `1","u":"u2`, `2","u":"u2`, `2","u":"u3`),
			map[string][]string{
				`"counters":["users"],"every":"day"`:         {"2025-03-01T00:00:00Z users=2", "2025-03-02T00:00:00Z users=2"},
				`"counters":["users"]`:                       {"users=3"},
				`"groupBy":["u"],"orderBy":"each","limit":1`: {"u=u2 each=2 n=2 users=1"},
			}, "4 0 0 0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, topic := startWithKafka(t, c.config)
			topic.send(c.events...)
			for fields, want := range c.queries {
				expectRows(t, s, strings.TrimSuffix(`"rollup":"r",`+fields, ","), want...)
			}
			status, err := s.Admin.GetStatus(t.Context(), &v1.GetStatusRequest{})
			must(t, err)
			web := status.Streams[0]
			if got := fmt.Sprint(web.Counted, web.Rejected, web.Duplicates, web.Skipped); got != c.tallies ||
				web.Received != web.Counted+web.Rejected+web.Duplicates+web.Skipped {
				t.Errorf("tallies %s of %d, want %s", got, web.Received, c.tallies)
			}
			// Rejects may hold any bytes, and must still be readable as JSON.
			s.Expect("AdminService/ListRejects", "{}", `{"rejects":[`)
		})
	}
}

func trackBody(requestID string, events ...string) string {
	body, _ := json.Marshal(map[string]any{"stream": "web", "events": events, "requestId": requestID})
	return string(body)
}

func TestTrackAndReadRollupCells(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, rollup("time: time", `by: page, every: [day, total], keep: {day: 36500d},
		counters: {n: {}, spend: {sum: cost}, users: {unique: u}, none: {where: {page: x}}, each: {ratio: [spend, n]}, never: {ratio: [n, none]}}`))
	body := trackBody("once", `{"page":"a","time":"2025-03-01","cost":3.14,"u":1}`, `{"time":"2025-03-01","cost":"free"}`)
	for range 2 {
		s.Expect(track, body, `{"received":"2","counted":"1","rejected":"1","duplicates":"0","skipped":"0","rejects":[{`, `"offset":"1"`, `"rollup":"r"`, "free")
		s.Restart()
	}
	s.Expect(track, trackBody("once", view), "invalid_argument", "different request")
	s.Expect(getCounters, `{"wait":true,"list":{"table":"r","column":"c:n","rows":["total/b","total/a"]}}`, `"list":{"values":["0","1"]}`)
	s.Expect(getCounters, `{"list":{"table":"r","column":"c:spend","rows":["total/a"]}}`, "invalid_argument", "ask for it in counters")
	for cell, want := range map[string]string{
		`"day/2025-03-01/a","column":"c:n"`:     `{"value":"1","found":true}`,
		`"day/2025-03-01/a","column":"c:spend"`: `{"decimal":"3.14","found":true}`,
		`"day/2025-03-02/a","column":"c:spend"`: `{"decimal":"0","found":false}`,
		`"total/a","column":"c:users"`:          `{"value":"1","found":true}`,
		`"total/a","column":"c:each"`:           `{"decimal":"3.14","found":true}`,
		`"total/a","column":"c:never"`:          `{"found":false}`,
	} {
		s.Expect(getCounter, `{"table":"r","row":`+cell+`}`, want)
	}
	s.Expect("AdminService/ListRejects", `{"stream":"web"}`, `"source":"track"`, `"event":"{\"time\":\"2025-03-01\",\"cost\":\"free\"}"`)
	s.Expect("AdminService/ListRollups", "{}",
		`"name":"r","stream":"web","by":["page"],"every":["day","total"],"zone":"UTC","keep":{"day":"3153600000s"}`,
		`{"name":"n","kind":"count"},{"name":"spend","kind":"sum"},{"name":"users","kind":"unique"}`)
	s.Expect(getStatus, "{}", "no brokers are given")

	var many []string
	for user := range 20_000 {
		many = append(many, fmt.Sprintf(`{"page":"b","time":"2025-03-01","u":%d}`, user))
	}
	s.Expect(track, trackBody("", many...), `"counted":"20000"`)
	s.Expect(getCounter, `{"table":"r","row":"total/b","column":"c:users"}`, `"estimated":true`)
	s.Expect(query, `{"rollup":"r"}`, `"estimated":["users"]`)
	contains(t, s.Page("/metrics"), `counterd_events_total{outcome="counted",stream="web"} 20001`,
		`counterd_batch_events_sum{stream="web"} 20000`, `rollup="r",stream="web"} 1`, "counterd_commit_duration_seconds_count", "counterd_pebble_flushes_total")
}

func TestAnIDCountsOnce(t *testing.T) {
	t.Parallel()
	s, topic := startWithKafka(t, rollup("id: id", "counters: {n: {}}"))
	topic.sendTo(0, `{"id":"e1"}`, `{}`)
	topic.sendTo(1, `{"id":"e1"}`)
	expectRows(t, s, `"rollup":"r"`, "n=2")
	s.Restart()
	s.Expect(track, trackBody("", `{"id":"e1"}`), `"counted":"0","rejected":"0","duplicates":"1"`)
	s.Expect(getStatus, "{}", `"received":"4","counted":"2","rejected":"0","duplicates":"2"`, `"withoutId":"1"`)
}

func TestIncrementsFromKafka(t *testing.T) {
	t.Parallel()
	s, topic := startWithKafka(t, hits+"streams: {raw: {topics: events, format: increments, tables: hits}}")
	topic.send(each(`{"table":"hits","row":"r",%s}`,
		`"columns":{"pv:1":2}`, `"columns":{"pv:1":"9223372036854775807"}`, `"columns":{"pv:1":1},"limits":{"pv:1":{"max":9}}`,
		`"column":"pv:1","delta":3`)...)
	s.Expect(getCounters, `{"counters":[{"table":"hits","row":"r","column":"pv:1"}],"wait":true}`, `"value":"5"`)
	s.Expect(getStatus, "{}", `"counted":"2","rejected":"2"`)
}

func TestAMisspeltFieldIsPointedOut(t *testing.T) {
	t.Parallel()
	s, topic := startWithKafka(t, strings.Replace(pages, "[page]", "[pgae]", 1))
	topic.send(slices.Repeat([]string{view}, 1000)...)
	expectRows(t, s, `"rollup":"pages"`, "views=1000")
	s.Expect(getStatus, "{}", "pgae")
	contains(t, s.Log(), "pgae")
}
