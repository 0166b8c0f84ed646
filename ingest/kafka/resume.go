package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"counterd/ingest/kafka/wire"
)

var errMoved = errors.New("the cluster or the topic has just changed")

// leaderLog is what a partition's leader says about its log.
type leaderLog struct {
	cluster     string
	lead        wire.Lead
	start, end  int64
	epochEnd    int64 // where the position's epoch ends, or -1
	outOfRange  bool  // the leader refused to fetch from the position
	formerUntil int64 // the last end seen of the position's own log, or -1
}

// resume checks each assignment's position against its leader's log, and lets it be
// fetched if they agree. It runs before the first fetch and after any failure,
// while the workers are idle.
func (f *fetcher) resume(ctx context.Context, assignments []*assignment) {
	var leads, checkable []wire.Lead
	epochs := map[wire.Partition]int32{}
	for _, a := range assignments {
		leads = append(leads, a.lead)
		if p := a.state().position; p.hasEpochFor(a.lead) {
			checkable, epochs[a.id] = append(checkable, a.lead), p.Epoch
		}
	}
	broker := f.client.wire
	starts := broker.Offsets(ctx, leads, wire.Start)
	if !slices.ContainsFunc(assignments, func(a *assignment) bool { return starts[a.id].Err == nil }) {
		for _, a := range assignments { // a silent broker would let each further request time out too
			f.suspend(ctx, a, starts[a.id].Err)
		}
		return
	}
	ends := broker.Offsets(ctx, leads, wire.Stable)
	epochEnds := broker.EpochEnds(ctx, checkable, epochs)
	// Those requests go by name. Asking for the ids afterwards proves which log answered.
	layout, layoutErr := broker.LayoutAt(ctx, leads[0].Addr, f.options.Topics)

	for _, a := range assignments {
		err := cmp.Or(layoutErr, starts[a.id].Err, ends[a.id].Err, epochEnds[a.id].Err)
		if now, _ := layout.Lead(a.id); err == nil && (layout.Cluster != f.cluster || now.TopicID != a.lead.TopicID) {
			err = errMoved
		}
		if err == nil {
			found := leaderLog{cluster: f.cluster, lead: a.lead, start: starts[a.id].At, end: ends[a.id].At, epochEnd: -1}
			if end, asked := epochEnds[a.id]; asked {
				found.epochEnd = end.At
			}
			err = f.applyLeaderLog(ctx, a, found)
		}
		if err != nil {
			f.suspend(ctx, a, err)
		}
	}
}

// confirmCluster checks that any new connections lead to the same cluster. The connection pool
// replaces idle connections silently, so no error would reveal a swap.
func (f *fetcher) confirmCluster(ctx context.Context) error {
	dials := f.client.wire.Dials()
	if dials == f.dials {
		return nil
	}
	layout, err := f.client.wire.LayoutAt(ctx, f.leads[0].Addr, nil)
	if err != nil {
		return err
	}
	if layout.Cluster != f.cluster {
		return errMoved
	}
	f.dials = dials
	return nil
}

// applyLeaderLog reconciles a partition's position with its leader's log, stores any change,
// and lets fetching go on.
func (f *fetcher) applyLeaderLog(ctx context.Context, a *assignment, found leaderLog) error {
	state := a.state()
	old := state.position
	found.outOfRange = a.refused == old.Offset
	if found.formerUntil = -1; state.endID == old.TopicID {
		found.formerUntil = state.end
	}
	position, err := old.reconcile(found)
	if err != nil {
		return err
	}
	position.dateGaps(f.gapTime())
	if !bytes.Equal(position.appendTo(nil), old.appendTo(nil)) {
		if err := f.store(ctx, a.partition, position, nil); err != nil {
			return err
		}
	}
	if position.Recreated > old.Recreated {
		f.log.Warn("the topic was deleted and made again; reading the new one from its start", "partition", a.name)
	}
	if position.Lost > old.Lost {
		f.log.Error("Kafka dropped offsets before they were counted",
			"partition", a.name, "lost", position.Lost-old.Lost, "resuming", position.Offset)
	}
	a.update(func(s *partitionState) {
		s.observe(a.lead.TopicID, found.end)
		// An out-of-range error that changed nothing stays a failure, so that its retries back off and
		// the status shows it.
		if position.Offset != old.Offset || position.truncated || f.stopped.Load() {
			s.recover()
		}
	})
	if position.truncated != old.truncated {
		f.updateStopped()
	}
	a.next, a.stable, a.refused = position.Offset, found.end, -1
	a.retry.Store(nil)
	return nil
}

// hasEpochFor reports whether this leader can be asked where the position's epoch ends.
func (p *Position) hasEpochFor(lead wire.Lead) bool {
	return p.Epoch >= 0 && p.Epoch <= lead.Epoch && !p.replaced(lead.TopicID)
}

// intact reports whether the log still leads up to the position, though its leader
// has refused the offset. With tiered storage one may, after the partition has moved.
// Without an epoch to prove it, the log may have been truncated and have grown again.
func (p *Position) intact(found leaderLog) bool {
	if found.epochEnd >= p.Offset {
		return true
	}
	return p.Offset <= found.end && (p.Offset == found.start || p.followsGap())
}

// reconcile returns the position from which to read the log that was found.
func (p Position) reconcile(found leaderLog) (Position, error) {
	id := found.lead.TopicID
	switch {
	case p.replaced(id) && id == p.formerID:
		return p, fmt.Errorf("it still has the topic that was deleted: %w", errAhead)
	case p.replaced(id):
		if found.formerUntil > p.Offset {
			p.jump(found.formerUntil, Lost)
		} else if found.formerUntil < 0 {
			p.jump(p.Offset, Deleted)
		}
		p.switchLog(found.cluster, id)
		p.Recreated++
	case p.truncated:
		return p, nil
	case found.lead.Epoch >= 0 && found.lead.Epoch < p.Epoch:
		return p, fmt.Errorf("leader epoch %d was read, but it is in epoch %d: %w", p.Epoch, found.lead.Epoch, errAhead)
	case p.Offset < found.start:
	case found.epochEnd >= 0 && max(found.epochEnd, found.start) < p.Offset:
		p.truncated, p.agreed = true, max(found.epochEnd, found.start)
	case found.outOfRange && !p.intact(found):
		p.truncated, p.agreed = true, min(found.end, p.Offset)
	}
	if p.Offset < found.start {
		p.jump(found.start, Lost)
	}
	p.Cluster, p.TopicID, p.placeholder = cmp.Or(found.cluster, p.Cluster), cmp.Or(id, p.TopicID), false
	return p, nil
}
