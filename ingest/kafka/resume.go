package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"counterd/ingest/kafka/wire"
)

var errMoved = errors.New("the cluster or the topic has just changed")

// findings are what a partition's leader says about its log.
type findings struct {
	cluster     string
	lead        wire.Lead
	start, end  int64
	epochEnd    int64 // where the position's epoch ends, or -1
	outOfRange  bool  // the leader refused to fetch from the position
	formerUntil int64 // the last end seen of the position's own log, or -1
}

// resume checks each track's position against its leader's log, and lets it be
// fetched if they agree. It runs before the first fetch and after any failure,
// while the workers are idle.
func (l *lane) resume(ctx context.Context, tracks []*track) {
	var leads, checkable []wire.Lead
	epochs := map[wire.Partition]int32{}
	for _, t := range tracks {
		leads = append(leads, t.lead)
		if p := t.state().position; p.hasEpochFor(t.lead) {
			checkable, epochs[t.id] = append(checkable, t.lead), p.Epoch
		}
	}
	broker := l.client.wire
	starts := broker.Offsets(ctx, leads, wire.Start)
	if !slices.ContainsFunc(tracks, func(t *track) bool { return starts[t.id].Err == nil }) {
		for _, t := range tracks { // a silent broker would let each further request time out too
			l.suspend(ctx, t, starts[t.id].Err)
		}
		return
	}
	ends := broker.Offsets(ctx, leads, wire.Stable)
	epochEnds := broker.EpochEnds(ctx, checkable, epochs)
	// Those requests go by name. Asking for the ids afterwards proves which log answered.
	layout, layoutErr := broker.LayoutAt(ctx, leads[0].Addr, l.options.Topics)

	for _, t := range tracks {
		err := cmp.Or(layoutErr, starts[t.id].Err, ends[t.id].Err, epochEnds[t.id].Err)
		if now, _ := layout.Lead(t.id); err == nil && (layout.Cluster != l.cluster || now.TopicID != t.lead.TopicID) {
			err = errMoved
		}
		if err == nil {
			found := findings{cluster: l.cluster, lead: t.lead, start: starts[t.id].At, end: ends[t.id].At, epochEnd: -1}
			if end, asked := epochEnds[t.id]; asked {
				found.epochEnd = end.At
			}
			err = l.settle(ctx, t, found)
		}
		if err != nil {
			l.suspend(ctx, t, err)
		}
	}
}

// confirmCluster checks, if there are new connections, that they lead to the same
// cluster. The pool replaces an idle one without any failure to tell of it.
func (l *lane) confirmCluster(ctx context.Context) error {
	dials := l.client.wire.Dials()
	if dials == l.dials {
		return nil
	}
	layout, err := l.client.wire.LayoutAt(ctx, l.leads[0].Addr, nil)
	if err != nil {
		return err
	}
	if layout.Cluster != l.cluster {
		return errMoved
	}
	l.dials = dials
	return nil
}

// settle stores what the findings mean for a track's position.
func (l *lane) settle(ctx context.Context, t *track, found findings) error {
	state := t.state()
	old := state.position
	found.outOfRange = t.refused == old.Offset
	if found.formerUntil = -1; state.endID == old.TopicID {
		found.formerUntil = state.end
	}
	position, err := old.reconcile(found)
	if err != nil {
		return err
	}
	position.dateGaps(time.Now())
	if !bytes.Equal(position.appendTo(nil), old.appendTo(nil)) {
		if err := l.store(ctx, t.partition, position, nil); err != nil {
			return err
		}
	}
	if position.Recreated > old.Recreated {
		l.log.Warn("the topic was deleted and made again; reading the new one from its start", "partition", t.name)
	}
	if position.Lost > old.Lost {
		l.log.Error("Kafka dropped offsets before they were counted",
			"partition", t.name, "lost", position.Lost-old.Lost, "resuming", position.Offset)
	}
	t.update(func(s *partitionState) {
		s.observe(t.lead.TopicID, found.end)
		// A refusal that changed nothing stays a failure, so that its retries slow down and show.
		if position.Offset != old.Offset || position.truncated || l.stopped.Load() {
			s.recover()
		}
	})
	if position.truncated != old.truncated {
		l.review()
	}
	t.next, t.stable, t.refused = position.Offset, found.end, -1
	t.retry.Store(nil)
	return nil
}

// hasEpochFor reports whether this leader can be asked where the position's epoch ends.
func (p *Position) hasEpochFor(lead wire.Lead) bool {
	return p.Epoch >= 0 && p.Epoch <= lead.Epoch && !p.replaced(lead.TopicID)
}

// intact reports whether the log still leads up to the position, though its leader
// has refused the offset. With tiered storage one may, after the partition has moved.
// Without an epoch to prove it, the log may have been truncated and have grown again.
func (p *Position) intact(found findings) bool {
	if found.epochEnd >= p.Offset {
		return true
	}
	return p.Offset <= found.end && (p.Offset == found.start || p.followsGap())
}

// reconcile returns the position from which to read the log that was found.
func (p Position) reconcile(found findings) (Position, error) {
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
	p.Cluster, p.TopicID, p.awaited = cmp.Or(found.cluster, p.Cluster), cmp.Or(id, p.TopicID), false
	return p, nil
}
