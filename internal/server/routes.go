package server

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"counterd/api"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/api/router"
	"counterd/counters/query"
	"counterd/internal/console"
)

// addRoutes lists all that the port serves.
func (s *Server) addRoutes() {
	r, queries := s.router, query.NewRunner(s.budget.Budget)
	admin := &api.AdminService{Engine: s.engine, Ingest: s.ingest, Sources: s.sources, Started: time.Now(), ConfigError: s.configError}
	admin.Indexes, admin.IsAdmin = s.search.Status, r.IsAdmin
	s.metrics.WatchIndexes(s.search.Status)
	s.metrics.WatchStreams(admin.GetStatus)

	r.Service(rpc.NewCounterServiceHandler(&api.CounterService{Engine: s.engine, Queries: queries, Ingest: s.ingest, Sources: s.sources}, r.Options()))
	r.Service(rpc.NewTableServiceHandler(&api.TableService{Engine: s.engine, NeedsFeed: s.needsFeed}, r.Options()))
	r.Service(rpc.NewFeedServiceHandler(&api.FeedService{Engine: s.engine}, r.Options()))
	r.Service(rpc.NewFileServiceHandler(&api.FileService{Engine: s.engine, Queries: queries, Ingest: s.ingest, Sources: s.sources}, r.Options()))
	r.Service(rpc.NewAdminServiceHandler(admin, r.Options()))
	r.Service(rpc.NewBackupServiceHandler(&api.BackupService{Engine: s.engine}, r.Options()))
	r.Service(rpc.NewRecountServiceHandler(&api.RecountService{Jobs: s.recounts}, r.Options()))

	r.Handle("GET /metrics", router.Read, promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8,
	}))
	r.Handle("GET /healthz", router.Public, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }))
	r.Handle("GET /readyz", router.Public, http.HandlerFunc(s.ready))
	for _, pattern := range console.Patterns {
		r.Handle(pattern, router.Public, http.HandlerFunc(console.Serve))
	}
	if s.options.Pprof {
		r.Handle("GET /debug/pprof/", router.Admin, http.HandlerFunc(pprof.Index))
		r.Handle("GET /debug/pprof/profile", router.Admin, http.HandlerFunc(pprof.Profile))
		r.Handle("GET /debug/pprof/trace", router.Admin, http.HandlerFunc(pprof.Trace))
	}
}

// ready says whether reads can be served. They can while Kafka is away or the disk is low.
func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	switch {
	case s.engine.Corrupt() != nil:
		http.Error(w, "not ready: the store is corrupt", http.StatusServiceUnavailable)
	case !s.router.Ready():
		http.Error(w, "not ready: the server is stopping", http.StatusServiceUnavailable)
	case s.engine.Writable() != nil:
		fmt.Fprintln(w, "ready\ndisk space is low: writes are refused and ingest is paused")
	default:
		fmt.Fprintln(w, "ready")
	}
}
