package recount_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/counters/owned"
	"counterd/engine"
	"counterd/engine/enginetest"
	"counterd/ingest/recount"
	"counterd/internal/broker"
	"counterd/internal/broker/embedded"
	"counterd/internal/client"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

const (
	topic      = "events"
	partitions = 3
)

// rig is a server that reads one topic.
type rig struct {
	*servertest.Server
	t        testing.TB
	brokers  []string
	topic    string
	producer *kgo.Client
	clocks   *enginetest.Clocks
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, config string, tune ...func(*server.Options)) *rig {
	cluster, err := embedded.Start(kfake.SeedTopics(partitions, topic))
	must(t, err)
	t.Cleanup(cluster.Close)
	return startOn(t, cluster.Addrs(), topic, config, tune...)
}

func startOn(t testing.TB, brokers []string, topic, config string, tune ...func(*server.Options)) *rig {
	return startWith(t, enginetest.Running(), brokers, topic, config, tune...)
}

func startWith(t testing.TB, clocks *enginetest.Clocks, brokers []string, topic, config string, tune ...func(*server.Options)) *rig {
	r := &rig{t: t, brokers: brokers, topic: topic, clocks: clocks}
	r.producer = r.newProducer()
	r.Server = servertest.Start(t, r.withTopic(config), append(tune, servertest.WithBrokers(r.brokers), func(o *server.Options) {
		o.TuneEngine = r.clocks.Tune
	})...)
	return r
}

// withTopic makes a config file read the rig's own topic.
func (r *rig) withTopic(config string) string {
	return strings.Replace(config, "topics: "+topic, "topics: "+r.topic, 1)
}

func (r *rig) newProducer(options ...kgo.Opt) *kgo.Client {
	producer, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))...)
	must(r.t, err)
	r.t.Cleanup(producer.Close)
	return producer
}

// produce spreads values over so many partitions.
func (r *rig) produce(producer *kgo.Client, spread int, values ...string) {
	var records []*kgo.Record
	for i, value := range values {
		records = append(records, &kgo.Record{Topic: r.topic, Partition: int32(i % spread), Value: []byte(value)})
	}
	if err := producer.ProduceSync(r.t.Context(), records...).FirstErr(); err != nil {
		r.t.Error(err)
	}
}

// send puts values in the first partition, and waits until they are counted.
func (r *rig) send(values ...string) {
	r.t.Helper()
	r.produce(r.producer, 1, values...)
	r.settle()
}

func (r *rig) settle() {
	r.t.Helper()
	rollups, err := r.Admin.ListRollups(r.t.Context(), &v1.ListRollupsRequest{})
	must(r.t, err)
	for _, rollup := range rollups.Rollups {
		_, err := r.Counters.Query(r.t.Context(), &v1.QueryRequest{Rollup: rollup.Name, Wait: true})
		must(r.t, err)
	}
}

func (r *rig) track(events ...string) {
	if _, err := r.Counters.Track(r.t.Context(), &v1.TrackRequest{Stream: "web", Events: events}); err != nil {
		r.t.Error(err)
	}
}

// expireFromKafka drops the first partition's records below an offset.
func (r *rig) expireFromKafka(below int64) {
	must(r.t, broker.DeleteRecords(r.t.Context(), r.brokers, r.topic, 0, below))
}

// hit is an event of a day in March 2025. more are further fields, in JSON.
func hit(day int, page string, more ...string) string {
	return fmt.Sprintf(`{%s}`, strings.Join(append(more, fmt.Sprintf(`"time":"2025-03-%02dT10:00:00Z","page":%q`, day, page)), ","))
}

func (r *rig) jobs() rpc.RecountServiceClient {
	return client.Service(r.Client, rpc.NewRecountServiceClient)
}

func (r *rig) tryAudit(request *v1.AuditRequest) (result *v1.AuditResult, err error) {
	replies, err := r.jobs().Audit(r.t.Context(), request)
	must(r.t, err)
	defer replies.Close()
	for replies.Receive() {
		result = replies.Msg().Result
	}
	return result, replies.Err()
}

// audits fails the test unless an audit finds no difference, and leaves out just these buckets.
func (r *rig) audits(rollup string, uncovered ...string) *v1.AuditResult {
	r.t.Helper()
	result, err := r.tryAudit(&v1.AuditRequest{Rollup: rollup})
	must(r.t, err)
	if result.Differing != 0 || result.Checked+result.Unchecked == 0 {
		r.t.Errorf("the audit of %s found %v", rollup, result)
	}
	expect(r.t, "buckets not checked", spell(result.Uncovered), uncovered...)
	return result
}

func spell(buckets *v1.BucketRuns) (runs []string) {
	for _, run := range buckets.GetRuns() {
		runs = append(runs, recount.Buckets{Rollup: run.Rollup, First: run.First, Last: run.Last, Reason: run.Reason}.String())
	}
	return runs
}

