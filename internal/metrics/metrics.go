// Package metrics describes a running counterd to Prometheus.
//
// Most values are read from their source at each scrape, so they cost ingest nothing.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"counterd/base/version"
)

// Metrics is one server's registry, and what is measured as it happens.
type Metrics struct {
	*prometheus.Registry

	commits, lockWaits        prometheus.Histogram
	batchEvents, batchSeconds *prometheus.HistogramVec
	// ConfigOK is 0 while the last reload stands refused.
	ConfigOK prometheus.Gauge
}

// New returns a registry that holds the process's own metrics too.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "counterd_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.String()},
	}).Set(1)
	seconds := prometheus.ExponentialBuckets(25e-6, 2, 20)
	return &Metrics{
		Registry: registry,
		commits: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "counterd_commit_duration_seconds", Help: "Time to commit a batch, with its fsync.", Buckets: seconds,
		}),
		lockWaits: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "counterd_lock_wait_seconds", Help: "Time that a batch waited for columns which another held.", Buckets: seconds,
		}),
		batchSeconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "counterd_batch_duration_seconds", Help: "Time to sort and commit one batch of a stream.", Buckets: seconds,
		}, []string{"stream"}),
		batchEvents: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "counterd_batch_events", Help: "Events in one commit of a stream.", Buckets: prometheus.ExponentialBuckets(1, 4, 12),
		}, []string{"stream"}),
		ConfigOK: factory.NewGauge(prometheus.GaugeOpts{
			Name: "counterd_config_ok", Help: "0 if the last reload of the config was refused.",
		}),
	}
}

// ObserveCommit is the callback for engine.Options.OnCommit.
func (m *Metrics) ObserveCommit(d time.Duration) { m.commits.Observe(d.Seconds()) }

// ObserveLockWait is the callback for engine.Options.OnLockWait.
func (m *Metrics) ObserveLockWait(d time.Duration) { m.lockWaits.Observe(d.Seconds()) }

// ObserveBatch is the callback for ingest.Options.OnBatch.
func (m *Metrics) ObserveBatch(stream string, events int64, took time.Duration) {
	m.batchEvents.WithLabelValues(stream).Observe(float64(events))
	m.batchSeconds.WithLabelValues(stream).Observe(took.Seconds())
}

// Scrape takes the samples of one scrape.
type Scrape struct{ out chan<- prometheus.Metric }

// OnScrape calls collect at each scrape. If it fails, the other metrics are still served.
func (m *Metrics) OnScrape(collect func(Scrape) error) { m.MustRegister(collector(collect)) }

// collector is an unchecked collector: it declares no series, since they come and go with the config.
type collector func(Scrape) error

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	if err := c(Scrape{out}); err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
}

// Gauge adds a sample of counterd_NAME. Labels come as pairs of name and value.
func (s Scrape) Gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Counter is like Gauge, for a total that never falls.
func (s Scrape) Counter(name, help string, value float64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, value, labels)
}

// Flag is like Gauge, for a value of 0 or 1.
func (s Scrape) Flag(name, help string, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.Gauge(name, help, value, labels...)
}

func (s Scrape) add(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	desc := prometheus.NewDesc("counterd_"+name, help, nil, labels)
	sample, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		sample = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- sample
}
