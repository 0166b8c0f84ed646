package engine

import (
	"slices"
	"sync"

	"counterd/engine/runs"
)

// Spill holds runs of one batch on disk, so that the batch can be larger
// than memory. Nobody sees them until it is committed as [Batch.Spill].
type Spill struct {
	e *Engine

	mu     sync.Mutex
	tables []*spilledRuns
}

type spilledRuns struct {
	table string
	runs  runs.List
}

// NewSpill returns an empty spill. Unless it is committed, the caller must Discard it.
func (e *Engine) NewSpill() *Spill { return &Spill{e: e} }

// Add writes some runs to disk. After an error the spill must not be committed.
// It may be called from several goroutines, but not during the commit.
func (s *Spill) Add(added []Run) error {
	e := s.e
	if err := e.enter(); err != nil {
		return err
	}
	defer e.users.Done()
	// A batch that began before the disk ran low may finish spilling.
	if e.health.freeDisk.Load() < e.opts.MinFreeDisk/2 {
		if err := e.Writable(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, run := range added {
		at := slices.IndexFunc(s.tables, func(t *spilledRuns) bool { return t.table == run.Table })
		if at < 0 {
			at, s.tables = len(s.tables), append(s.tables, &spilledRuns{table: run.Table})
		}
		t := s.tables[at]
		staged, err := e.runs.Stage(run.Blocks, 0, e.admit)
		if t.runs = append(t.runs, staged); err == nil {
			t.runs, err = e.runs.Shorten(t.runs, e.admit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// all accepts nil.
func (s *Spill) all() []*spilledRuns {
	if s == nil {
		return nil
	}
	return s.tables
}

// Discard deletes the runs that have not been committed, and leaves the spill empty. It accepts nil.
func (s *Spill) Discard() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		s.e.runs.Discard(t.runs)
	}
	s.tables = nil
}
