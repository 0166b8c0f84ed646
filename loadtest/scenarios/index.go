package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/client"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
)

func init() {
	register(Scenario{Name: "index", About: "rows synced and copied to OpenSearch, against a plain bulk load of the same documents", Run: index})
}

const (
	indexSync, indexCopy, indexLive = "index sync", "index copy", "index sync with its writes"
	plainBulk                       = "plain bulk load"
	// indexWarmUps are rounds that are not recorded, in which the JVM compiles.
	indexWarmUps = 2
)

// indexRun is an OpenSearch, and a table of as many rows as --groups.
type indexRun struct {
	*rig.Rig
	cluster
	// mapping and requests are counterd's own documents, read back from an index.
	mapping  []byte
	requests [][]byte
}

func index(ctx context.Context, r *rig.Rig) error {
	cluster, err := startCluster(ctx, r, "--full-speed")
	if err != nil {
		return err
	}
	run := &indexRun{Rig: r, cluster: cluster}
	for round := range indexWarmUps + r.Rounds {
		var live, synced, copied, loaded, madeAndLoaded time.Duration
		steps := []func() error{
			func() (err error) { live, err = run.timeLive(ctx); return err },
			func() (err error) { synced, copied, err = run.timeSyncAndCopy(ctx); return err },
			func() (err error) { loaded, madeAndLoaded, err = run.timePlainLoad(ctx); return err },
		}
		if round%2 == 1 {
			slices.Reverse(steps) // whoever goes later has the warmer JVM
		}
		if err := inOrder(steps...); err != nil {
			return err
		}
		if round < indexWarmUps {
			continue
		}
		record := func(measure, system string, took time.Duration) {
			r.Record(measure, system, float64(r.Groups)/took.Seconds(), "documents/s")
		}
		record(indexSync, rig.Counterd, synced)
		record(indexSync, plainBulk, loaded)
		record(indexCopy, rig.Counterd, copied)
		record(indexCopy, plainBulk, madeAndLoaded)
		record(indexLive, rig.Counterd, live)
	}
	for _, measure := range []string{indexSync, indexCopy} {
		r.Evaluate(report.Target{What: measure + " / " + plainBulk, Of: rig.Ours(measure), Over: rig.Of(measure, plainBulk), AtLeast: 0.8})
	}
	return nil
}

// timeLive times rows from their first write until an index has them all. The writes
// share the cores with the cluster, and a plain load has no such work, so it is not evaluated.
func (r *indexRun) timeLive(ctx context.Context) (took time.Duration, err error) {
	s, err := r.serve(ctx, "live")
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = inOrder(
		func() error { return r.writeRows(ctx, s.Client) },
		func() error { return s.AwaitIndex(ctx, "live") },
		func() error { took = time.Since(start); return s.Stop() },
		func() error { return r.checkAndDelete(ctx, "live") },
	)
	return took, err
}

// timeSyncAndCopy times a backlog of changes into an index that was closed to writes
// while they were made, and then the same rows into a new index. Each starts with a reload.
func (r *indexRun) timeSyncAndCopy(ctx context.Context) (synced, copied time.Duration, err error) {
	s, err := r.serve(ctx, "synced")
	if err != nil {
		return 0, 0, err
	}
	block := func(on bool) error {
		return r.call(ctx, http.MethodPut, "/synced/_settings", fmt.Appendf(nil, `{"index.blocks.write":%t}`, on), new(any))
	}
	err = inOrder(
		func() error { return block(true) },
		func() error { return r.writeRows(ctx, s.Client) },
		// Stopped, the server can send nothing before the clock starts.
		func() error { return s.Signal(syscall.SIGSTOP) },
		func() error { return block(false) },
		func() (err error) { synced, err = r.timeReload(ctx, s, "synced"); return err },
		func() error { return r.check(ctx, "synced") },
		func() (err error) { copied, err = r.timeReload(ctx, s, "copied"); return err },
		s.Stop,
		func() error { return r.call(ctx, http.MethodDelete, "/synced", nil, new(any)) },
		func() error { return r.checkAndDelete(ctx, "copied") },
	)
	return synced, copied, err
}

