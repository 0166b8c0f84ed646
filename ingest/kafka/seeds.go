package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"counterd/ingest/kafka/wire"
)

const (
	// seedTimeout is how long a silent seed can hold up the first read.
	seedTimeout = 3 * time.Second
	// seedTicks is how often the seeds are compared, since one that was down may come up.
	seedTicks = 10
)

// seed is a broker that the config names, and what it said.
type seed struct {
	addr   string
	layout wire.Layout
	err    error
}

// seedCheck is what is known of whether the seeds are of one cluster.
type seedCheck struct {
	// conflict holds two seeds of different clusters, and stops the stream. It
	// lasts until both answer alike: an outage of one must not choose the other.
	conflict []seed
	// neverAnswered are the seeds that have never answered.
	neverAnswered []seed
	asked         bool
}

// watchSeeds compares the seeds now and then.
func (r *Reader) watchSeeds(ctx context.Context) {
	for sleep(ctx, seedTicks*r.client.tick) {
		r.compareSeeds(ctx)
	}
}

// compareSeeds asks all seeds at once, and stops the stream if two are of different clusters.
func (r *Reader) compareSeeds(ctx context.Context) {
	if len(r.client.seeds) < 2 {
		return
	}
	ctx, cancel := context.WithTimeoutCause(ctx, seedTimeout, fmt.Errorf("no answer within %s", seedTimeout))
	defer cancel()
	seeds := make([]seed, len(r.client.seeds))
	var asking sync.WaitGroup
	for i, addr := range r.client.seeds {
		asking.Go(func() {
			layout, err := r.client.wire.LayoutAt(ctx, addr, r.options.Topics)
			seeds[i] = seed{addr, layout, err}
		})
	}
	asking.Wait()

	r.mu.Lock()
	r.seeds = r.seeds.update(seeds)
	conflict := r.seeds.conflict != nil
	r.mu.Unlock()
	if conflict {
		r.updateStopped()
	}
}

func (c seedCheck) update(seeds []seed) seedCheck {
	next := seedCheck{asked: true}
	var answered []seed
	for _, s := range seeds {
		switch {
		case s.err == nil:
			answered = append(answered, s)
		case s.in(c.conflict):
			next.conflict = c.conflict
		case !c.asked || s.in(c.neverAnswered):
			next.neverAnswered = append(next.neverAnswered, s)
		}
	}
	for i, a := range answered {
		for _, b := range answered[i+1:] {
			if differentClusters(a.layout, b.layout) {
				next.conflict = []seed{a, b}
				return next
			}
		}
	}
	return next
}

func (s seed) in(seeds []seed) bool {
	return slices.ContainsFunc(seeds, func(other seed) bool { return other.addr == s.addr })
}

// differentClusters reports whether two brokers belong to different clusters. Equal ids prove
// nothing, since clusters set up from one template share theirs. Nor do different broker
// addresses, since each listener of one cluster advertises its own.
func differentClusters(a, b wire.Layout) bool {
	if a.Cluster != b.Cluster && a.Cluster != "" && b.Cluster != "" {
		return true
	}
	shareABroker := slices.ContainsFunc(a.Brokers, func(addr string) bool { return slices.Contains(b.Brokers, addr) })
	return !shareABroker && differentTopics(a, b)
}

// differentTopics reports whether a topic exists in only one layout, or has two ids.
func differentTopics(a, b wire.Layout) bool {
	for name, topic := range a.Topics {
		first := wire.Partition{Topic: name}
		inA, existsInA := a.Lead(first)
		inB, existsInB := b.Lead(first)
		if cmp.Or(topic.Err, b.Topics[name].Err) == nil && (existsInA != existsInB || inA.TopicID.Differs(inB.TopicID)) {
			return true
		}
	}
	return false
}

// seedConflict says why the seeds have stopped the stream, or returns nil.
func (r *Reader) seedConflict() error {
	r.mu.Lock()
	conflict := r.seeds.conflict
	r.mu.Unlock()
	if conflict == nil {
		return nil
	}
	a, b, remark := conflict[0], conflict[1], ""
	if a.layout.Cluster == b.layout.Cluster {
		remark = " They share an id, but neither brokers nor topics."
	}
	return fmt.Errorf("stream %s %w: its brokers are of two Kafka clusters. %s, and %s.%s List the brokers of only one in kafka.brokers or --brokers",
		r.options.Stream, ErrStopped, a, b, remark)
}

func (s seed) String() string {
	return fmt.Sprintf("%s is in cluster %q (brokers %s)", s.addr, s.layout.Cluster, strings.Join(s.layout.Brokers, ", "))
}
