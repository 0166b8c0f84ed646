package recount

import (
	"context"
	"errors"
	"slices"

	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/ingest"
	"counterd/ingest/kafka"
)

// Tidy deletes what no later job can need: the verdicts on records that Kafka has
// dropped, and what streams have stored for ids that they no longer check.
// Whatever it leaves, as it does beside a job, is there for the next call.
func (s *Service) Tidy(ctx context.Context) error {
	err := s.unlessBusy(s.config.Ingest.DropIdleIDs)
	for _, stream := range s.config.Ingest.Streams() {
		if def := stream.Definition().Def; def.ID != nil {
			err = errors.Join(err, s.forgetDropped(ctx, stream))
		}
	}
	return err
}

func (s *Service) unlessBusy(act func() error) error {
	if !s.busy.TryAcquire(1) {
		return nil
	}
	defer s.busy.Release(1)
	return act()
}

func kafkaOrigin(reader string) event.Origin {
	return event.Origin{Source: event.SourceKafka, Reader: reader}
}

func (s *Service) forgetDropped(ctx context.Context, stream *ingest.Stream) error {
	horizons, err := s.findHorizons(ctx, stream)
	if len(horizons) == 0 {
		return err
	}
	// While the stream is paused, no partition can move to another log, whose verdicts would go too.
	forget := func() error {
		stored, _ := stream.Positions(event.SourceKafka)
		for reader, horizon := range horizons {
			position, err := kafka.ParsePosition(reader, stored[reader].Data)
			if err == nil && position.Log() == horizon.Log {
				err = dedupe.ForgetVerdicts(s.config.Engine, stream.Name(), kafkaOrigin(reader), horizon)
			}
			if err != nil {
				return err
			}
		}
		s.config.Log.Info("forgot the duplicates among records that Kafka has dropped", "stream", stream.Name(), "partitions", len(horizons))
		return nil
	}
	return errors.Join(err, s.unlessBusy(func() error { return stream.Paused(forget) }))
}

// findHorizons returns, by reader, the starts of the logs that have dropped a record with a verdict.
func (s *Service) findHorizons(ctx context.Context, stream *ingest.Stream) (map[string]dedupe.Horizon, error) {
	var failure error
	holdsAny := func(p kafka.Position, before int64) bool {
		found, err := dedupe.HasVerdicts(s.config.Engine, stream.Name(), kafkaOrigin(p.Reader()), before)
		failure = errors.Join(failure, err)
		return found
	}
	stored, _ := stream.Positions(event.SourceKafka)
	positions, err := kafka.Positions(stored)
	if positions = slices.DeleteFunc(positions, func(p kafka.Position) bool { return !holdsAny(p, p.Offset) }); len(positions) == 0 {
		return nil, errors.Join(err, failure)
	}
	client, err := s.config.Kafka()
	if client == nil {
		return nil, err
	}
	defer client.Close()
	horizons := map[string]dedupe.Horizon{}
	for _, p := range positions {
		switch oldest, err := client.Oldest(ctx, p); {
		case errors.Is(err, kafka.ErrGone): // the topic may be back, or the brokers may be the wrong ones
		case err != nil:
			return horizons, errors.Join(err, failure)
		case holdsAny(p, oldest):
			horizons[p.Reader()] = dedupe.Horizon{Log: p.Log(), Offset: oldest}
		}
	}
	return horizons, failure
}
