package ingest

import (
	"counterd/counters/dedupe"
	"counterd/counters/rules"
)

// DropIdleIDs is [dedupe.DropIdleIDs] for the current plan.
func (s *Service) DropIdleIDs() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	var running []*rules.Stream
	for _, stream := range s.Streams() {
		running = append(running, stream.Definition())
	}
	return dedupe.DropIdleIDs(s.e, running)
}
