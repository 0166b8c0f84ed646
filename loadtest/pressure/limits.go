package pressure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	v1 "counterd/api/counterd/v1"
	"counterd/loadtest/pace"
	"counterd/loadtest/rig"
	"counterd/loadtest/workload"
)

// kind is one sort of call in the mix. It draws the call's sizes, and returns the bytes
// that it will hold in the load generator and a function that makes and checks it.
type kind struct {
	name string
	plan func(*call) (bytes int, run func(context.Context) error)
}

var kinds = []kind{
	{"Increment", planIncrement},
	{"BatchIncrement", planBatchIncrement},
	{"BatchIncrement of a list", planListIncrement},
	{"Put", planPut},
	{"Batch", planBatch},
	{"Track", planTrack},
	{"Track with each", planTrackEach},
	{"Import", planImport},
	{"GetCounters", planGetCounters},
	{"GetCounters of a string", planGetText},
	{"Get of many cells", planGetWide},
	{"Get of large cells", planGetLarge},
	{"Scan of prefixes", planScanPrefixes},
	{"Scan of columns", planScanColumns},
	{"Scan with a filter", planScanFilter},
	{"Scan of large cells", planScanLarge},
	{"Query of pages", planQueryPages},
	{"Query of the top", planQueryTop},
	{"Query with where", planQueryWhere},
	{"Query of uniques", planQueryUniques},
	{"ExportRollup", planExport},
	{"Watch", planWatch},
}

// mix makes random calls on one server.
type mix struct {
	*trial
	stock
	ledger ledger
	ways   []way
	// inFlight bounds the bytes of requests and replies that the load generator holds.
	inFlight *semaphore.Weighted
}

// way is a protocol, with or without gzip.
type way struct {
	name string
	rig.Clients
}

func limits(ctx context.Context, t *trial) error {
	defer debug.SetGCPercent(debug.SetGCPercent(50)) // the calls in flight must not double between collections
	backlog, err := t.NewTopic(ctx, workload.Spec{Keys: workload.Wide, Events: t.Events / 2})
	if err != nil {
		return err
	}
	if err := t.serve(ctx, backlog, config{
		tables:  stockConfig.tables,
		streams: stockConfig.streams + writesConfig.streams,
		rollups: stockConfig.rollups + writesConfig.rollups,
	}); err != nil {
		return err
	}
	s := t.server
	m := &mix{trial: t, ways: dialWays(s), inFlight: semaphore.NewWeighted(192 << 20)}
	if err := m.load(ctx, t); err != nil {
		return err
	}
	// The server is stopped meanwhile, so that the whole backlog is before it when the calls begin.
	if err := t.restart(ctx, func(ctx context.Context) error {
		return errors.Join(s.Stop(), backlog.Fill(ctx, 0, backlog.Events), s.Start(ctx, t.name))
	}); err != nil {
		return err
	}

	calls, err := m.run(ctx)
	if err != nil {
		return err
	}
	if _, err := s.Await(ctx, backlog.Events); err != nil {
		return err
	}
	// Otherwise a server that refuses everything would pass, and so would one that never gets its memory back.
	for i, k := range kinds {
		c := m.newCall(calls+i, modest)
		_, run := k.plan(c)
		if err := t.mustServe(k.name, func() error { return run(ctx) }); err != nil {
			return fmt.Errorf("%v, alone: %w", c, err)
		}
	}
	if err := t.restart(ctx, s.Crash); err != nil {
		return err
	}
	return errors.Join(m.ledger.check(ctx, t.Rig, s), s.Check(ctx, backlog.Recount(backlog.Events)))
}

// dialWays lists the protocols in the proportions in which they are used. JSON is rarest, since it costs the caller most.
func dialWays(s *rig.Server) []way {
	gzip := connect.WithSendGzip()
	proto, grpc := way{"Connect", s.Dial(rig.ConnectProto)}, way{"gRPC", s.Dial(rig.GRPC)}
	return []way{
		proto, proto, proto, proto, {"Connect with gzip", s.Dial(rig.ConnectProto, gzip)},
		grpc, grpc, grpc, grpc, {"gRPC with gzip", s.Dial(rig.GRPC, gzip)},
		{"JSON", s.Dial(rig.ConnectJSON)}, {"JSON with gzip", s.Dial(rig.ConnectJSON, gzip)},
	}
}

// run makes calls for --duration, beside idle connections and watches, and returns how many.
func (m *mix) run(ctx context.Context) (int, error) {
	idle, closeIdle := context.WithCancel(ctx)
	defer closeIdle()
	if err := m.openConnections(idle); err != nil {
		return 0, err
	}
	var watches errgroup.Group
	for i := range m.Callers {
		watches.Go(func() error { return m.watchNothing(idle, m.ways[i%len(m.ways)].Clients) })
	}
	running, stop := context.WithTimeout(ctx, m.Duration)
	defer stop()
	calls, _, err := pace.Closed(running, m.Callers, m.Duration, func(n int) error {
		c, k := m.newCall(n, atTheLimits), kinds[n%len(kinds)]
		bytes, run := k.plan(c)
		if m.inFlight.Acquire(running, int64(bytes)) != nil {
			return nil // the time is up
		}
		defer m.inFlight.Release(int64(bytes))
		waited, result := c.timed(ctx, run)
		if err := m.count(k.name, result, waited, promptInCrowd); err != nil {
			return fmt.Errorf("%v: %w", c, err)
		}
		if result != nil {
			time.Sleep(50 * time.Millisecond) // as a refusal asks
		}
		return nil
	})
	closeIdle()
	return calls, errors.Join(err, watches.Wait())
}

func (m *mix) newCall(n int, bounds bounds) *call {
	random := rand.New(rand.NewPCG(m.Seed, uint64(n)))
	return &call{mix: m, n: n, random: random, bounds: bounds, way: m.ways[random.IntN(len(m.ways))]}
}

// openConnections makes one call on each of many connections, which stay open until ctx ends.
// They are fewer than any server allows, since it would otherwise close those of the callers.
func (m *mix) openConnections(ctx context.Context) error {
	for range min(40*m.Callers, 2560) {
		transport := &http.Transport{}
		context.AfterFunc(ctx, transport.CloseIdleConnections)
		request, err := http.NewRequestWithContext(ctx, http.MethodHead, m.server.URL+"/healthz", nil)
		if err != nil {
			return err
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return fmt.Errorf("open an idle connection: %w", err)
		}
		_ = response.Body.Close()
	}
	return nil
}

// watchNothing follows the feed until ctx ends, for a prefix that no row has.
func (m *mix) watchNothing(ctx context.Context, c rig.Clients) error {
	stream, err := c.Feed.Watch(ctx, &v1.WatchRequest{Prefix: "no such row"})
	for err == nil && stream.Receive() {
		err = expect("changes", len(stream.Msg().Changes), 0)
	}
	if err == nil {
		err = cmp.Or(stream.Err(), errors.New("the watch ended"))
	}
	if ctx.Err() != nil && connect.CodeOf(err) == connect.CodeCanceled {
		err = nil
	}
	return m.count("idle Watch", err, 0, 0)
}
