package recount_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/engine"
	"counterd/internal/broker"
)

// traffic makes events, of which some repeat an id, and is their plain recount.
type traffic struct {
	next         int
	views, spend map[string]int // by day and site, or by day and page
}

func (tr *traffic) events(n int) (values []string) {
	if tr.views == nil {
		tr.views, tr.spend = map[string]int{}, map[string]int{}
	}
	event := func(i int) string {
		return hit(1+i%4, fmt.Sprint("p", i%3), fmt.Sprintf(`"id":%d,"site":"s%d","cost":%d`, i, i%5, i%7))
	}
	for range n {
		i := tr.next
		tr.next++
		for _, group := range []string{fmt.Sprint("p", i%3), fmt.Sprint("s", i%5)} {
			key := fmt.Sprintf("2025-03-%02d %s", 1+i%4, group)
			tr.views[key]++
			tr.spend[key] += i % 7
		}
		if values = append(values, event(i)); i%10 == 9 {
			values = append(values, event(i/2))
		}
	}
	return values
}

// rows are those of the groups that start with a letter.
func (tr *traffic) rows(letter string, withSpend bool) (rows []string) {
	for key, views := range tr.views {
		if !strings.Contains(key, " "+letter) {
			continue
		}
		if withSpend {
			key += fmt.Sprint(" spend=", tr.spend[key])
		}
		rows = append(rows, fmt.Sprint(key, " views=", views))
	}
	return rows
}

// during sends events without a pause while act runs.
func (tr *traffic) during(r *rig, act func()) {
	done := make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				r.produce(r.producer, partitions, tr.events(20)...)
			}
		}
	})
	defer sending.Wait()
	defer close(done)
	act()
}

func TestRecountBesideLiveTrafficEqualsAPlainRecount(t *testing.T) {
	t.Parallel()
	const changed = "pages: by: [site], every: [day, total], counters: {views: {}, spend: {sum: cost}}"
	r, tr := start(t, config(withIDs, pages)), new(traffic)
	r.produce(r.producer, partitions, tr.events(20_000)...)
	r.settle()
	mentions(t, r.Reload(config(withIDs, changed)), "counterd recount pages")

	held := r.hold(false, "pages")
	r.produce(r.producer, partitions, tr.events(500)...)
	r.track(tr.events(50)...)
	r.days("pages", "page", tr.rows("p", false)...)
	tr.during(r, func() {
		_, err := held.finish()
		must(t, err)
	})
	r.days("pages", "site", tr.rows("s", true)...)

	must(t, r.Reload(config(withIDs, changed)))
	r.Restart()
	r.produce(r.producer, partitions, tr.events(500)...)
	r.days("pages", "site", tr.rows("s", true)...)

	// Now that Track has brought events, every bucket is kept, while it is being written to.
	for range 3 {
		tr.during(r, func() {
			if kept := r.recount(true, "pages").Kept.Runs; len(kept) != 2 {
				t.Errorf("kept %v", kept)
			}
		})
	}
	r.days("pages", "site", tr.rows("s", true)...)
}

func TestAbandonedRecountChangesNothing(t *testing.T) {
	t.Parallel()
	r, tr := start(t, config(withIDs, pages)), new(traffic)
	r.produce(r.producer, partitions, tr.events(1000)...)
	r.settle()
	r.SetConfig(config(withIDs, regrouped))
	held := r.hold(false, "pages")
	r.send(tr.events(100)...)
	held.cancel()
	must(t, broker.Await(t.Context(), func() error {
		_, err := r.tryAudit(&v1.AuditRequest{Rollup: "pages"})
		return err
	}))
	r.days("pages", "page", tr.rows("p", false)...)

	r.hold(false, "pages")
	r.inStore(func(e *engine.Engine) {
		for _, table := range e.Tables() {
			if strings.HasPrefix(table.Name, "pages/") {
				t.Errorf("a stop has left table %s", table.Name)
			}
		}
	})
	mentions(t, r.TryRestart(), "counterd serve --defer-edits")
	r.Options.DeferEdits = true
	r.Restart()
	r.Expect("AdminService/GetStatus", "{}", "stored definitions of pages")
	r.send(tr.events(100)...)
	r.days("pages", "page", tr.rows("p", false)...)
	r.recount(false, "pages")
	r.Options.DeferEdits = false
	r.Restart()
	r.days("pages", "site", tr.rows("s", false)...)
}

