// Package ingest commits streams of records exactly once.
//
// Sources hand chunks to a [Stream] from many goroutines. It sums them into one
// batch, and commits the counts, tallies, rejects, ids and positions together
// while the next batch fills. So the stored counts always include every record
// before the stored positions, and none after.
package ingest

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"counterd/base/cores"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/base/suggest"
	"counterd/counters"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
)

// Options configure a [Service]. Memory and ParseIncrement are required.
type Options struct {
	// Memory is the budget that batches and id filters draw on. Nothing may be using it yet.
	Memory *memory.Budget
	// Workers is how many chunks of one stream may be summed at once.
	Workers int
	Logger  *slog.Logger
	// ParseIncrement reads a record of a stream of increments, which may write to the given tables.
	ParseIncrement func(text []byte, tables []string) (engine.Write, error)
	// OnBatch is told of each commit: how many events it held and how long it took.
	OnBatch func(stream string, events int64, took time.Duration)
}

// ErrClosed is returned by a stream that has been closed or has left the config.
var ErrClosed = fault.Unavailable.Errorf("the stream is no longer being counted")

// Service counts the streams of a plan.
type Service struct {
	e      *engine.Engine
	opts   Options
	memory *counters.Memory

	// changing is held by Apply and Close.
	changing sync.Mutex
	mu       sync.RWMutex
	streams  map[string]*Stream

	requests requestLocks
}

// NewService returns a service with no streams yet.
func NewService(e *engine.Engine, opts Options) *Service {
	opts.Workers = cmp.Or(opts.Workers, cores.Count)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	return &Service{e: e, opts: opts, memory: counters.NewMemory(opts.Memory), streams: map[string]*Stream{}}
}

// Apply starts counting by a plan, at start-up or on a reload. A stream that
// stays keeps its [Stream], and its sources go on; one that has left is closed,
// so stop its sources first. If the plan is refused, the old one goes on.
//
// The streams are paused while opts.Commit runs. Once that has succeeded the plan
// is in effect, and an error is that of a stream which has stopped.
func (s *Service) Apply(plan *rules.Plan, opts rollup.ApplyOptions) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	old := s.Streams()
	var resumes []func()
	resumeAll := func() {
		for _, resume := range resumes {
			resume()
		}
		resumes = nil
	}
	defer resumeAll()
	for _, stream := range old {
		resume, err := stream.pause()
		if err != nil {
			return err
		}
		resumes = append(resumes, resume)
	}
	streams := map[string]*Stream{}
	var err error
	for name, def := range plan.Streams {
		if err := checkTables(s.e, def); err != nil {
			return &rules.DefinitionError{Path: []string{"streams", name, "tables"}, Message: err.Error()}
		}
		if streams[name] = s.streams[name]; streams[name] == nil {
			if streams[name], err = openStream(s, name); err != nil {
				return err
			}
		}
	}
	if err := rollup.Apply(s.e, plan, opts); err != nil {
		return err
	}

	for name, def := range plan.Streams {
		if s.streams[name] == nil {
			defer streams[name].start()
		}
		err = errors.Join(err, streams[name].configure(def))
	}
	s.mu.Lock()
	s.streams = streams
	s.mu.Unlock()
	for _, stream := range old {
		if streams[stream.name] == nil {
			stream.fail(ErrClosed) // before it resumes, since its rollups have been retired
			defer stream.close()
		}
	}
	resumeAll()
	return err
}

// hurry has every stream look whether memory is short.
func (s *Service) hurry() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, stream := range s.streams {
		stream.nudge()
	}
}

// Stream returns a stream of the current plan.
func (s *Service) Stream(name string) (*Stream, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if stream := s.streams[name]; stream != nil {
		return stream, nil
	}
	if len(s.streams) == 0 {
		return nil, fault.NotFound.Errorf("no stream %.100q; the config has none", name)
	}
	return nil, fault.NotFound.Errorf("no stream %.100q; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(s.streams))))
}

// Streams returns the streams of the current plan, in order of name.
func (s *Service) Streams() []*Stream {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.streams), func(a, b *Stream) int { return cmp.Compare(a.name, b.name) })
}

// Close commits what has been accepted, if the store takes it, and stops.
// Stop the sources first.
func (s *Service) Close() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	var err error
	for _, stream := range s.Streams() {
		err = errors.Join(err, stream.close())
	}
	return err
}
