package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"counterd/counters/event"
	"counterd/ingest/kafka/wire"
)

// maxReplayFailures is how many failures in a row end a replay: about half a minute's worth.
const maxReplayFailures = 20

// ErrGone reports that Kafka no longer has the log that a position was reached in.
var ErrGone = errors.New("the log that was counted is gone")

// Replay hands take the records that a reader counted on its way to a position,
// decoded the same way, from an offset on (0 for all). Their memory is reused
// once take returns. Several partitions may be replayed at once.
//
// It returns the offset at which it began, which is above both from and
// until.Start if Kafka has dropped the oldest records. Compaction, too, removes
// records, and leaves no sign.
func (c *Client) Replay(ctx context.Context, until Position, from int64, take func([]event.Record) error) (int64, error) {
	r := replay{Client: c, until: until, take: take, decoder: c.wire.NewDecoder(), next: max(from, until.Start)}
	r.began = r.next
	for failures := 1; r.next < until.Offset; failures++ {
		before := r.next
		err := r.read(ctx)
		if r.next > before {
			failures = 1
		}
		_, unreadable := errors.AsType[*wire.BatchError](err)
		hopeless := unreadable || errors.Is(err, ErrGone) || errors.Is(err, wire.ErrTooLarge) || errors.Is(err, ErrLogin)
		switch {
		case r.refusal != nil:
			return r.began, r.refusal
		case err == nil:
		case hopeless || failures >= maxReplayFailures:
			return r.began, fmt.Errorf("replay %s at offset %d: %w", until.id(), r.next, err)
		case !sleep(ctx, c.backoff(failures)):
			return r.began, fmt.Errorf("replay %s at offset %d: %w (%w)", until.id(), r.next, ctx.Err(), err)
		}
	}
	return r.began, nil
}

// Oldest returns the first offset on the way to a position that Kafka still has.
func (c *Client) Oldest(ctx context.Context, until Position) (int64, error) {
	r := replay{Client: c, until: until}
	_, err := r.locate(ctx)
	return r.began, err
}

type replay struct {
	*Client
	until   Position
	take    func([]event.Record) error
	decoder *wire.Decoder

	began, next int64
	refusal     error // the error that take returned
}

// read goes on from the partition's present leader, until the end or a failure.
func (r *replay) read(ctx context.Context) error {
	lead, err := r.locate(ctx)
	if err != nil {
		return err
	}
	for r.next < r.until.Offset {
		if i := slices.IndexFunc(r.until.Gaps, func(g Gap) bool { return g.covers(r.next) }); i >= 0 {
			r.next = r.until.Gaps[i].To
			continue
		}
		fetched, err := r.wire.Fetch(ctx, lead.Addr, []wire.Want{{Lead: lead, Offset: r.next}}, backlogPoll)
		if err != nil {
			return err
		}
		part := &fetched.Parts[0]
		switch err = part.Err; {
		case err != nil:
		case part.Next == part.From && fetched.Throttle > 0: // the next fetch waits its turn
		case part.Next == part.From:
			err = fmt.Errorf("the broker has no record there, and its log ends at %d", part.Stable)
		default:
			err = r.decoder.Decode(ctx, part, r.deliver)
		}
		fetched.Release()
		if err != nil && !errors.Is(err, errSkipRest) {
			return err
		}
	}
	return nil
}

// locate finds the leader, and checks that its log is still the one that was counted.
func (r *replay) locate(ctx context.Context) (wire.Lead, error) {
	id := r.until.id()
	layout, err := r.wire.Layout(ctx, []string{id.Topic})
	if err == nil {
		err = layout.Topics[id.Topic].Err
	}
	lead, exists := layout.Lead(id)
	switch {
	case err != nil:
		return lead, err
	case r.until.inOtherCluster(layout.Cluster):
		return lead, fmt.Errorf("%w: the brokers are another cluster", ErrGone)
	case !exists || r.until.replaced(lead.TopicID):
		return lead, fmt.Errorf("%w: the topic was deleted", ErrGone)
	case r.until.truncated:
		return lead, fmt.Errorf("%w: %s", ErrGone, r.until.truncation())
	}
	start := r.wire.Offsets(ctx, []wire.Lead{lead}, wire.Start)[id]
	switch {
	case start.Err != nil:
		return lead, start.Err
	case r.next == r.began:
		r.began = min(max(r.began, start.At), r.until.Offset)
		r.next = r.began
	case r.next < start.At:
		return lead, fmt.Errorf("%w: Kafka dropped that offset during the replay", ErrGone)
	}
	if !r.until.hasEpochFor(lead) {
		return lead, nil
	}
	end := r.wire.EpochEnds(ctx, []wire.Lead{lead}, map[wire.Partition]int32{id: r.until.Epoch})[id]
	if end.Err == nil && end.At >= 0 && max(end.At, start.At) < r.until.Offset {
		return lead, fmt.Errorf("%w: Kafka has truncated it to %d", ErrGone, max(end.At, start.At))
	}
	return lead, end.Err
}

// errSkipRest ends the decoding of a response at a gap, or at the end of the replay.
var errSkipRest = errors.New("the rest of the response was not counted")

func (r *replay) deliver(chunk wire.Chunk) error {
	limit := r.until.Offset
	for _, g := range r.until.Gaps {
		if g.covers(g.From) && g.From >= r.next {
			limit = min(limit, g.From)
		}
	}
	records := chunk.Records
	for len(records) > 0 && records[len(records)-1].Offset >= limit {
		records = records[:len(records)-1]
	}
	if len(records) > 0 {
		if r.refusal = r.take(records); r.refusal != nil {
			return r.refusal
		}
	}
	if r.next = min(chunk.Next, limit); r.next == limit {
		return errSkipRest
	}
	return nil
}

// covers reports whether the gap holds an offset of the present log.
func (g Gap) covers(offset int64) bool { return !g.Former && g.From <= offset && offset < g.To }
