// Package metrics tells Prometheus and health probes how the daemon is doing. It reads what status
// shows, changes nothing, and exists only while gitsnap_metrics_listen is set.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gitsnap/bridge"
	"gitsnap/internal/mirror"
	"gitsnap/internal/remotes"
	"gitsnap/internal/webhook"
)

func labels(remote bridge.RemoteKey, more ...string) []string {
	return append([]string{remote.Kind, validLabel(remote.Label)}, more...)
}

// Options configures Metrics.
type Options struct {
	Version string
	// Status waits for no fetch.
	Status func() bridge.Report[bridge.Status]
	// Minions counts them by bridge.MinionStates, or is nil.
	Minions   func() map[string]int
	CacheSize func() int64
	Remotes   *remotes.Set
}

// Metrics is an http.Handler for /metrics and /healthz.
type Metrics struct {
	http.Handler
	remotes        *remotes.Set
	fetches, hooks *prometheus.CounterVec
	fetchSeconds   *prometheus.HistogramVec
	requestSeconds map[string]prometheus.Observer
}

// timedOps are the requests for which a minion waits.
var timedOps = []string{bridge.OpEnvs, bridge.OpFind, bridge.OpRead, bridge.OpLocate, bridge.OpList, bridge.OpPillar}

// New returns Metrics with a registry of their own.
func New(options Options) *Metrics {
	m := &Metrics{
		remotes: options.Remotes,
		fetches: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gitsnap_fetches_total", Help: "Fetches that have ended, whether or not they brought a commit.",
		}, []string{"kind", "remote", "result"}),
		fetchSeconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gitsnap_fetch_duration_seconds", Help: "How long fetches took, failed ones too.",
			Buckets: []float64{.025, .1, .25, 1, 2.5, 10, 30, 120, 600},
		}, []string{"kind", "remote"}),
		hooks: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gitsnap_webhook_requests_total", Help: "POST requests to the webhook listener.",
		}, []string{"result"}),
		requestSeconds: map[string]prometheus.Observer{},
	}
	requests := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gitsnap_request_duration_seconds", Help: "How long the daemon took to answer Salt's requests for files and pillar.",
		Buckets: []float64{.0001, .00025, .001, .0025, .01, .025, .1, .25, 1, 5, 20},
	}, []string{"op"})
	for _, op := range timedOps {
		m.requestSeconds[op] = requests.WithLabelValues(op)
	}
	// A series that appears with its first count hides that count from increase().
	for _, r := range options.Remotes.All {
		remote := r.Key()
		m.fetches.WithLabelValues(labels(remote, success)...)
		m.fetches.WithLabelValues(labels(remote, failure)...)
		m.fetchSeconds.WithLabelValues(labels(remote)...)
	}
	if options.Remotes.Config.Webhook.IsWanted() {
		for _, result := range webhook.Results {
			m.hooks.WithLabelValues(string(result))
		}
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(m.fetches, m.fetchSeconds, m.hooks, requests,
		&state{Options: options, cacheSize: slowValue{measure: options.CacheSize}},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	routes.Handle("GET /healthz", health(options.Status))
	routes.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "This is gitsnap. Ask for /metrics or /healthz.", http.StatusNotFound)
	})
	m.Handler = routes
	return m
}

const success, failure = "success", "failure"

// ObserveFetch records one fetch. Remotes of any other config, such as a minion's own, get no series.
func (m *Metrics) ObserveFetch(fetched *mirror.Mirror, took time.Duration, err error) {
	result := success
	if err != nil {
		result = failure
	}
	for _, r := range m.remotes.All {
		if m.remotes.IsOpen() && r.Mirror == fetched {
			m.fetches.WithLabelValues(labels(r.Key(), result)...).Inc()
			m.fetchSeconds.WithLabelValues(labels(r.Key())...).Observe(took.Seconds())
		}
	}
}

// ObserveRequest records a request that has just been answered, if it is one of a minion's.
func (m *Metrics) ObserveRequest(op string, began time.Time) {
	if seconds := m.requestSeconds[op]; seconds != nil {
		seconds.Observe(time.Since(began).Seconds())
	}
}

// CountHook records a request to the webhook listener.
func (m *Metrics) CountHook(result webhook.Result) { m.hooks.WithLabelValues(string(result)).Inc() }