func TestRecountFillsNewRollupsAndCounters(t *testing.T) {
	t.Parallel()
	const sites = "sites: by: [site], every: [day], counters: {views: {}}"
	r := start(t, config(timed, pages))
	r.send(hit(1, "a", `"cost":2,"site":"x"`), hit(2, "a", `"cost":"free","site":"y"`))
	must(t, r.Reload(config(timed, spending)))
	r.send(hit(2, "a", `"cost":3,"site":"y"`))
	r.days("pages", "", "2025-03-01 spend=0 views=1", "2025-03-02 spend=3 views=2", "gap in spend")

	r.SetConfig(config(timed, spending, sites))
	held := r.hold(false, "pages", "sites")
	must(t, r.Reload(config(timed, spending, sites)))
	r.send(hit(3, "a", `"site":"x"`))
	result, err := held.finish()
	must(t, err)
	if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, "rejected by pages as bad_number: 1, as in events/0 at 1") {
		t.Errorf("the notes are %q", notes)
	}
	r.SetConfig(config(timed, spending, sites, "unseen: counters: {n: {}}"))
	r.recount(false, "unseen")
	r.send(hit(3, "a", `"site":"x"`))
	for range 2 {
		r.days("pages", "", "2025-03-01 spend=2 views=1", "2025-03-02 spend=3 views=1", "2025-03-03 spend=0 views=2", "gap in rejected")
		r.days("sites", "site", "2025-03-01 x views=1", "2025-03-02 y views=2", "2025-03-03 x views=2")
		expect(t, "unseen", r.rows(&v1.QueryRequest{Rollup: "unseen"}), "n=5")
		r.Restart()
	}
}

func TestUncoveredBucketsAreNeverReplaced(t *testing.T) {
	t.Parallel()
	cost := `"cost":1`
	r := start(t, config(timed, pages))
	r.send(hit(1, "a", cost), hit(1, "a", cost), hit(2, "a", cost), hit(4, "a", cost))
	r.track(hit(2, "b", cost))
	r.expireFromKafka(1)
	r.plant("pages", map[string]int64{"day/2025-03-04/a": 9})

	r.SetConfig(config(timed, regrouped))
	for _, keep := range []bool{false, true} {
		r.refuses(keep, "pages", "day/2025-03-02: 1 event came through Track", "rollups.pages.by has changed")
	}
	r.SetConfig(config(timed, spending))
	r.refuses(false, "pages", "pages total: 1 event came through Track", "--keep-uncovered")
	r.days("pages", "page", "2025-03-01 a views=2", "2025-03-02 a views=1", "2025-03-02 b views=1", "2025-03-04 a views=10")

	held := r.hold(true, "pages")
	r.send(hit(1, "a", cost))
	result, err := held.finish()
	must(t, err)
	const why = ": 1 event came through Track; 1 event can no longer be read from Kafka"
	expect(t, "kept", spell(result.Kept), "pages day/2025-03-01 to day/2025-03-02"+why, "pages total"+why)
	for range 2 {
		r.days("pages", "page", "2025-03-01 a spend=2 views=3", "2025-03-02 a spend=1 views=1", "2025-03-02 b spend=0 views=1",
			"2025-03-04 a spend=1 views=1", "gap in spend")
		expect(t, "the total", r.rows(&v1.QueryRequest{Rollup: "pages", Counters: []string{"views"}}), "views=6")
		expect(t, "covered days", r.rows(&v1.QueryRequest{Rollup: "pages", From: "2025-03-03"}), "spend=1 views=1")
		r.Restart()
	}

	r.SetConfig(config(timed, spending, "fresh: every: [day], counters: {n: {}}"))
	expect(t, "partial", spell(r.recount(false, "fresh").Partial), "fresh day/2025-03-01 to day/2025-03-02"+why)
	r.days("fresh", "", "2025-03-01 n=2", "2025-03-02 n=1", "2025-03-04 n=1", "gap in n")
}

