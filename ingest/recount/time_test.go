package recount_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/engine/backup"
	"counterd/internal/client"
)

const (
	day  = 24 * time.Hour
	year = 365 * day

	counted    = "all: counters: {n: {}}"
	daily      = "daily: every: [hour, day], keep: {hour: 30d, day: 90d}, counters: {n: {}}"
	shortIDs   = "id: {field: id, window: 4s}"
	cappedFile = "tables: {caps: {families: [kept, {name: daily, ttl: 1d}]}}\n"
	increments = cappedFile + "streams: {web: {topics: events, format: increments, tables: caps}}"
)

// timeStories run on the embedded broker and on Apache Kafka. Their topic is called events.
var timeStories = map[string]func(start func(config string) *rig){
	"a clock that is briefly wrong deletes nothing": func(start func(string) *rig) {
		for _, atStart := range []bool{false, true} {
			r := start(cappedFile + config(withIDs, daily))
			const increment = `{"table":"caps","row":"r","column":"daily:n","delta":1,"requestId":"once"}`
			r.Expect("CounterService/Increment", increment, `"value":"1"`)
			r.sendAt(r.now(), r.event("a", 0), r.event("b", 20*day))
			if r.clocks.SetWrongBy(year); atStart {
				r.clocks.Reboot()
				r.Restart()
			}
			r.clocks.Advance(2 * time.Second)
			r.sendAt(r.now(), r.event("a", 0), r.event("c", 0))
			r.total("daily", "n=3")
			r.Expect("CounterService/Increment", increment, `"value":"1"`)
			r.Expect("AdminService/GetStatus", "{}", "is borne out")

			r.clocks.SetWrongBy(0)
			r.sendAt(r.now(), r.event("b", 20*day), r.event("d", 0))
			r.total("daily", "n=4")
			r.Expect("CounterService/GetCounter", `{"table":"caps","row":"r","column":"daily:n"}`, `"value":"1"`)
			r.Expect("AdminService/GetStatus", "{}", "clock jumped by")
			r.shows("/metrics", "counterd_clock_warning 1")
			r.audits("daily")
		}
	},
	"a clock that is wrong at the first start deletes nothing": func(start func(string) *rig) {
		r := start(config(timed, daily))
		r.Stop()
		r.clocks.SetWrongBy(year)
		r.Options.DataDir = r.t.TempDir()
		r.Restart()
		r.sendAt(r.now(), r.event("a", 20*day), r.event("b", 0))
		r.clocks.SetWrongBy(0)
		r.sendAt(r.now(), r.event("c", 0))
		r.track(r.event("d", 0))
		r.total("daily", "n=4")
	},
	"a clock that stood still during an outage rejects nothing": func(start func(string) *rig) {
		r := start(config(timed, daily))
		r.Stop()
		for i := range 10 {
			ahead := time.Duration(i) * 12 * time.Hour
			r.produceAt(r.now().Add(ahead), 0, r.event("a", -ahead))
		}
		r.produceAt(r.now().Add(10*day), 0, r.event("a", -10*day))
		r.Restart()
		r.total("daily", "n=10", "gap in rejected")
		r.Expect("AdminService/GetStatus", "{}", "records have run on")
		r.Expect("CounterService/Query", `{"rollup":"daily","from":"`+r.now().Add(9*day).Format(time.DateOnly)+`"}`, "1 as bad_time")
		r.audits("daily")
	},
	"buckets that a wrong clock has deleted are a gap, and a recount brings them back": func(start func(string) *rig) {
		r := start(config(withIDs, daily))
		r.sendAt(r.now(), r.event("a", 0), r.event("b", 20*day))
		r.Options.TrustClock = true
		for _, wrongBy := range []time.Duration{year, 0} {
			r.Stop()
			r.clocks.SetWrongBy(wrongBy)
			r.Restart()
		}
		r.sendAt(r.now(), r.event("a", 0), r.event("c", 0))
		r.total("daily", "n=1", "gap in deleted_early")
		r.recount(false, "daily")
		r.total("daily", "n=3")
		r.audits("daily")
	},
	"a server that was off for months expires what is due": func(start func(string) *rig) {
		r := start(config(timed, daily))
		r.sendAt(r.now(), r.event("a", 0))
		r.Stop()
		r.clocks.Advance(100 * day)
		r.clocks.Reboot()
		r.Restart()
		r.sendAt(r.now(), r.event("b", 0))
		r.total("daily", "n=2")
		r.clocks.Advance(10 * time.Second)
		r.total("daily", "n=1")
		r.Expect("AdminService/GetStatus", "{}", `"clockWarning":""`)
	},
	"a retry counts once after an outage or a restore": func(start func(string) *rig) {
		r := start(config(shortIDs, counted))
		first := r.now()
		r.sendAt(first, r.events(100)...)
		saved := r.backUp()
		r.Stop()
		r.produceAt(first.Add(time.Second), 2, r.events(100)...)
		r.clocks.Advance(time.Hour)
		r.Restart()
		r.total("all", "n=100")
		r.restore(saved)
		r.total("all", "n=100")
	},
	"an id that is used again counts again in a backlog": func(start func(string) *rig) {
		r := start(config(shortIDs, counted))
		r.Stop()
		for i := range 3 {
			r.produceAt(r.now(), 2-i, r.events(100)...)
			r.produceAt(r.now().Add(time.Second), i, r.events(100)...)
			r.clocks.Advance(5 * time.Second)
		}
		r.Restart()
		r.total("all", "n=300")
		r.audits("all")
	},
	"an event in both a backlog and a call counts once": func(start func(string) *rig) {
		r := start(config("id: id", counted))
		events := r.events(20)
		r.track(events[:10]...)
		r.sendAt(r.now().Add(-3*day), events...)
		r.track(events...)
		r.total("all", "n=20")
	},
	"increments meet a ttl as of their records": func(start func(string) *rig) {
		r := start(increments)
		const one = `{"table":"caps","row":"r","columns":{"kept:n":1,"daily:n":1}}`
		// The records are from the past, so no real time counts against the last.
		r.clocks.Advance(-time.Hour)
		r.produceAt(r.now().Add(-25*time.Hour), 0, one, one, one)
		r.produceAt(r.now(), 0, one)
		r.produceAt(r.now().Add(2*day), 0, one) // by a producer whose clock is wrong
		r.clocks.Advance(time.Hour)
		for range 2 {
			r.Expect("CounterService/GetCounters", `{"list":{"table":"caps","column":"daily:n","rows":["r"]},"wait":true}`, `"values":["2"]`)
			r.Expect("CounterService/GetCounter", `{"table":"caps","row":"r","column":"kept:n"}`, `"value":"5"`)
			r.Options.DataDir = r.t.TempDir()
			r.Restart()
		}
	},
	"a recount does not move records that have no timestamp": func(start func(string) *rig) {
		r := start(config("", "daily: every: [day], counters: {n: {}}"))
		r.sendAt(time.UnixMilli(-1), r.events(100)...)
		before := r.rows(&v1.QueryRequest{Rollup: "daily", Every: "day"})
		r.clocks.Advance(day)
		r.refuses(false, "daily", "100 events", "no timestamp", "--keep-uncovered")
		r.expireFromKafka(1)
		r.recount(true, "daily")
		r.days("daily", "", before...)
		r.total("daily", "n=100")
	},
	"a record from the far future is rejected": func(start func(string) *rig) {
		for _, stream := range []string{timed, ""} {
			r := start(config(stream, daily))
			r.sendAt(r.now().Add(10*year), r.event("a", -10*year))
			r.sendAt(r.now().Add(time.Hour), r.event("b", -time.Hour))
			r.total("daily", "n=1", "gap in rejected")
			r.Expect("AdminService/ListRejects", "{}", "ahead of the server's clock")
			reply, err := r.Counters.Query(r.t.Context(), &v1.QueryRequest{Rollup: "daily"})
			if must(r.t, err); reply.Reached.AsTime().After(r.now()) {
				r.t.Errorf("reached is %v", reply.Reached.AsTime())
			}
		}
	},
	"timestamps may be in seconds": func(start func(string) *rig) {
		for _, stream := range []string{timed, ""} {
			r := start(config(stream, daily))
			now := r.now()
			r.sendAt(time.UnixMilli(now.Unix()), r.event("a", 0))
			r.total("daily", "n=1")
			r.audits("daily")
		}
	},
	"rejects are a gap in their range, until a recount counts them": func(start func(string) *rig) {
		r := start(config(timed, spending, counted))
		r.send(hit(1, "a", `"cost":5`), hit(2, "a", `"cost":"${AUCTION_PRICE}"`), hit(3, "a", `"cost":"x"`), hit(3, "a", `"cost":"x"`), hit(4, "a", `"cost":1`))
		r.track(hit(9, "a", `"cost":"x"`))
		r.recount(true, "pages")
		r.Expect("CounterService/Query", `{"rollup":"pages","from":"2025-03-09"}`, `"events":"1"`)
		for query, want := range map[string]string{
			`"from":"2025-03-01","to":"2025-03-02"`:               `"gaps":[]`,
			`"from":"2025-03-02","to":"2025-03-03"`:               `rejected 1 event in this range`,
			`"from":"2025-03-03","to":"2025-03-05","every":"day"`: `"events":"2"`,
			`"from":"2025-03-04","to":"2025-03-09"`:               `"gaps":[]`,
			`"to":"2025-03-04"`:                                   `3 as bad_number`,
			`"limit":1`:                                           `"events":"4"`,
		} {
			r.Expect("CounterService/Query", `{"rollup":"pages",`+query+`}`, want)
		}
		r.total("all", "n=6")
		r.expireFromKafka(2)
		r.recount(true, "pages")
		r.Expect("CounterService/Query", `{"rollup":"pages","every":"day"}`, `"events":"4"`)
		r.Expect("CounterService/Query", `{"rollup":"pages"}`, `"events":"4"`)
		r.SetConfig(r.withTopic(config(timed, pages, counted)))
		r.recount(true, "pages")
		r.Expect("CounterService/Query", `{"rollup":"pages","every":"day"}`, `"events":"2"`)
		r.send("not JSON")
		r.total("all", "n=6", "gap in rejected")
	},
	"a field that stops arriving warns": func(start func(string) *rig) {
		for _, renamed := range []string{"cost_usd", "COST"} {
			r := start(config(timed, spending))
			r.send(hit(1, "a", `"cost":1`))
			r.produce(r.producer, partitions, slices.Repeat([]string{hit(1, "a", `"`+renamed+`":1`)}, 5000)...)
			r.settle()
			r.Expect("AdminService/GetStatus", "{}", `has stopped arriving: none of the last 5000 events has it; has it become \"`+renamed)
			r.shows("/metrics", `counterd_stream_warnings{stream="web"} 1`)
			r.send(hit(1, "a", `"cost":1`))
			r.Expect("AdminService/GetStatus", "{}", `"warnings":[]`)
		}
	},
}