// heldRecount is a recount that has noted its positions, and waits for files.
type heldRecount struct {
	job    string
	cancel context.CancelFunc
	// finish lets it go on to its end.
	finish func() (*v1.RecountResult, error)
}

func (r *rig) hold(keep bool, rollups ...string) *heldRecount {
	ctx, cancel := context.WithCancel(r.t.Context())
	h, jobs := &heldRecount{cancel: cancel}, r.jobs()
	replies, err := jobs.Recount(ctx, &v1.RecountRequest{Rollups: rollups, KeepUncovered: keep, WithFiles: true})
	must(r.t, err)
	for h.job == "" && replies.Receive() {
		h.job = replies.Msg().Progress.GetFiles().GetJob()
	}
	h.finish = func() (result *v1.RecountResult, err error) {
		defer cancel()
		defer replies.Close()
		if h.job == "" {
			return nil, replies.Err()
		}
		_, _ = jobs.ResendFile(ctx, &v1.ResendFileRequest{Job: h.job, End: true}) // the call tells why that failed
		for replies.Receive() {
			result = replies.Msg().Result
		}
		return result, replies.Err()
	}
	return h
}

func (r *rig) recount(keep bool, rollups ...string) *v1.RecountResult {
	r.t.Helper()
	result, err := r.hold(keep, rollups...).finish()
	must(r.t, err)
	return result
}

func (r *rig) refuses(keep bool, rollups string, parts ...string) {
	r.t.Helper()
	_, err := r.hold(keep, strings.Fields(rollups)...).finish()
	mentions(r.t, err, parts...)
}

func mentions(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error: %v\nwant one with: %s", err, part)
		}
	}
}

// rows returns a query's rows as "day group counter=value", and then its gaps.
func (r *rig) rows(request *v1.QueryRequest) (rows []string) {
	r.t.Helper()
	request.Wait = true
	reply, err := r.Counters.Query(r.t.Context(), request)
	must(r.t, err)
	for _, row := range reply.Rows {
		words := []string{row.GetTime()[:min(len(row.GetTime()), len(time.DateOnly))]}
		for _, name := range slices.Sorted(maps.Keys(row.Group)) {
			words = append(words, row.Group[name])
		}
		for _, name := range slices.Sorted(maps.Keys(row.Values)) {
			words = append(words, name+"="+row.Values[name])
		}
		rows = append(rows, strings.TrimSpace(strings.Join(words, " ")))
	}
	for _, gap := range reply.Gaps {
		rows = append(rows, "gap in "+cmp.Or(gap.Counter, gap.Kind))
	}
	return rows
}

// days checks a rollup by day, grouped by some fields.
func (r *rig) days(rollup, by string, want ...string) {
	r.t.Helper()
	expect(r.t, rollup+" by day", r.rows(&v1.QueryRequest{Rollup: rollup, Every: "day", GroupBy: strings.Fields(by)}), want...)
}

func expect(t testing.TB, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

// inStore stops the server, and lets act at its store.
func (r *rig) inStore(act func(*engine.Engine)) {
	r.t.Helper()
	r.Stop()
	e, err := engine.Open(r.Options.DataDir, engine.Options{MinFreeDisk: 1, Logger: r.Options.Log})
	must(r.t, err)
	act(e)
	must(r.t, e.Close())
}

// plant changes a rollup of one field behind its stream's back: it deletes some rows, and adds to the views of others.
func (r *rig) plant(rollup string, views map[string]int64, deleted ...string) {
	r.t.Helper()
	batch := &engine.Batch{Owner: owned.Owner("web"), Runs: []engine.Run{enginetest.Run(rollup, "views", 1, views)}}
	for _, row := range deleted {
		batch.Writes = append(batch.Writes, engine.Write{Ops: []engine.Op{{Kind: engine.OpDeleteRange, Table: rollup, Row: row, End: row + "\x00"}}})
	}
	r.inStore(func(e *engine.Engine) {
		_, err := e.Commit(batch)
		must(r.t, err)
	})
	r.Restart()
}

// config is a file with the stream web. Each rollup is a name, a colon and its settings.
func config(stream string, rollups ...string) string {
	text := fmt.Sprintf("streams:\n  web: {topics: %s, %s}\nrollups:\n", topic, stream)
	for _, rollup := range rollups {
		name, settings, _ := strings.Cut(rollup, ":")
		text += fmt.Sprintf("  %s: {stream: web,%s}\n", name, settings)
	}
	return text
}

const (
	timed   = "time: time"
	withIDs = "time: time, id: id"
	pages   = "pages: by: [page], every: [day, total], counters: {views: {}}"
	// spending is pages with one more counter, and regrouped is pages by another field.
	spending  = "pages: by: [page], every: [day, total], counters: {views: {}, spend: {sum: cost}}"
	regrouped = "pages: by: [site], every: [day, total], counters: {views: {}}"
)
