package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"counterd/api"
	v1 "counterd/api/counterd/v1"
	"counterd/base/clock"
	"counterd/base/fault"
	"counterd/counters/event"
	"counterd/ingest"
	"counterd/ingest/kafka"
	"counterd/internal/config"
)

const (
	flushTimeout = 30 * time.Second

	noBrokers = "its topics are not read, since no brokers are given; set kafka.brokers or --brokers"
)

// sources implements api.Sources through reloads, each of which starts new readers.
type sources struct {
	log   *slog.Logger
	clock *clock.Clock
	// pause is the wait between two looks at whether a stream has caught up.
	pause time.Duration
	// stopping ends waits.
	stopping context.Context
	current  atomic.Pointer[readers]
	// moving keeps a reposition from going to a reader that is being replaced.
	moving sync.Mutex
	// streams has the stored positions, whose gaps outlast a topic's removal from the config.
	streams *ingest.Service
}

// readers are those of one config.
type readers struct {
	client   *kafka.Client
	byStream map[string]*source
	cancel   context.CancelFunc
	running  sync.WaitGroup
	// replaced is done once others have taken over.
	replaced context.Context
	replace  context.CancelFunc
}

// source is one stream's topics. Its reader is nil if it could not be made.
type source struct {
	reader  *kafka.Reader
	topics  []string
	failure atomic.Pointer[error]
}

// restart replaces the readers with those of a config that has been applied.
func (s *sources) restart(client *kafka.Client, streams map[string]config.Source, sinks *ingest.Service) {
	s.moving.Lock()
	defer s.moving.Unlock()
	previous := s.current.Load()
	previous.stop()
	ctx, cancel := context.WithCancel(context.Background())
	next := &readers{client: client, byStream: map[string]*source{}, cancel: cancel}
	next.replaced, next.replace = context.WithCancel(context.Background())
	for _, sink := range sinks.Streams() {
		if _, read := streams[sink.Name()]; read && client != nil {
			sink.CaughtUp(0)
		} else {
			sink.CaughtUp(clock.Forever)
		}
	}
	for stream, settings := range streams {
		src := &source{topics: settings.Topics}
		next.byStream[stream] = src
		if client == nil {
			s.log.Warn(noBrokers, "stream", stream)
			continue
		}
		fail := func(err error) {
			if err != nil && !errors.Is(err, ingest.ErrClosed) {
				s.log.Error("the stream has stopped", "stream", stream, "error", err)
				src.failure.Store(&err)
			}
		}
		sink, err := sinks.Stream(stream)
		if err == nil && previous != nil {
			err = flush(sink)
		}
		if err == nil {
			src.reader, err = client.NewReader(sink, kafka.ReaderOptions{Stream: stream, Topics: settings.Topics, Latest: settings.Latest, Clock: s.clock.Read})
		}
		if fail(err); err == nil {
			next.running.Go(func() { fail(src.reader.Run(ctx)) })
			next.running.Go(func() { s.reportCaughtUp(ctx, src.reader, sink) })
		}
	}
	if s.current.Store(next); previous != nil {
		previous.replace()
		previous.close()
	}
}

// reportCaughtUp keeps telling a stream up to when it has read all that Kafka held.
func (s *sources) reportCaughtUp(ctx context.Context, reader *kafka.Reader, sink *ingest.Stream) {
	for {
		if asOf := s.clock.Read().Passed; sink.NeedsHorizon() && reader.Wait(ctx) == nil {
			sink.CaughtUp(asOf)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(s.pause):
		}
	}
}

// flush commits what an earlier reader has added. A new one starts from the
// durable positions, and would otherwise count those records again.
func flush(sink ingest.Sink) error {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := sink.Flush(ctx); err != nil {
		return fmt.Errorf("what was read before the reload is not committed yet; reload again once the store takes writes: %w", err)
	}
	return nil
}

// stop returns once no reader is adding to a sink.
func (r *readers) stop() {
	if r != nil {
		r.cancel()
		r.running.Wait()
	}
}

func (r *readers) close() {
	if r.stop(); r != nil && r.client != nil {
		r.client.Close()
	}
}

func (src *source) status() (status kafka.Status) {
	if src == nil {
		return kafka.Status{LagKnown: true}
	}
	if src.reader != nil {
		status = src.reader.Status()
	}
	if err := src.failure.Load(); err != nil {
		status.Stopped, status.LagKnown, status.Error = true, false, (*err).Error()
	}
	return status
}

func (s *sources) Describe(stream *v1.StreamStatus) {
	current := s.current.Load()
	src := current.byStream[stream.Name]
	if src != nil && current.client == nil {
		stream.Warnings = append(stream.Warnings, noBrokers)
	}
	status := src.status()
	stream.Lag, stream.LagKnown, stream.LostOffsets = status.Lag, status.LagKnown, status.Lost
	stream.Stopped, stream.Error, stream.Notices = status.Stopped, status.Error, status.Notices
	stream.ThrottledSeconds = status.Throttled.Seconds()
	for _, p := range status.Partitions {
		stream.Partitions = append(stream.Partitions, &v1.PartitionStatus{
			Topic: p.Topic, Partition: p.Partition, Offset: p.Offset, End: p.End, Lag: p.Lag,
			LostOffsets: p.Lost, EventTime: api.Timestamp(p.EventTime), Error: p.Error,
		})
	}
}

func (s *sources) Progress(stream string) api.Progress {
	status := s.current.Load().byStream[stream].status()
	progress := api.Progress{Lag: status.Lag, LagKnown: status.LagKnown, Reached: api.Timestamp(min(status.EventTime, s.clock.Read().Now))}
	if sink, err := s.streams.Stream(stream); err == nil { // otherwise it has left the config, which is a gap too
		stored, _ := sink.Positions(event.SourceKafka)
		if progress.Losses, err = kafka.ReportGaps(stored); err != nil {
			progress.Losses = []kafka.GapReport{{Kind: kafka.KindLostOffsets, Message: err.Error()}}
		}
	}
	return progress
}

func (s *sources) Reposition(ctx context.Context, request *v1.RepositionRequest) (*v1.RepositionResponse, error) {
	s.moving.Lock()
	defer s.moving.Unlock()
	src := s.current.Load().byStream[request.Stream]
	if src == nil || src.reader == nil {
		return nil, fault.Precondition.Errorf("stream %s is not read from Kafka", request.Stream)
	}
	moves, err := src.reader.Reposition(ctx, kafka.Move{To: request.To, Topic: request.Topic, Partition: request.Partition})
	reply := &v1.RepositionResponse{}
	for _, m := range moves {
		reply.Moves = append(reply.Moves, &v1.Move{Topic: m.Topic, Partition: m.Partition, From: m.From, To: m.To})
	}
	return reply, classifyKafka(err)
}
