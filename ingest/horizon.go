package ingest

import (
	"slices"

	"counterd/base/clock"
	"counterd/counters/rules"
)

// CaughtUp says that the stream has committed all that Kafka held at a time, in
// Unix milliseconds; [clock.Forever] says that it reads no topic. Until then it
// keeps every id and cell that a record which it has yet to read could depend on.
func (s *Stream) CaughtUp(asOf int64) { s.caughtUp.Store(asOf) }

// witnessTimes shows the clock the times of some Kafka records.
func (s *Stream) witnessTimes(chunk Chunk) {
	c, newest := s.service.e.Clock(), chunk.Records[len(chunk.Records)-1].Time
	if !chunk.Behind {
		c.Witness(newest)
	}
	if now := c.Read(); newest > now.Latest {
		for i := range chunk.Records {
			c.Follow(chunk.Records[i].Time, &now)
		}
	}
}

// horizon returns the time before which no record of the stream is still to come.
func (s *Stream) horizon() int64 {
	if asOf := s.caughtUp.Load(); asOf < clock.Forever {
		return asOf - clock.Grace
	}
	return clock.Forever
}

// NeedsHorizon reports whether anything waits for [Stream.CaughtUp].
func (s *Stream) NeedsHorizon() bool {
	def := s.Definition().Def
	return def.ID != nil || def.Format == rules.FormatIncrements
}

// Horizon suits engine.Options.Horizon, once a plan is being applied.
func (s *Service) Horizon(table string) int64 {
	if !s.changing.TryLock() {
		return 0 // a new stream may be about to write to the table
	}
	defer s.changing.Unlock()
	horizon := int64(clock.Forever)
	for _, stream := range s.Streams() {
		if tables := stream.Definition().Def.Tables; table == "" && len(tables) > 0 || slices.Contains(tables, table) {
			horizon = min(horizon, stream.horizon())
		}
	}
	return horizon
}
