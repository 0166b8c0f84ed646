// Package search keeps one document for each row of a table in Elasticsearch or OpenSearch.
//
// An index is a reader of the change feed, so no write waits for it. Whatever
// fails on either side, it catches up or is rebuilt until it equals its table.
// Only an empty index, or one that this store has filled, is ever written to.
package search

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/base/memory"
	"counterd/engine"
	"counterd/internal/config"
)

// Setup is a config's feeds and indexes, with their secrets read.
type Setup struct {
	feed    config.Feed
	targets []*cluster
}

// Load reads the secrets and certificates of a config's indexes. It calls no cluster.
func Load(c *config.Config) (*Setup, error) {
	setup := &Setup{feed: c.Feed}
	for _, index := range c.Indexes {
		target, err := newCluster(index)
		if err != nil {
			return nil, c.Errorf([]string{"indexes"}, "index %q: %v", index.Name, err)
		}
		setup.targets = append(setup.targets, target)
	}
	return setup, nil
}

// Service runs a store's indexes. Apply and Close may not overlap.
type Service struct {
	Engine *engine.Engine
	Log    *slog.Logger
	// Budget is charged for the rows and documents on their way to a cluster.
	Budget *memory.Budget
	// Pace is the pause that lets changes gather, of which every other wait is a multiple; 100 ms if zero.
	Pace time.Duration

	stop    context.CancelFunc
	running sync.WaitGroup
	// switching is held to switch a feed on or off.
	switching sync.Mutex

	mu      sync.Mutex
	mirrors []*mirror
}

// Apply commits a draft together with a setup's feeds, and runs its indexes instead
// of the ones before. An index that has left is forgotten, and stays as it is.
// If Apply fails, nothing has changed.
func (s *Service) Apply(setup *Setup, draft *engine.Draft) error {
	if err := s.commit(setup, draft); err != nil {
		return err
	}
	s.Close()
	s.Engine.SetFeedSize(setup.feed.Size)
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	var mirrors []*mirror
	quota := newQuota(s.Budget, len(setup.targets))
	for _, target := range setup.targets {
		m := &mirror{
			engine: s.Engine, cluster: target, pace: cmp.Or(s.Pace, 100*time.Millisecond), switching: &s.switching,
			log: s.Log.With("index", target.Name, "table", target.Table), quota: quota,
		}
		mirrors = append(mirrors, m)
		if err := m.load(); err != nil {
			m.snapshot.err = fmt.Sprintf("cannot read the index's stored position; to start it afresh, reload without it and then with it: %v", err)
			m.log.Error(m.snapshot.err)
			continue
		}
		s.running.Go(func() { m.run(ctx) })
	}
	if err := s.forgetOthers(mirrors); err != nil {
		s.Log.Warn("the positions of removed indexes are kept until the next reload", "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mirrors = mirrors
	return nil
}

// commit also cancels the running indexes, before one can switch its feed on again.
func (s *Service) commit(setup *Setup, draft *engine.Draft) error {
	s.switching.Lock()
	defer s.switching.Unlock()
	if err := draftFeeds(s.Engine, draft, setup.feed.Tables); err != nil {
		return err
	}
	if err := draft.Commit(); err != nil {
		return err
	}
	if s.stop != nil {
		s.stop()
	}
	return nil
}

// forgetOthers deletes the progress of every index but these.
func (s *Service) forgetOthers(mirrors []*mirror) error {
	view, err := s.Engine.View()
	if err != nil {
		return err
	}
	defer view.Close()
	var used []string
	for _, m := range mirrors {
		used = append(used, m.progressKey(), m.refusalsKey())
	}
	draft := s.Engine.Draft()
	err = view.EachState(statePrefix, func(key string, _ []byte) error {
		if !slices.Contains(used, statePrefix+key) {
			draft.SetState(engine.State{Key: statePrefix + key})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return draft.Commit()
}

// Close stops the indexes. Each goes on from its stored position.
func (s *Service) Close() {
	if s.stop != nil {
		s.stop()
		s.running.Wait()
	}
}

// Status describes each index, in the config's order. It calls no cluster.
func (s *Service) Status() (all []*v1.IndexStatus, err error) {
	s.mu.Lock()
	mirrors := s.mirrors
	s.mu.Unlock()
	for _, m := range mirrors {
		status, err := m.status()
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}
