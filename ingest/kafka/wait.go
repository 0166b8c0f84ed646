package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"counterd/counters/event"
	"counterd/ingest"
	"counterd/ingest/kafka/wire"
)

// ErrInvalid reports an argument that names what the stream or its logs do not have.
var ErrInvalid = errors.New("invalid argument")

// invalid is an error that matches [ErrInvalid] but keeps its own message.
type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }

func invalidf(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }

// Offset is the place of a record, as its producer was told.
type Offset struct {
	Topic     string
	Partition int32
	Offset    int64
}

// goal is an offset that a partition's durable position must reach.
type goal struct {
	wire.Lead
	next int64
}

// Wait returns once the given records, and those before them, are durably counted.
// With none given, it waits for all that Kafka held when it was called; a
// transaction that is still open after a second is left out, with what lies behind it.
//
// It fails with [ErrStopped] rather than wait for a stopped stream. If ctx
// ends, the error wraps ctx's and says what was still missing.
func (r *Reader) Wait(ctx context.Context, offsets ...Offset) error {
	goals := make([]goal, len(offsets))
	for i, o := range offsets {
		id := wire.Partition{Topic: o.Topic, Index: o.Partition}
		if !slices.Contains(r.options.Topics, o.Topic) {
			return invalidf("stream %s does not read topic %q", r.options.Stream, o.Topic)
		}
		if o.Partition < 0 || o.Offset < 0 || o.Offset+1 < 0 {
			return invalidf("%s cannot have an offset %d", id, o.Offset)
		}
		goals[i] = goal{wire.Lead{Partition: id}, o.Offset + 1}
	}
	if len(offsets) == 0 {
		var err error
		if goals, err = r.awaitEnds(ctx); err != nil {
			return err
		}
	}
	for {
		stored, committed := r.sink.Positions(event.SourceKafka)
		r.mu.Lock()
		layout := r.layout
		r.mu.Unlock()
		goals = slices.DeleteFunc(goals, func(g goal) bool { return g.reached(stored, layout) })
		if err := r.stopReason(); err != nil || len(goals) == 0 {
			return err
		}
		if _, known := layout.Lead(goals[0].Partition); !known {
			r.askRefresh()
		}
		select {
		case <-committed:
		case <-time.After(r.client.tick): // a stream can stop without a commit
		case <-ctx.Done():
			return fmt.Errorf("%s%s has not reached offset %d: %w",
				goals[0].Partition, andMore(len(goals)-1), goals[0].next, ctx.Err())
		}
	}
}

func (g goal) reached(stored map[string]ingest.Position, layout wire.Layout) bool {
	name := g.String()
	position, err := ParsePosition(name, stored[name].Data)
	id := g.TopicID
	if lead, _ := layout.Lead(g.Partition); id == (wire.TopicID{}) {
		id = lead.TopicID
	}
	if position.replaced(id) {
		return id == position.formerID // the log is gone, so there is nothing left to wait for
	}
	return err == nil && position.Offset >= g.next
}

// awaitEnds asks until the cluster answers.
func (r *Reader) awaitEnds(ctx context.Context) ([]goal, error) {
	obstacle := errors.New("it has not answered")
	for failures := 1; ; failures++ {
		goals, err := r.ends(ctx)
		if err == nil || errors.Is(err, ErrStopped) {
			return goals, err
		}
		if !errors.Is(err, context.Cause(ctx)) {
			obstacle = err
		}
		if !sleep(ctx, r.client.backoff(failures)) {
			return nil, fmt.Errorf("ask Kafka how far stream %s goes: %w: %w", r.options.Stream, ctx.Err(), obstacle)
		}
	}
}

// ends asks the cluster for the end of each partition. Even an empty one, or a
// missing topic, has a goal: until its position is stored, a stream that starts
// at the latest offset could skip what is sent after the wait.
func (r *Reader) ends(ctx context.Context) ([]goal, error) {
	if err := r.stopReason(); err != nil {
		return nil, err
	}
	layout, err := r.client.wire.Layout(ctx, r.options.Topics)
	if err != nil {
		return nil, err
	}
	if r.blockedIn(layout.Cluster) {
		r.askRefresh()
		return nil, errMoved
	}
	var (
		open  []wire.Lead
		goals []goal
	)
	for name, topic := range layout.Topics {
		if topic.Err != nil {
			return nil, topic.Err
		}
		if open = append(open, topic.Leads...); len(topic.Leads) == 0 {
			goals = append(goals, goal{Lead: wire.Lead{Partition: wire.Partition{Topic: name}}})
		}
	}
	// A producer learns that its transaction has committed a moment before the
	// partitions do. So aim for the true end, and give the stable one time to get there.
	ends := r.client.wire.Offsets(ctx, open, wire.End)
	for deadline := time.Now().Add(r.client.tick); len(open) > 0; {
		stable, late := r.client.wire.Offsets(ctx, open, wire.Stable), time.Now().After(deadline)
		var still []wire.Lead
		for _, lead := range open {
			end, at := ends[lead.Partition], stable[lead.Partition]
			switch next := min(end.At, at.At); {
			case end.Err != nil || at.Err != nil:
				return nil, fmt.Errorf("%s: %w", lead.Partition, cmp.Or(end.Err, at.Err))
			case next < end.At && !late:
				still = append(still, lead)
			default:
				goals = append(goals, goal{lead, next})
			}
		}
		if open = still; len(open) > 0 && !sleep(ctx, r.client.tick/100) {
			return nil, fmt.Errorf("a transaction is open in %s", open[0].Partition)
		}
	}
	return goals, nil
}