func TestTimeStories(t *testing.T) {
	for name, story := range timeStories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(func(config string) *rig { return start(t, config) })
		})
	}
}

func (r *rig) now() time.Time { return r.clocks.TrueTime() }

// event has an id and a time that lies back by some duration.
func (r *rig) event(id string, ago time.Duration) string {
	return fmt.Sprintf(`{"id":%q,"time":%d}`, id, r.now().Add(-ago).UnixMilli())
}

func (r *rig) events(n int) (events []string) {
	for i := range n {
		events = append(events, r.event(fmt.Sprint(i), 0))
	}
	return events
}

func (r *rig) produceAt(sent time.Time, partition int, values ...string) {
	r.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: r.topic, Partition: int32(partition), Value: []byte(value), Timestamp: sent})
	}
	must(r.t, r.producer.ProduceSync(r.t.Context(), records...).FirstErr())
}

func (r *rig) sendAt(sent time.Time, values ...string) {
	r.t.Helper()
	r.produceAt(sent, 0, values...)
	r.settle()
}

func (r *rig) total(rollup string, want ...string) {
	r.t.Helper()
	expect(r.t, rollup, r.rows(&v1.QueryRequest{Rollup: rollup}), want...)
}

func (r *rig) shows(path, want string) {
	r.t.Helper()
	if !strings.Contains(r.Page(path), want) {
		r.t.Errorf("%s lacks %s", path, want)
	}
}

func (r *rig) backUp() (saved []byte) {
	parts, err := client.Service(r.Client, rpc.NewBackupServiceClient).Backup(r.t.Context(), &v1.BackupRequest{})
	must(r.t, err)
	defer parts.Close()
	for parts.Receive() {
		saved = append(saved, parts.Msg().Data...)
	}
	must(r.t, parts.Err())
	return saved
}

func (r *rig) restore(saved []byte) {
	r.Stop()
	r.Options.DataDir = r.t.TempDir()
	must(r.t, backup.Restore(bytes.NewReader(saved), r.Options.DataDir))
	r.Restart()
}
