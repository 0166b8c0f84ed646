package ingest

import (
	"errors"

	"counterd/counters"
	"counterd/engine"
)

// Boundary is a stream between two commits, with nothing accepted and not yet stored.
type Boundary struct {
	// View holds the counts of exactly the records before the positions.
	View       *engine.View
	Definition *counters.Stream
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

// Mark returns a boundary, whose view the caller must close.
func (s *Stream) Mark() (b Boundary, err error) {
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

// Follow starts a rebuild at a boundary, whose view the caller must close, and
// feeds it every later record until Unfollow or Switch.
func (s *Stream) Follow(opts counters.RebuildOptions) (rebuild *counters.Rebuild, b Boundary, err error) {
	err = s.Paused(func() error {
		if b, err = s.boundary(); err != nil {
			return err
		}
		opts.Received = b.Received
		if rebuild, err = counters.NewRebuild(s.service.e, b.View, s.Definition(), opts); err != nil {
			b.View.Close()
		}
		s.follower = rebuild
		return err
	})
	return rebuild, b, err
}

// Unfollow returns once no record is being fed to a rebuild.
func (s *Stream) Unfollow() {
	s.filling.Lock()
	defer s.filling.Unlock()
	s.follower = nil
}

// Switch completes the rebuild that follows the stream, and goes on counting by its definitions.
func (s *Stream) Switch() error {
	service := s.service
	service.changing.Lock()
	defer service.changing.Unlock()
	plan := &counters.Plan{Streams: map[string]*counters.Stream{}}
	for _, stream := range service.Streams() {
		plan.Streams[stream.name] = stream.Definition()
	}
	return s.Paused(func() error {
		next, err := s.follower.Switch(s.writer)
		if err != nil {
			return err
		}
		s.follower, plan.Streams[s.name] = nil, next
		// The stream's other rollups note its new settings. Other streams' tables do not change.
		if err = counters.Apply(service.e, plan, counters.ApplyOptions{}); err != nil {
			s.fail(err)
		}
		return errors.Join(err, s.configure(next, service.share(plan, next)))
	})
}
