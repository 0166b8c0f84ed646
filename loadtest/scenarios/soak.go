package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "counterd/api/counterd/v1"
	"counterd/api/counterd/v1/counterdv1connect"
	"counterd/internal/broker"
	"counterd/internal/client"
	"counterd/loadtest/pace"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

func init() {
	register(Scenario{Name: "soak", About: "20 minutes of ingest, ids, uniques, expiry, calls and search indexes at once: whether all stays flat", Run: soak})
}

// soakConfig comes before the workload's rules. The feed is small, so that it is full within the warm-up.
const soakConfig = `tables:
  hits: {families: [c, {name: recent, ttl: %.0fs}]}
feed: {size: 64MiB}
indexes:
  - {table: hits, url: %[2]q, index: hits}
  - {table: campaigns, url: %[2]q, index: campaigns}
`

const soakQueryRate = 5 // a second

type soakRun struct {
	*rig.Rig
	cluster
	server *rig.Server
	// counters speaks gRPC. Over HTTP/1.1 every stall would leave idle connections, and their goroutines.
	counters counterdv1connect.CounterServiceClient
	keys     []string
	// increments have been answered so far.
	increments int
}

func soak(ctx context.Context, r *rig.Rig) (err error) {
	run := &soakRun{Rig: r, keys: callKeys(r, workload.Skewed)[:4096]}
	if run.cluster, err = startCluster(ctx, r); err != nil {
		return err
	}
	keep := min(max(r.Soak/10, 10*time.Second), time.Minute).Truncate(time.Second)
	topic, err := r.NewTopic(ctx, workload.Spec{
		Events: int(r.Soak.Seconds()) * r.Rate, Step: time.Second / time.Duration(r.Rate), Keep: keep, IDs: true, Unique: true,
	})
	if err != nil {
		return err
	}
	config := fmt.Sprintf(soakConfig, keep.Seconds(), run.url) + topic.Config(topic.Name, "")
	if run.server, err = r.ServeConfig(ctx, topic, config, "soak"); err != nil {
		return err
	}
	run.counters = run.server.Over(rig.GRPC)

	history := newSoakHistory(r)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return feed(running, topic, pace.Schedule{Start: topic.Start, Rate: r.Rate}) })
	group.Go(func() error {
		for i := range time.Duration(soakWindows) {
			readings, err := run.window(running, topic.Start.Add((i+1)*r.Soak/soakWindows))
			if err != nil {
				return err
			}
			history.add(readings)
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return errors.Join(history.evaluate(), run.check(ctx))
}

// window makes every kind of call and samples the server until end.
func (r *soakRun) window(ctx context.Context, end time.Time) (readings, error) {
	s, first := r.server, r.increments
	calls := []struct {
		name string
		rate int
		call func(n int) error
	}{
		{"increment", r.CallRate, func(n int) error { return r.increment(ctx, first+n) }},
		{"read", r.CallRate, func(n int) error {
			_, err := r.counters.GetCounter(ctx, getRequest(s, s.Topic.PageViews(n)))
			return err
		}},
		{"query", soakQueryRate, func(n int) error {
			_, err := r.counters.Query(ctx, soakQueries[n%len(soakQueries)])
			return err
		}},
	}
	open, cancel := context.WithDeadline(ctx, end)
	defer cancel()
	group, open := errgroup.WithContext(open)
	latencies := make([]pace.Latencies, len(calls))
	for i, c := range calls {
		group.Go(func() (err error) { latencies[i], err = pace.Open(open, c.rate, c.call); return err })
	}
	taken := readings{}
	group.Go(func() error {
		for tick := time.Tick(time.Second); ; {
			if err := errors.Join(taken.sample(ctx, s), r.trimTopic(ctx)); err != nil {
				return err
			}
			select {
			case <-tick:
			case <-open.Done():
				return nil
			}
		}
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	r.increments += len(latencies[0])
	for i, c := range calls {
		for _, p := range []float64{50, 99} {
			taken.add(fmt.Sprintf("%s p%v", c.name, p), s, latencies[i].Percentile(p).Seconds()*1000)
		}
	}
	return taken, nil
}

var soakQueries = []*v1.QueryRequest{
	{Rollup: "campaigns", Counters: []string{"clicks", "spend"}, GroupBy: []string{"campaign"}, OrderBy: "clicks", Limit: 10},
	{Rollup: "campaigns", Every: "minute", Where: whereCampaign("c1")},
	{Rollup: "geo", GroupBy: []string{"country"}},
}

// increment adds to a row that lasts, and to a new one that expires.
func (r *soakRun) increment(ctx context.Context, n int) error {
	_, err := r.counters.BatchIncrement(ctx, &v1.BatchIncrementRequest{Increments: []*v1.IncrementRequest{
		{Table: r.server.Table, Row: r.keys[n%len(r.keys)], Column: rig.Column, Delta: 1},
		{Table: r.server.Table, Row: "session/" + strconv.Itoa(n), Column: "recent:n", Delta: 1},
	}})
	return err
}

// trimTopic stands for Kafka's retention, without which the embedded broker would fill the memory.
func (r *soakRun) trimTopic(ctx context.Context) error {
	status, err := r.server.Status(ctx)
	if err != nil || len(status.Partitions) == 0 {
		return err
	} else if status.Rejected > 0 {
		return fmt.Errorf("events were rejected; if they expired on the way, lower --rate: %v", status.Rejects)
	}
	p := status.Partitions[time.Now().Second()%len(status.Partitions)]
	return broker.DeleteRecords(ctx, r.server.Topic.Brokers, p.Topic, p.Partition, p.Offset)
}

func (r *soakRun) check(ctx context.Context) error {
	s, sent, ended := r.server, tally{}, time.Now()
	sent.add(r.keys, int64(r.increments))
	var counts workload.Counts
	var oldest time.Time
	return inOrder(
		func() error { _, err := s.Await(ctx, s.Topic.Events); return errors.Join(err, s.Crash(ctx)) },
		func() (err error) {
			// A read during which a minute expires is made again.
			for err == nil && !oldest.Equal(s.Topic.OldestKept(time.Now())) {
				oldest = s.Topic.OldestKept(time.Now())
				counts, err = s.Counts(ctx)
			}
			return err
		},
		func() error { return r.checkIndex(ctx, "campaigns") },
		func() error {
			r.Progress("  recounting %d events", s.Topic.Events)
			recount := s.Topic.RecountKept(s.Topic.Events, oldest)
			r.Checked += recount.Len()
			return recount.Check(counts)
		},
		// By then only the lasting rows are left, in the table and in its index.
		func() error { time.Sleep(time.Until(ended.Add(s.Topic.Keep))); return s.CheckTable(ctx, sent) },
		func() error { return r.checkIndex(ctx, s.Table) },
		func() error { return r.checkIDs(ctx) },
	)
}

// checkIndex gives the index a minute to equal the table of the same name.
func (r *soakRun) checkIndex(ctx context.Context, name string) error {
	patience, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var want indexCells
	err := broker.Await(patience, func() error {
		want = indexCells{}
		err := r.server.EachCell(ctx, name, func(row string, cell *v1.Cell) (err error) {
			_, text := client.CellText(cell)
			want[[2]string{row, cell.Column}], err = strconv.ParseFloat(text, 64)
			return err
		})
		documents, readErr := r.documents(ctx, name)
		return cmp.Or(err, readErr, want.compare(documents))
	})
	if err == nil && len(want) == 0 {
		err = errors.New("the table had expired before the index caught up")
	}
	if err != nil {
		return fmt.Errorf("index %s: %w", name, err)
	}
	r.Checked += len(want)
	return nil
}

// checkIDs makes sure that every copy was known as one, and that the first id has been forgotten.
func (r *soakRun) checkIDs(ctx context.Context) error {
	topic := r.server.Topic
	status, err := r.server.Status(ctx)
	if err != nil {
		return err
	}
	if status.Duplicates != int64(topic.Resends()) {
		return fmt.Errorf("%d events were sent twice, but the status has %d duplicates", topic.Resends(), status.Duplicates)
	}
	reply, err := r.server.Counters.Track(ctx, &v1.TrackRequest{Stream: workload.Stream, Events: []string{string(topic.AppendJSON(nil, 0))}})
	if err == nil && reply.Duplicates > 0 {
		return errors.New("the first event's id never expired")
	}
	return err
}
