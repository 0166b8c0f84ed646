package recount_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/broker"
)

func TestAuditFindsPlantedCells(t *testing.T) {
	t.Parallel()
	r := start(t, config(timed, pages))
	r.send(hit(1, "a"), hit(1, "a"), hit(1, "b"), hit(2, "a"))
	if clean := r.audits("pages"); clean.Checked != 5 || clean.Events != 4 {
		t.Errorf("the clean audit found %v", clean)
	}
	r.plant("pages", map[string]int64{"day/2025-03-01/a": 1, "day/2025-03-09/z": 7, "\xffnon/sense": 1}, "day/2025-03-01/b")
	want := []string{"day/2025-03-01/a views 3 2", "day/2025-03-01/b views  1", "day/2025-03-09/z views 7 ", "\uFFFDnon/sense views 1 "}
	for _, limit := range []int{1, len(want)} {
		result, err := r.tryAudit(&v1.AuditRequest{Rollup: "pages", Limit: int32(limit)})
		must(t, err)
		var got []string
		for _, d := range result.Differences {
			got = append(got, strings.Join([]string{d.Row, d.Counter, d.GetStored(), d.GetRecounted()}, " "))
		}
		if expect(t, "differences", got, want[:limit]...); result.Differing != 4 || result.Checked != 7 {
			t.Errorf("with limit %d the audit found %v", limit, result)
		}
	}
	r.recount(false, "pages")
	r.audits("pages")
}

func TestAuditPassesAMessyStreamUnderLoad(t *testing.T) {
	t.Parallel()
	r := start(t, config(withIDs+", where: {bot: {not: true}}",
		"all: by: [page], every: [hour, week, month], zone: Asia/Kolkata, counters: "+
			"{views: {}, spend: {sum: cost}, users: {unique: user}, top: {max: cost}, mean: {ratio: [spend, views]}}",
		"tags: each: tags, by: [tags], counters: {uses: {}, spend: {sum: cost}}"))
	batch := func(round int) (values []string) {
		for i := round * 1000; i < (round+1)*1000; i++ {
			// A repeated id comes with other values, and on another partition.
			fields := fmt.Sprintf(`"id":%d,"user":%d,"tags":["t%d","all"],"bot":%t`, i-i%10/9*(i%7), i, i%3, i%11 == 0)
			cost := []string{`0.25`, `"1.5"`, `"free"`, `null`, `3`}[i%5]
			values = append(values, hit(1+i%3, fmt.Sprint("p", i%2), fields, `"cost":`+cost))
		}
		twice := hit(1, "p0", fmt.Sprintf(`"id":"twice%d"`, round))
		return append(values, "{not json", "", twice+"\n"+twice, `{"id":"timeless"}`, hit(2, "no id"), hit(2, "p0", `"id":{}`))
	}
	producer := r.newProducer(kgo.TransactionalID("test"))
	for round := range 6 {
		must(t, producer.BeginTransaction())
		r.produce(producer, partitions, batch(round)...)
		must(t, producer.EndTransaction(t.Context(), round%3 != 1))
	}
	r.settle()
	var traffic sync.WaitGroup
	traffic.Go(func() {
		for round := 5; round < 25; round++ {
			r.produce(r.producer, partitions, batch(round)...)
		}
	})
	for _, rollup := range []string{"all", "tags", "all"} {
		if result := r.audits(rollup); result.Unchecked != 0 {
			t.Errorf("the audit of %s found %v", rollup, result)
		}
	}
	traffic.Wait()
	r.settle()
	r.audits("all")
	status, err := r.Admin.GetStatus(t.Context(), &v1.GetStatusRequest{})
	must(t, err)
	if s := status.Streams[0]; s.Duplicates == 0 || s.Rejected == 0 || s.Skipped == 0 {
		t.Errorf("the stream was not messy: %v", s)
	}
}

