package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"counterd/ingest/kafka/wire"
)

// ErrNotStopped reports a [Move] that names no partition while none needs moving.
var ErrNotStopped = errors.New("has not stopped")

// Move says where a stream should go on.
type Move struct {
	// To is "start", "end" or an offset.
	To string
	// Topic and Partition narrow the move. Without a Partition, only those that
	// stopped the stream or cannot be read are moved; a named one is moved regardless.
	Topic     string
	Partition *int32
}

// Moved is what became of one partition.
type Moved struct {
	Topic     string
	Partition int32
	From, To  int64
}

// Reposition moves partitions, durably, and lets the stream go on. Offsets
// passed over are recorded as gaps, and those gone back over are counted again.
// If any partition cannot be moved as asked, none is.
func (r *Reader) Reposition(ctx context.Context, move Move) ([]Moved, error) {
	offset, err := strconv.ParseInt(move.To, 10, 64)
	if move.To != "start" && move.To != "end" && (err != nil || offset < 0) {
		return nil, invalidf("cannot reposition to %q: give start, end or an offset", move.To)
	}
	switch {
	case move.Topic != "" && !slices.Contains(r.options.Topics, move.Topic):
		return nil, invalidf("stream %s does not read topic %q", r.options.Stream, move.Topic)
	case move.Topic == "" && move.Partition != nil && len(r.options.Topics) > 1:
		return nil, invalidf("stream %s reads several topics: name the one that has the partition", r.options.Stream)
	}
	if err := r.control.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.control.Release(1)
	if err := r.seedConflict(); err != nil {
		return nil, err
	}
	layout, err := r.client.wire.Layout(ctx, r.options.Topics)
	if err != nil {
		return nil, fmt.Errorf("reposition stream %s: %w", r.options.Stream, err)
	}
	r.stopFetchers(nil)
	defer r.askRefresh() // starts them again
	defer r.setLayout(layout)

	chosen, err := r.choose(move, layout)
	if err != nil {
		return nil, err
	}
	var leads []wire.Lead
	for _, p := range chosen {
		if lead, exists := layout.Lead(p.id); exists {
			leads = append(leads, lead)
		}
	}
	starts, ends := r.client.wire.Offsets(ctx, leads, wire.Start), r.client.wire.Offsets(ctx, leads, wire.Stable)
	moved := make([]Moved, len(chosen))
	for i, p := range chosen {
		start, end := starts[p.id], ends[p.id] // zero for a partition that the cluster lacks
		if err := cmp.Or(layout.Topics[p.id.Topic].Err, start.Err, end.Err); err != nil {
			return nil, fmt.Errorf("reposition %s: %w", p.id, err)
		}
		moved[i] = Moved{p.id.Topic, p.id.Index, p.state().position.Offset, offset}
		switch _, exists := layout.Lead(p.id); {
		case move.To == "start" || !exists:
			moved[i].To = start.At
		case move.To == "end":
			moved[i].To = end.At
		case offset < start.At || offset > end.At:
			return nil, invalidf("cannot move %s to offset %d: its log runs from %d to %d", p.id, offset, start.At, end.At)
		}
	}
	for i, p := range chosen {
		lead, _ := layout.Lead(p.id)
		position := p.state().position.moveTo(moved[i].To, starts[p.id].At, ends[p.id].At, layout.Cluster, lead.TopicID, r.gapTime())
		if err := r.store(ctx, p, position, nil); err != nil {
			return nil, err
		}
		p.update(func(s *partitionState) {
			s.observe(lead.TopicID, ends[p.id].At)
			s.recover()
		})
		r.log.Warn("repositioned", "partition", p.name, "from", moved[i].From, "to", moved[i].To)
	}
	return moved, r.flush(ctx)
}

// choose returns the partitions that a move applies to.
func (r *Reader) choose(move Move, layout wire.Layout) ([]*partition, error) {
	known, _ := r.known()
	if i := slices.IndexFunc(known, func(p *partition) bool {
		position := p.state().position
		return position.blockedIn(layout.Cluster)
	}); i >= 0 {
		// The partitions that only this cluster has await the same choice.
		former := known[i].state().position.Cluster
		for _, topic := range layout.Topics {
			for _, lead := range topic.Leads {
				r.partition(lead.Partition).update(func(s *partitionState) {
					if s.position.Cluster == "" {
						s.position.Cluster = former
					}
				})
			}
		}
		known, _ = r.known()
	}
	var chosen []*partition
	for _, p := range known {
		state := p.state()
		wanted := state.position.truncated || state.position.inOtherCluster(layout.Cluster) || state.stuck()
		if move.Partition != nil {
			wanted = p.id.Index == *move.Partition
		}
		if wanted && (move.Topic == "" || move.Topic == p.id.Topic) {
			chosen = append(chosen, p)
		}
	}
	switch {
	case len(chosen) > 0:
		return chosen, nil
	case move.Partition != nil:
		return nil, invalidf("stream %s has no partition %d of %s", r.options.Stream, *move.Partition, cmp.Or(move.Topic, "its topic"))
	case move.Topic != "":
		return nil, fmt.Errorf("topic %s %w; to move a partition anyway, name it", move.Topic, ErrNotStopped)
	}
	return nil, fmt.Errorf("stream %s %w; to move a partition anyway, name it", r.options.Stream, ErrNotStopped)
}

// moveTo returns the position at an offset of the given log, which runs from start to end.
func (p Position) moveTo(offset, start, end int64, cluster string, id wire.TopicID, now time.Time) Position {
	switch {
	case p.inOtherCluster(cluster) || p.replaced(id):
		p.switchLog(cluster, id)
		p.formerID = wire.TopicID{}
		p.begin(offset, end, Unread, now)
		p.Rewound++
	case p.truncated && min(offset, p.agreed) < p.Offset:
		p.rewind(min(offset, p.agreed))
	case offset < p.Offset:
		p.rewind(offset)
	}
	if p.Offset < start {
		p.jump(start, Lost)
	}
	if p.Offset < offset {
		p.jump(offset, Repositioned)
	}
	p.Cluster, p.Epoch, p.truncated, p.agreed, p.placeholder = cluster, -1, false, 0, false
	return p
}
