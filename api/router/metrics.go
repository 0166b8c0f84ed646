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
	for _, gauge := range []struct {
		name, help string
		budget     *budget
	}{
		{"counterd_rpc_calls_in_flight", "Calls in progress, without streams.", &r.calls},
		{"counterd_rpc_streams_open", "Streaming calls in progress.", &r.streams},
	} {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: gauge.name, Help: gauge.help},
			func() float64 { return float64(gauge.budget.used.Load()) })
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "counterd_rpc_request_bytes_in_flight", Help: "Size of the large requests in progress."},
		func() float64 { return float64(r.config.Budget.Used()) })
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