func TestAuditSaysWhatItCannotCheck(t *testing.T) {
	t.Parallel()
	r := start(t, config(timed, pages))
	r.send(hit(1, "a"), hit(2, "a"), hit(2, "a"), hit(3, "a"), hit(5, "a"))
	r.track(hit(5, "b"))
	r.expireFromKafka(2)
	result := r.audits("pages",
		"pages day/2025-03-01 to day/2025-03-02: 2 events can no longer be read from Kafka",
		"pages day/2025-03-05: 1 event came through Track",
		"pages total: 1 event came through Track; 2 events can no longer be read from Kafka")
	if result.Checked != 1 || result.Unchecked != 6 {
		t.Errorf("the audit found %v", result)
	}
}

func TestAuditOfARecreatedTopic(t *testing.T) {
	t.Parallel()
	r := start(t, config(timed, "pages: by: [page], every: [day], counters: {views: {}}"))
	r.send(hit(1, "a"), hit(1, "a"))
	r.Stop()
	must(t, broker.DeleteTopic(t.Context(), r.brokers, topic))
	must(t, broker.CreateTopic(t.Context(), r.brokers, broker.Topic{Name: topic, Partitions: partitions}))
	r.producer = r.newProducer()
	r.Restart()
	r.send(hit(1, "a"), hit(2, "a"), hit(2, "a"))
	r.audits("pages", "pages day/2025-03-01: 2 events can no longer be read from Kafka")
	r.recount(true, "pages")
	unseen := slices.Repeat([]string{"gap in lost_offsets"}, partitions) // the old topic may have had more
	r.days("pages", "", append(unseen, "2025-03-01 views=3", "2025-03-02 views=2")...)
}

func TestAuditIgnoresExpiredBucketsAndKnownGaps(t *testing.T) {
	t.Parallel()
	const rollup = "pages: every: [day], keep: {day: 5d}, counters: {views: {}%s}"
	now := time.Now().UTC()
	ago := func(days int) string {
		return fmt.Sprintf(`{"time":%d,"cost":1}`, now.AddDate(0, 0, -days).Unix())
	}
	r := start(t, config(timed, fmt.Sprintf(rollup, ", old: {}")))
	r.send(ago(4), ago(4), ago(2), ago(30))
	must(t, r.Reload(config(timed, fmt.Sprintf(rollup, ", late: {sum: cost}"))))
	r.send(ago(2), ago(0))
	r.clocks.Advance(48 * time.Hour)
	r.expireFromKafka(1)
	result := r.audits("pages")
	if result.Checked != 3 || result.Unchecked != 1 || !slices.ContainsFunc(result.Notes, func(note string) bool { return strings.Contains(note, `"late"`) }) {
		t.Errorf("the audit found %v", result)
	}
}

func TestAuditRefusals(t *testing.T) {
	t.Parallel()
	r := start(t, config(timed, pages, "gone: counters: {n: {}}"))
	must(t, r.Reload(config(timed, pages)))
	for request, want := range map[*v1.AuditRequest]string{
		{Rollup: "page"}:                 `did you mean "pages"`,
		{Rollup: "coverage/web"}:         "no rollup",
		{Rollup: "gone"}:                 "has left the config",
		{Rollup: "pages", Limit: 10_001}: "limit",
	} {
		_, err := r.tryAudit(request)
		mentions(t, err, want)
	}
	held := r.hold(false, "pages")
	_, err := r.tryAudit(&v1.AuditRequest{Rollup: "pages"})
	mentions(t, err, "busy with a recount of pages")
	_, err = r.jobs().ResendFile(t.Context(), &v1.ResendFileRequest{Job: "another", End: true})
	mentions(t, err, "not waiting")
	_, err = r.jobs().ResendFile(t.Context(), &v1.ResendFileRequest{Job: held.job, Reader: "unknown", Lines: []byte(hit(1, "a"))})
	mentions(t, err, "were not imported")
	_, err = held.finish()
	mentions(t, err, "were not imported")
}
