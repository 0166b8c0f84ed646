package router

import (
	"path"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	latency  *prometheus.HistogramVec
	failures *prometheus.CounterVec
}

func newMetrics(r *Router) *metrics {
	factory := promauto.With(r.config.Metrics)
	budget := r.config.Budget
	for _, gauge := range []struct {
		name, help string
		read       func() int64
	}{
		{"counterd_rpc_calls_in_flight", "Calls in progress, without streams.", r.calls.used.Load},
		{"counterd_rpc_streams_open", "Streaming calls in progress.", r.streams.used.Load},
		{"counterd_memory_budget_bytes", "The part of --memory that calls, connections and background work share.", budget.Size},
		{"counterd_memory_reserved_bytes", "How much of that is reserved.", budget.Used},
		{"counterd_memory_connections_bytes", "How much of that is for open connections.", r.connections.share.Used},
		{"counterd_memory_waiting_calls", "Calls that are waiting for memory.", func() int64 { return int64(budget.Waiting()) }},
	} {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: gauge.name, Help: gauge.help}, func() float64 { return float64(gauge.read()) })
	}
	return &metrics{
		latency: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "counterd_rpc_duration_seconds",
			Help:    "Time to serve a call that was admitted.",
			Buckets: prometheus.ExponentialBuckets(50e-6, 2, 19),
		}, []string{"method"}),
		failures: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "counterd_rpc_errors_total",
			Help: "Calls that were refused or failed, by Connect code.",
		}, []string{"method", "code"}),
	}
}

func (m *metrics) forMethod(procedure string) (prometheus.Observer, *prometheus.CounterVec) {
	name := path.Base(procedure)
	failures := m.failures.MustCurryWith(prometheus.Labels{"method": name})
	// Series that start at zero let an alert see the first failure.
	failures.WithLabelValues(connect.CodeInternal.String())
	failures.WithLabelValues(connect.CodeResourceExhausted.String())
	return m.latency.WithLabelValues(name), failures
}