func TestADisabledRollupKeepsItsUncoveredBuckets(t *testing.T) {
	t.Parallel()
	r := start(t, config(timed, pages))
	r.track(hit(1, "a"))
	r.send(hit(2, "a"))
	must(t, r.Reload(config(timed, "other: counters: {n: {}}")))
	r.Expect("TableService/AlterTable", `{"table":"pages","disabled":true}`, `"disabled":true`)
	r.SetConfig(config(timed, pages))
	r.refuses(false, "pages", "--keep-uncovered")
	r.recount(true, "pages")
	r.days("pages", "", "2025-03-01 views=1", "2025-03-02 views=1")
}

func TestLossInKafkaIsRefusedAfterReading(t *testing.T) {
	t.Parallel()
	r := start(t, config(timed, pages))
	r.send(hit(1, "a"), hit(2, "a"))
	r.SetConfig(config(timed, regrouped))
	held := r.hold(true, "pages")
	r.expireFromKafka(1)
	_, err := held.finish()
	mentions(t, err, "day/2025-03-01: 1 event can no longer be read from Kafka", "cannot be kept")
	r.days("pages", "page", "2025-03-01 a views=1", "2025-03-02 a views=1")
}

func TestLongerKeepBringsBackOnlyWholeBuckets(t *testing.T) {
	t.Parallel()
	keeping := func(days int) string {
		return config(timed, fmt.Sprintf("pages: every: [day], keep: {day: %dd}, counters: {views: {}}", days))
	}
	now := time.Now().UTC()
	day := func(ago int) string { return now.AddDate(0, 0, -ago).Format(time.DateOnly) }
	at := func(ago int) string { return fmt.Sprintf(`{"time":"%sT00:00:00Z"}`, day(ago)) }
	r := start(t, keeping(3))
	r.send(at(20), at(20), at(10), at(1))
	r.expireFromKafka(1)
	r.SetConfig(keeping(2))
	r.refuses(true, "pages", "--confirm-shorter-keep")
	r.SetConfig(keeping(30))
	r.recount(false, "pages")
	r.Restart()
	r.send(at(20), at(10))
	r.days("pages", "", day(10)+" views=2", day(1)+" views=1")
	r.audits("pages")
}

func TestSharedSettingsSwitchTogether(t *testing.T) {
	t.Parallel()
	const (
		all      = "all: every: [day], counters: {n: {}}"
		lower    = ", fields: {page: {from: page, lower: true}}"
		filtered = timed + lower + ", where: {bot: {not: true}}"
		retimed  = "time: {field: time, zone: Pacific/Kiritimati}" + lower + ", where: {bot: {not: true}}"
	)
	r := start(t, config(timed, pages, all, "gone: counters: {n: {}}"))
	r.send(hit(1, "a"), hit(1, "A"), hit(1, "a", `"bot":true`), `{"time":"2025-03-03 10:00","page":"a"}`)

	r.SetConfig(config(timed+lower, pages, all))
	r.recount(false, "pages") // no other rollup reads the field
	r.days("pages", "page", "2025-03-01 a views=3", "2025-03-03 a views=1")

	r.SetConfig(config(filtered, pages, all))
	r.refuses(false, "pages", "counterd recount pages all`")
	r.recount(false, "pages", "all")
	r.send(hit(1, "a", `"bot":true`))
	r.days("all", "", "2025-03-01 n=2", "2025-03-03 n=1")
	expect(t, "the rollup that left the file", r.rows(&v1.QueryRequest{Rollup: "gone"}), "n=4", "gap in rollup_removed")

	r.SetConfig(config(retimed, pages, all))
	held := r.hold(false, "pages", "all")
	r.send(`{"time":"2025-03-06 10:00","page":"a"}`)
	_, err := held.finish()
	must(t, err)
	r.Restart()
	r.days("all", "", "2025-03-01 n=2", "2025-03-02 n=1", "2025-03-05 n=1")
	r.audits("all")

	r.expireFromKafka(1)
	r.SetConfig(config(filtered, pages, all))
	r.refuses(true, "pages all", "changes the time", "only 5 of its 6 events")
}

func TestMisspeltTimeIsMadeGood(t *testing.T) {
	t.Parallel()
	r := start(t, config("time: times, id: id", pages))
	r.send(hit(1, "a", `"id":1`), hit(1, "a", `"id":1`), hit(2, "a", `"id":2`))
	must(t, r.Reload(config(withIDs, pages)))
	r.recount(false, "pages")
	r.days("pages", "", "2025-03-01 views=1", "2025-03-02 views=1")
	r.audits("pages")
}

