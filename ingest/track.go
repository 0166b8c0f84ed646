package ingest

import (
	"context"
	"encoding/binary"
	"encoding/json"

	"github.com/zeebo/xxh3"

	"counterd/base/fault"
	"counterd/counters/event"
	"counterd/engine"
)

// Limits on a Track call.
const (
	MaxTrackEvents = 100_000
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
	if err := s.service.e.Writable(); err != nil {
		unlock()
		return nil, err
	}
	b, err := s.add(ctx, Chunk{Source: event.SourceTrack, Records: s.records(events)}, request.outcome, func(b *batch) {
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

func (s *Stream) records(events []string) []event.Record {
	size := 0
	for _, text := range events {
		size += len(text)
	}
	now, all, records := s.service.e.Now(), make([]byte, 0, size), make([]event.Record, len(events))
	for i, text := range events {
		all = append(all, text...)
		records[i] = event.Record{Value: all[len(all)-len(text):], Time: now, Offset: int64(i)}
	}
	return records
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
