package server

import (
	"context"
	"fmt"
	"strings"
	"time"

	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/ingest/kafka"
	"counterd/ingest/recount"
)

func (s *Server) startRecounts() (err error) {
	s.recounts, err = recount.NewService(recount.Config{
		Engine: s.engine, Ingest: s.ingest, Memory: s.budget.Budget, Log: s.options.Log,
		Kafka:    func() (*kafka.Client, error) { return s.options.newKafka(s.applied.Load(), s.budget.kafka) },
		Switched: s.retryReload,
		File: func() (rules.Definitions, error) {
			loaded, err := LoadRules(s.options.ConfigFile)
			if err != nil {
				return rules.Definitions{}, err
			}
			return loaded.Config.Definitions, nil
		},
	})
	return err
}

func (s *Server) keepTidy(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(s.options.TidyPause):
		}
		if err := s.recounts.Tidy(ctx); err != nil && ctx.Err() == nil {
			s.options.Log.Warn("cannot yet delete the ids and duplicates that are no longer needed", "error", err)
		}
	}
}

// retryReload tries a refused reload again, since a recount may be what it lacked.
// Merely clearing the refusal would hide that the file's other edits are not in effect.
func (s *Server) retryReload() (notes []string) {
	// Whoever holds the lock is reloading already, or is closing and waits for this call.
	if s.configError() == nil || !s.changing.TryLock() {
		return nil
	}
	defer s.changing.Unlock()
	if err := s.reload(); err != nil {
		return []string{"the config file is still refused: " + err.Error()}
	}
	return []string{"the config file, which had been refused, is now reloaded"}
}

// deferEdits takes out of a start's rules the edits that need a recount. The
// status then says so, as it does after a refused reload.
func (s *Server) deferEdits(loaded *Rules) error {
	defs, waiting, err := rollup.Deferred(s.engine, loaded.Config.Definitions)
	if err != nil || len(waiting) == 0 {
		return err
	}
	if loaded.Plan, err = rules.Compile(defs); err != nil {
		return loaded.Config.Locate(err)
	}
	pending := fmt.Errorf("counting by the stored definitions of %s, not the file's; run `counterd recount` on each", strings.Join(waiting, ", "))
	s.refused.Store(&pending)
	s.metrics.ConfigOK.Set(0)
	s.options.Log.Warn(pending.Error())
	return nil
}