func TestRevivedEventsCountOnce(t *testing.T) {
	t.Parallel()
	bad := func(id string) string { return hit(1, id, fmt.Sprintf(`"id":%q,"cost":"free"`, id)) }
	good := func(id string) string { return hit(1, id, fmt.Sprintf(`"id":%q,"cost":1`, id)) }
	r := start(t, config(withIDs, spending))
	r.send(bad("alone"), bad("twice"), bad("twice"), bad("mended"), good("mended"), bad("later"))
	r.clocks.Advance(72 * time.Hour) // so that the stream has forgotten those ids
	r.send(good("recent"))

	r.SetConfig(config(withIDs, pages))
	held := r.hold(false, "pages")
	r.send(bad("live"), bad("live"), bad("recent"), good("later"))
	_, err := held.finish()
	must(t, err)
	r.send(good("alone"), good("live"))
	var want []string
	for _, id := range []string{"alone", "twice", "mended", "later", "recent", "live"} {
		want = append(want, "2025-03-01 "+id+" views=1")
	}
	for range 2 {
		r.days("pages", "page", want...)
		r.audits("pages")
		r.recount(false, "pages")
	}
}

func TestRecountLeavesTheIDsOfEventsThatItDoesNotCount(t *testing.T) {
	t.Parallel()
	r := start(t, config(withIDs, spending, "others: where: {page: b}, counters: {n: {}}"))
	r.send(hit(1, "a", `"id":1,"cost":"free"`))
	r.recount(false, "others")
	r.send(hit(1, "a", `"id":1,"cost":2`))
	r.days("pages", "", "2025-03-01 spend=2 views=1", "gap in rejected")
}

func TestIDsAreNotJudgedAgain(t *testing.T) {
	t.Parallel()
	r := start(t, config(withIDs, pages))
	r.send(hit(1, "a", `"id":1,"key":1`), hit(1, "a", `"id":1,"key":2`), hit(1, "a", `"id":2,"key":2`))
	for _, stream := range []string{"time: time, id: key", withIDs + ", where: {page: a}", withIDs + ", fields: {id: key}"} {
		r.SetConfig(config(stream, pages))
		r.refuses(true, "pages", "cannot be decided again", "a stream of another name")
	}
	r.SetConfig(config(timed, pages))
	r.recount(false, "pages")
	r.days("pages", "", "2025-03-01 views=3")

	// New names let the setting change, and leave the earlier events without verdicts.
	must(t, r.Reload(config("time: time, id: key", "keyed: every: [day], counters: {n: {}}")))
	r.send(hit(2, "a", `"key":3`), hit(2, "a", `"key":3`))
	expect(t, "partial", spell(r.recount(false, "keyed").Partial),
		"keyed day/2025-03-01: events were read under other id or where settings, so their duplicates are unknown")
	expect(t, "keyed", r.rows(&v1.QueryRequest{Rollup: "keyed", From: "2025-03-01"}), "n=1", "gap in n")
}

func TestRecountRefusals(t *testing.T) {
	t.Parallel()
	const others = "  moved: {stream: %s, counters: {n: {}}}\n"
	file := func(stream string, more ...string) string {
		text := config(timed, append(more, pages)...) + fmt.Sprintf(others, stream)
		return strings.Replace(text, "streams:\n", "streams:\n  app: {}\n", 1)
	}
	r := start(t, file("web")+"tables: {plain: {families: [f]}}\n")
	r.send(hit(1, "a"))
	r.refuses(false, "", "name a rollup")
	r.refuses(false, "page", `did you mean "pages"`)
	r.SetConfig(file("app", "plain: counters: {n: {}}"))
	r.refuses(false, "moved", "give it a new name")
	r.refuses(false, "moved pages", "two streams")
	r.refuses(false, "plain", "a plain table")
	r.SetConfig(strings.ReplaceAll(file("app"), "app", "new"))
	r.refuses(false, "moved", "reload it first")
	r.SetConfig("rollups: [")
	r.refuses(false, "pages", "counterd.yaml:1")
}
