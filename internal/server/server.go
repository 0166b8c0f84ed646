// Package server wires a config file, a store, Kafka and the API into one
// running counterd.
//
// A server that has started is serving. A reload that is refused changes
// nothing, and Close returns with all that was accepted on disk.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"counterd/api"
	"counterd/api/increments"
	"counterd/api/router"
	"counterd/base/fault"
	"counterd/base/version"
	"counterd/engine"
	"counterd/ingest"
	"counterd/ingest/recount"
	"counterd/internal/config"
	"counterd/internal/metrics"
	"counterd/internal/search"
)

// Server is a running counterd.
type Server struct {
	options  Options
	url      string
	budget   budget
	engine   *engine.Engine
	ingest   *ingest.Service
	sources  *sources
	search   *search.Service
	recounts *recount.Service
	router   *router.Router
	metrics  *metrics.Metrics

	certificate atomic.Pointer[tls.Certificate]
	applied     atomic.Pointer[config.Config]
	refused     atomic.Pointer[error] // the last reload

	// changing is held to reload or close.
	changing sync.Mutex
	// closers undo the start, and run last first.
	closers []func() error
	failed  chan error
}

// Start opens the store, applies the config and serves. The caller must Close the server.
func Start(options Options) (*Server, error) {
	options.setDefaults()
	s := &Server{options: options, budget: newBudget(options.workMemory()), metrics: metrics.New(), failed: make(chan error, 1)}
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	options.Log.Info("serving", "url", s.url, "data", options.DataDir, "version", version.String())
	return s, nil
}

func (s *Server) start() error {
	// What is most often wrong comes first, before the store is touched.
	settings, err := s.options.load(s.budget)
	if err != nil {
		return err
	}
	listener, err := s.options.listen(settings.access)
	if err != nil {
		return err
	}
	s.onClose(func() error { _ = listener.Close(); return nil }) // serving closes it too
	if err := s.openEngine(); err != nil {
		return err
	}
	s.router = router.New(router.Config{
		AnyHost: s.options.NoAuth, MaxCalls: s.options.MaxCalls, Budget: s.budget.Budget,
		ClientTimeout: s.options.ClientTimeout, Code: api.Code, Corrupt: s.engine.Corrupt, Metrics: s.metrics, Log: s.options.Log,
	})
	s.ingest = ingest.NewService(s.engine, ingest.Options{
		Memory: s.budget.Budget, Logger: s.options.Log, ParseIncrement: increments.ParseRecord, OnBatch: s.metrics.ObserveBatch,
	})
	s.onClose(s.closeIngest)
	s.sources = &sources{log: s.options.Log, clock: s.engine.Clock(), pause: min(s.options.TidyPause, 5*time.Second), stopping: s.router.Stopping(), streams: s.ingest}
	s.onClose(func() error { s.sources.current.Load().close(); return nil })
	s.search = &search.Service{Engine: s.engine, Budget: s.budget.Budget, Log: s.options.Log, Pace: s.options.IndexPace}
	s.onClose(func() error { s.search.Close(); return nil })
	if err := s.startRecounts(); err != nil {
		return err
	}
	s.metrics.ConfigOK.Set(1)
	if s.options.DeferEdits {
		if err := s.deferEdits(settings.Rules); err != nil {
			return err
		}
	}
	if err := s.apply(settings, s.options.ConfirmShorterKeep); err != nil {
		return err
	}
	s.background(s.keepTidy)
	s.addRoutes()
	s.serve(listener)
	return nil
}

func (s *Server) openEngine() (err error) {
	options := engine.Options{
		Memory: s.options.cacheMemory(), MinFreeDisk: s.options.MinFreeDisk, Logger: s.options.Log,
		OnCommit: s.metrics.ObserveCommit, OnLockWait: s.metrics.ObserveLockWait,
		TrustClock: s.options.TrustClock, Horizon: s.horizon, Stop: s.options.Stop,
	}
	if s.options.TuneEngine != nil {
		s.options.TuneEngine(&options)
	}
	if s.engine, err = engine.Open(s.options.DataDir, options); err != nil {
		return err
	}
	s.onClose(s.engine.Close)
	s.metrics.WatchEngine(s.engine)
	return ingest.Upgrade(s.engine)
}

// horizon holds back the sweeping of every table until the config has said which of them streams write to.
func (s *Server) horizon(table string) int64 {
	if s.applied.Load() == nil {
		return 0
	}
	return s.ingest.Horizon(table)
}

func (s *Server) closeIngest() error {
	err := s.ingest.Close()
	if fault.KindOf(err) == fault.Unavailable {
		s.options.Log.Warn("the last batch is not committed, and will be read again", "error", err)
		return nil
	}
	return err
}

func (s *Server) serve(listener net.Listener) {
	var tlsConfig *tls.Config
	s.url = "http://" + listener.Addr().String()
	if s.certificate.Load() != nil {
		s.url = "https://" + listener.Addr().String()
		tlsConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil }}
	}
	s.background(func(ctx context.Context) error { return s.router.Serve(ctx, listener, tlsConfig) })
}

func (s *Server) onClose(closer func() error) { s.closers = append(s.closers, closer) }

// background runs a task until Close, which waits for it. Its error fails the server.
func (s *Server) background(task func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := task(ctx); err != nil {
			select {
			case s.failed <- err:
			default:
			}
		}
	})
	s.onClose(func() error { cancel(); running.Wait(); return nil })
}

// URL is where the server answers.
func (s *Server) URL() string { return s.url }

// Failed delivers the reason if the server can no longer serve, and should be closed.
func (s *Server) Failed() <-chan error { return s.failed }

// Close lets the calls in progress finish, ends ingest and closes the store.
func (s *Server) Close() (err error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	for i := len(s.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, s.closers[i]())
	}
	s.closers = nil
	return err
}
