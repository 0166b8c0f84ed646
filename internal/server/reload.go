package server

import (
	"errors"
	"fmt"

	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/ingest/kafka"
	"counterd/internal/config"
	"counterd/internal/search"
)

const howToConfirm = "start once with --confirm-shorter-keep to accept that"

// settings are all that a start or a reload reads from files.
type settings struct {
	*Rules
	access
	search *search.Setup
	kafka  *kafka.Client // nil if there are no brokers
}

// Rules are a config file that holds no fault of its own.
type Rules struct {
	Config *config.Config
	Plan   *rules.Plan
}

// LoadRules reads and checks a config file, without a store. No path is an empty file.
func LoadRules(path string) (_ *Rules, err error) {
	c := &config.Config{}
	if path != "" {
		if c, err = config.Load(path); err != nil {
			return nil, err
		}
	}
	for _, table := range c.Tables {
		if err := specOf(table).Check(); err != nil {
			return nil, c.Errorf([]string{"tables", table.Name}, "%v", err)
		}
	}
	plan, err := rules.Compile(c.Definitions)
	if err != nil {
		return nil, c.Locate(err)
	}
	return &Rules{c, plan}, nil
}

func (o *Options) load(b budget) (s settings, err error) {
	if s.Rules, err = LoadRules(o.ConfigFile); err != nil {
		return s, err
	}
	if s.access, err = o.loadAccess(); err != nil {
		return s, err
	}
	if s.search, err = search.Load(s.Config); err != nil {
		return s, err
	}
	s.kafka, err = o.newKafka(s.Config, b.kafka)
	return s, err
}

// errStreamStopped is wrapped by the one error of apply that is not a refusal.
var errStreamStopped = errors.New("a stream cannot be counted")

// apply puts settings into effect, whole or not at all.
//
// Rollups, tables and feeds change in one commit, while the streams are paused.
// Every check comes before it, and nothing after it can refuse the settings: an
// index or a reader that cannot run says so in its own status, as at any other time.
func (s *Server) apply(next settings, confirmed bool) error {
	committed := false
	err := s.ingest.Apply(next.Plan, rollup.ApplyOptions{ShortenKeep: confirmed, Commit: func(draft *engine.Draft) error {
		if err := draftTables(draft, next.Config, confirmed); err != nil {
			return err
		}
		if err := s.search.Apply(next.search, draft); err != nil {
			return err
		}
		committed = true
		s.applied.Store(next.Config)
		// The old readers must add nothing after the pause. It would be counted by
		// the new rules, and on a low disk the new readers could not start behind it.
		if old := s.sources.current.Load(); old != nil {
			old.cancel()
		}
		return nil
	}})
	switch {
	case errors.Is(err, rollup.ErrShorterKeep):
		return fmt.Errorf("%w, which would delete data; %s", next.Config.Locate(err), howToConfirm)
	case !committed:
		return next.Config.Locate(err)
	case err != nil:
		err = fmt.Errorf("%w: %w", errStreamStopped, err)
	}
	s.router.SetTokens(next.tokens)
	s.certificate.Store(next.certificate)
	s.sources.restart(next.kafka, next.Config.Sources, s.ingest)
	return err
}

// Reload reads the config, token and certificate files again. If it fails,
// the server goes on as it was, and its status says why.
func (s *Server) Reload() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.reload()
}

func (s *Server) reload() error {
	next, err := s.options.load(s.budget)
	if err == nil {
		// A confirmation was for the file as it stood at the start, not for later edits.
		err = s.apply(next, false)
	}
	if errors.Is(err, errStreamStopped) {
		err = nil // the config is in effect, and the stream has logged why it stopped
	}
	s.refused.Store(&err)
	if err != nil {
		s.metrics.ConfigOK.Set(0)
		s.options.Log.Error("reload refused; the previous config still runs", "error", err)
		return err
	}
	s.metrics.ConfigOK.Set(1)
	s.options.Log.Info("reloaded")
	return nil
}

func (s *Server) configError() error {
	if err := s.refused.Load(); err != nil {
		return *err
	}
	return nil
}
