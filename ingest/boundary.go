package ingest

import (
	"errors"

	"counterd/counters"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// Boundary is a stream between two commits, with nothing accepted and not yet stored.
type Boundary struct {
	// View holds the counts of exactly the records before the positions.
	View       *engine.View
	Definition *rules.Stream
	Received   int64
}

// Positions returns those of a source's readers.
func (b Boundary) Positions(source string) (map[string]Position, error) {
	positions := map[string]Position{}
	return positions, b.View.EachState(statePrefix(b.Definition.Name)+"position/"+source+"/", func(reader string, value []byte) error {
		positions[reader] = decodePosition(value)
		return nil
	})
}

// Paused calls act at a boundary. The stream accepts nothing meanwhile, so act must be quick.
func (s *Stream) Paused(act func() error) error {
	resume, err := s.pause()
	if err != nil {
		return err
	}
	defer resume()
	return act()
}

// Boundary returns the present one, whose view the caller must close.
func (s *Stream) Boundary() (b Boundary, err error) {
	err = s.Paused(func() error {
		b, err = s.boundary()
		return err
	})
	return b, err
}

func (s *Stream) boundary() (b Boundary, err error) {
	b = Boundary{Definition: s.Definition(), Received: s.stored.Load().Received}
	b.View, err = s.service.e.View()
	return b, err
}

// Follow calls start at a boundary, whose view start must close. The follower
// that it returns is shown every later record, until Unfollow or Redefine.
func (s *Stream) Follow(start func(Boundary) (counters.Follower, error)) error {
	return s.Paused(func() error {
		b, err := s.boundary()
		if err == nil {
			s.follower, err = start(b)
		}
		return err
	})
}

// Unfollow returns once no follower is being shown a record.
func (s *Stream) Unfollow() {
	s.filling.Lock()
	defer s.filling.Unlock()
	s.follower = nil
}

// Redefine calls change at a boundary, with the stream's writer or nil, and goes on counting by the rules that it returns.
func (s *Stream) Redefine(change func(*counters.Writer) (*rules.Stream, error)) error {
	service := s.service
	service.changing.Lock()
	defer service.changing.Unlock()
	plan := &rules.Plan{Streams: map[string]*rules.Stream{}}
	for _, stream := range service.Streams() {
		plan.Streams[stream.name] = stream.Definition()
	}
	return s.Paused(func() error {
		next, err := change(s.writer)
		if err != nil {
			return err
		}
		s.follower, plan.Streams[s.name] = nil, next
		// The stream's other rollups note its new settings. Other streams' tables do not change.
		if err = rollup.Apply(service.e, plan, rollup.ApplyOptions{}); err != nil {
			s.fail(err)
		}
		return errors.Join(err, s.configure(next))
	})
}