func (r *indexRun) config(index string) string {
	return fmt.Sprintf("tables: {hits: {families: [c]}}\nindexes: [{table: hits, url: %q, index: %s}]", r.url, index)
}

// serve starts a server on an empty store, and waits until it has made the index.
func (r *indexRun) serve(ctx context.Context, index string) (*rig.Server, error) {
	s, err := r.ServeConfig(ctx, rig.Topic{}, r.config(index), "")
	if err != nil {
		return nil, err
	}
	return s, s.AwaitIndex(ctx, index)
}

// timeReload wakes the server with this index in its config, and times it until the index has every row.
func (r *indexRun) timeReload(ctx context.Context, s *rig.Server, index string) (time.Duration, error) {
	start := time.Now()
	err := inOrder(
		func() error { return s.Configure(r.config(index)) },
		func() error { return s.Signal(syscall.SIGHUP) },
		func() error { return s.Signal(syscall.SIGCONT) },
		func() error { return s.AwaitIndex(ctx, index) },
	)
	return time.Since(start), err
}

func indexRow(i int) *v1.IncrementRequest {
	return &v1.IncrementRequest{
		Table: "hits", Row: fmt.Sprintf("/p/%08d", i), Columns: map[string]int64{"c:views": int64(i), "c:clicks": 1, "c:users": int64(i % 97)},
	}
}

func (r *indexRun) writeRows(ctx context.Context, c *client.Client) error {
	const batch = 1000
	for first := 0; first < r.Groups; first += batch {
		request := &v1.BatchIncrementRequest{}
		for i := first; i < min(first+batch, r.Groups); i++ {
			request.Increments = append(request.Increments, indexRow(i))
		}
		if _, err := c.Counters.BatchIncrement(ctx, request); err != nil {
			return err
		}
	}
	return nil
}

// timePlainLoad sends ready-made requests of 1 MiB over two connections, as counterd does, without versions.
// It is timed without and with the making of the index, which only a copy has to do.
func (r *indexRun) timePlainLoad(ctx context.Context) (loaded, madeAndLoaded time.Duration, err error) {
	first := time.Now()
	if err := r.call(ctx, http.MethodPut, "/plain", r.mapping, new(any)); err != nil {
		return 0, 0, err
	}
	var group errgroup.Group
	group.SetLimit(2)
	start := time.Now()
	for _, request := range r.requests {
		group.Go(func() error {
			return r.call(ctx, http.MethodPost, "/plain/_bulk?filter_path=errors", request, new(any))
		})
	}
	if err := group.Wait(); err != nil {
		return 0, 0, err
	}
	loaded, madeAndLoaded = time.Since(start), time.Since(first)
	return loaded, madeAndLoaded, r.checkAndDelete(ctx, "plain")
}

func (r *indexRun) checkAndDelete(ctx context.Context, index string) error {
	if err := r.check(ctx, index); err != nil {
		return err
	}
	return r.call(ctx, http.MethodDelete, "/"+index, nil, new(any))
}

func (r *indexRun) check(ctx context.Context, index string) error {
	want := indexCells{}
	for i := range r.Groups {
		row := indexRow(i)
		for column, value := range row.Columns {
			want[[2]string{row.Row, column}] = float64(value)
		}
	}
	documents, err := r.documents(ctx, index)
	if err != nil {
		return err
	}
	if err := want.compare(documents); err != nil {
		return fmt.Errorf("index %s: %w", index, err)
	}
	r.Checked += len(want)
	return r.keepForPlainLoad(ctx, index, documents)
}

func (r *indexRun) keepForPlainLoad(ctx context.Context, index string, documents []document) error {
	if r.mapping != nil {
		return nil
	}
	r.requests = [][]byte{nil}
	for _, d := range documents {
		if len(r.requests[len(r.requests)-1]) >= 1<<20 {
			r.requests = append(r.requests, nil)
		}
		last := &r.requests[len(r.requests)-1]
		*last = fmt.Appendf(*last, "{\"index\":{\"_id\":%q}}\n%s\n", d.ID, d.Source)
	}
	var mappings map[string]json.RawMessage
	err := r.call(ctx, http.MethodGet, "/"+index+"/_mapping", nil, &mappings)
	r.mapping = mappings[index]
	return err
}
