package ingest

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/zeebo/xxh3"

	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/counters/rules"
	"counterd/engine"
)

// Limits on a Track call.
const (
	MaxTrackEvents = 100_000
	// maxTrackRows bounds the bytes that its events expand to, before like rows are summed.
	maxTrackRows = 4 << 30
	// trackRejects is how many rejects its answer shows.
	trackRejects = 100
)

// trackRequest is a Track call whose answer is kept for a retry.
type trackRequest struct {
	write   engine.Write
	outcome *event.Outcome
}

// Track counts events, all in one commit, and returns what became of them once
// that is durable. A retry with the same request id gets the same answer. If ctx
// ends first, the events may yet be counted.
func (s *Stream) Track(ctx context.Context, events []string, requestID string) (*event.Outcome, error) {
	if len(events) > MaxTrackEvents {
		return nil, fault.Limit.Errorf("%d events in one call are over the limit of %d", len(events), MaxTrackEvents)
	}
	request := trackRequest{engine.Write{RequestID: requestID}, new(event.Outcome)}
	unlock := func() {}
	if requestID != "" {
		var err error
		if unlock, err = s.service.requests.lock(ctx, requestID); err != nil {
			return nil, err
		}
		request.write.Body = s.digest(events)
		if found, err := s.recall(request); found || err != nil {
			unlock()
			return request.outcome, err
		}
	}
	chunk := Chunk{Source: event.SourceTrack, texts: events, arrived: s.service.e.Now()}
	if err := cmp.Or(s.service.e.Writable(), s.checkExpansion(ctx, chunk)); err != nil {
		unlock()
		return nil, err
	}
	b, err := s.add(ctx, chunk, request.outcome, func(b *batch) {
		request.outcome.Rejects = slices.Clone(answerOf(request.outcome).Rejects) // so that a call that waits holds few
		b.awaited = true
		if requestID != "" {
			b.requests, b.finish = append(b.requests, request), append(b.finish, unlock)
		}
	})
	if err != nil {
		unlock()
		return nil, err
	}
	if err := b.wait(ctx); err != nil {
		return nil, err
	}
	return answerOf(request.outcome), nil
}

// checkExpansion refuses a call whose rows would be too many to spill, and reserves the memory
// of its ids, which cannot be spilled. Once some of a call has been added, it is too late to refuse.
func (s *Stream) checkExpansion(ctx context.Context, chunk Chunk) error {
	def, size := s.Definition(), chunk.size()
	if def.Def.Format != rules.FormatEvents {
		return nil
	}
	// Most calls are too small to need measuring. An event or an item takes a few bytes at least.
	const harmless = 256 << 20
	events, rows := int64(len(chunk.texts)), 32*size*int64(len(def.Rules))
	if slices.ContainsFunc(def.Rules, func(r *rules.Rule) bool { return r.Def.Each != "" }) {
		rows = max(rows, size*size/8*int64(len(def.Rules)))
	}
	if rows > harmless {
		evaluator := rules.NewEvaluator(def)
		evaluator.Begin(event.Origin{Source: event.SourceTrack}, s.service.e.Clock().Read(), func(int) int64 { return 0 })
		events, rows = 0, 0
		for records := range chunk.pieces() {
			n, bytes := evaluator.Measure(records, maxTrackRows-rows)
			if events, rows = events+n, rows+bytes; rows > maxTrackRows {
				return fault.Limit.Errorf("the events would add over the limit of %d GiB of increments for one call; send fewer at a time", maxTrackRows>>30)
			}
		}
	}
	if def.Def.ID == nil {
		return nil
	}
	return memory.From(ctx).Grow(ctx, events*dedupe.ClaimSize/2)
}

func (s *Stream) digest(events []string) []byte {
	hasher := xxh3.New()
	var size [8]byte
	for _, text := range events {
		binary.BigEndian.PutUint64(size[:], uint64(len(text)))
		_, _ = hasher.Write(size[:])
		_, _ = hasher.WriteString(text)
	}
	sum := hasher.Sum128().Bytes()
	return append(sum[:], s.name...)
}

func (s *Stream) recall(request trackRequest) (found bool, err error) {
	v, err := s.service.e.View()
	if err != nil {
		return false, err
	}
	defer v.Close()
	answer, found, err := v.Recall(&request.write)
	if found {
		err = json.Unmarshal(answer, request.outcome)
	}
	return found, err
}

// answerOf returns the sum of some outcomes, as a Track call reports it.
func answerOf(parts ...*event.Outcome) *event.Outcome {
	var sum event.Outcome
	for _, part := range parts {
		if part != nil {
			sum.Add(part)
		}
	}
	return &event.Outcome{Tally: sum.Tally, Rejects: sum.Rejects[:min(len(sum.Rejects), trackRejects)]}
}
