package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"counterd/ingest/kafka/wire"
)

// follow refreshes the cluster's metadata every tick, and whenever a fetcher asks for it.
func (r *Reader) follow(ctx context.Context) {
	for {
		layout, err := r.client.wire.Layout(ctx, r.options.Topics)
		reached, pause := err == nil, r.client.tick
		if reached {
			err = r.assign(ctx, layout)
		}
		if ctx.Err() != nil {
			return
		}
		r.mu.Lock()
		r.lastErr, r.unreachable = err, !reached
		if r.failures++; err == nil {
			r.failures = 0
		}
		rest := r.client.backoff(r.failures)
		r.mu.Unlock()

		if err != nil {
			pause = 0
		} else if !complete(layout) {
			pause /= 4
		}
		if !sleep(ctx, rest) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-r.refresh:
		case <-time.After(pause):
		}
	}
}

// complete reports whether every topic exists and every partition has a leader.
func complete(layout wire.Layout) bool {
	for _, topic := range layout.Topics {
		if len(topic.Leads) == 0 || slices.ContainsFunc(topic.Leads, func(l wire.Lead) bool { return l.Addr == "" }) {
			return false
		}
	}
	return true
}

// assign gives each partition to its leader's fetcher. A topic that fails does not hold up the others.
func (r *Reader) assign(ctx context.Context, layout wire.Layout) (lastErr error) {
	if err := r.control.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.control.Release(1)

	partitions, before := r.known()
	if layout.Cluster != before.layout.Cluster {
		r.stopFetchers(nil)
	}
	if before.layout.Topics == nil || layout.Cluster != before.layout.Cluster || differentTopics(layout, before.layout) {
		r.compareSeeds(ctx) // before anything of a new log is read
	}
	if r.seedConflict() != nil || r.blockedIn(layout.Cluster) {
		r.setLayout(layout)
		return nil
	}
	for _, p := range partitions {
		if _, exists := layout.Lead(p.id); !exists && layout.Topics[p.id.Topic].Err == nil {
			p.update(func(s *partitionState) {
				s.absent, s.seen = true, time.Now()
				s.recover()
			})
		}
	}
	plan := map[string][]wire.Lead{}
	for _, name := range r.options.Topics {
		topic := layout.Topics[name]
		err := topic.Err
		if err == nil {
			err = r.initTopic(ctx, name, layout)
		}
		if err != nil {
			lastErr = cmp.Or(lastErr, err)
			continue
		}
		for _, lead := range topic.Leads {
			p := r.partition(lead.Partition)
			p.update(func(s *partitionState) {
				if s.absent {
					s.absent, s.seen = false, time.Time{}
				}
			})
			if lead.Addr == "" {
				p.fail(wire.ErrNoLeader)
			} else {
				plan[lead.Addr] = append(plan[lead.Addr], lead)
			}
		}
	}
	if r.setLayout(layout) {
		r.stopFetchers(nil)
	}
	r.stopFetchers(plan)
	for addr, leads := range plan {
		if r.fetchers[addr] == nil {
			r.fetchers[addr] = r.startFetcher(ctx, layout.Cluster, leads)
		}
	}
	return lastErr
}

// setLayout reports whether the new layout lets a stopped stream go on.
func (r *Reader) setLayout(layout wire.Layout) (resumed bool) {
	r.mu.Lock()
	r.layout = layout
	r.mu.Unlock()
	stopped := r.stopped.Load()
	r.updateStopped()
	return stopped && !r.stopped.Load()
}

// blockedIn reports whether any position was reached in a cluster other than this one.
func (r *Reader) blockedIn(cluster string) bool {
	partitions, _ := r.known()
	return slices.ContainsFunc(partitions, func(p *partition) bool {
		position := p.state().position
		return position.blockedIn(cluster)
	})
}

// stopFetchers ends the fetchers that the plan does not keep as they are, and waits
// for them, so that no partition is ever in two.
func (r *Reader) stopFetchers(plan map[string][]wire.Lead) {
	for addr, l := range r.fetchers {
		if !slices.Equal(l.leads, plan[addr]) {
			l.end()
			delete(r.fetchers, addr)
		}
	}
}

// initTopic durably stores the starting offsets for a topic that the stream has not seen before.
//
// A topic counts as seen once partition 0 has a position, so that one is stored last. A
// partition without a position was then added later, and is read from its start. A topic that
// does not exist yet gets a placeholder position for the same reason.
func (r *Reader) initTopic(ctx context.Context, topic string, layout wire.Layout) error {
	seen := func(index int32) bool {
		r.mu.Lock()
		p := r.partitions[wire.Partition{Topic: topic, Index: index}]
		r.mu.Unlock()
		if p == nil {
			return false
		}
		position := p.state().position
		return !position.inOtherCluster(layout.Cluster)
	}
	if seen(0) {
		return nil
	}
	leads := layout.Topics[topic].Leads
	starts, ends := r.client.wire.Offsets(ctx, leads, wire.Start), r.client.wire.Offsets(ctx, leads, wire.Stable)
	for _, lead := range leads {
		if err := cmp.Or(starts[lead.Partition].Err, ends[lead.Partition].Err); err != nil {
			return fmt.Errorf("find where to begin in %s: %w", lead.Partition, err)
		}
	}
	begin := func(lead wire.Lead) error {
		start, end, cause := starts[lead.Partition].At, ends[lead.Partition].At, Trimmed
		if r.options.Latest && end > start {
			start, cause = end, StartLatest
		}
		position := Position{Topic: topic, Partition: lead.Index, Cluster: layout.Cluster, TopicID: lead.TopicID, Epoch: -1, placeholder: len(leads) == 0}
		position.begin(start, end, cause, r.gapTime())
		return r.store(ctx, r.partition(lead.Partition), position, nil)
	}
	first := wire.Lead{Partition: wire.Partition{Topic: topic}}
	for _, lead := range leads {
		if lead.Index == 0 {
			first = lead
		} else if !seen(lead.Index) {
			if err := begin(lead); err != nil {
				return err
			}
		}
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	if err := begin(first); err != nil {
		return err
	}
	r.askRefresh() // the refresh flags a placeholder as absent
	return r.flush(ctx)
}
