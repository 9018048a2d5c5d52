package executor

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

type metrics struct {
	attempts  *prometheus.CounterVec
	tokens    *prometheus.CounterVec
	sessions  *prometheus.CounterVec
	firstText *prometheus.HistogramVec
}

func newMetrics() *metrics {
	counter := func(name, help, label string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"provider", label})
	}
	return &metrics{
		attempts: counter("turnpike_attempts_total",
			"Attempts on this worker; the outcome is ok or a failure class.", "outcome"),
		tokens: counter("turnpike_tokens_total", "Tokens of successful attempts.", "kind"),
		sessions: counter("turnpike_sessions_total",
			"Successful attempts by how their session started: warm, resumed or new.", "start"),
		firstText: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "turnpike_first_text_seconds", Help: "Time from the claim to the first text.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2.5, 12),
		}, []string{"provider"}),
	}
}

// publish adds the metrics to a registry, if there is one, and serves them at an address, if there is one.
func (m *metrics) publish(
	registry prometheus.Registerer, address string, log zerolog.Logger,
) (stop func(), err error) {
	all := []prometheus.Collector{m.attempts, m.tokens, m.sessions, m.firstText}
	if registry != nil {
		for _, collector := range all {
			err = errors.Join(err, registry.Register(collector))
		}
	}
	if err != nil || address == "" {
		return func() {}, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; check TURNPIKE_METRICS_ADDR", err)
	}
	own := prometheus.NewRegistry()
	own.MustRegister(all...)
	own.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(own, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // It returns when it is closed.
	log.Info().Stringer("metrics", listener.Addr()).Msg("serving metrics")
	return func() { _ = server.Close() }, nil
}

// startAtZero gives each counter its series for a provider. Prometheus sees no increase in a series that begins at 1.
func (m *metrics) startAtZero(provider string) {
	m.attempts.WithLabelValues(provider, "ok")
	for _, class := range turn.Classes() {
		m.attempts.WithLabelValues(provider, string(class))
	}
	for _, start := range []string{"warm", "resumed", "new"} {
		m.sessions.WithLabelValues(provider, start)
	}
	m.firstText.WithLabelValues(provider)
	m.countTokens(provider, turn.Usage{})
}

func (m *metrics) countTokens(provider string, usage turn.Usage) {
	for kind, count := range map[string]int64{
		"input": usage.Input, "output": usage.Output, "cache_read": usage.CacheRead, "cache_write": usage.CacheWrite,
	} {
		m.tokens.WithLabelValues(provider, kind).Add(float64(max(count, 0)))
	}
}

func (m *metrics) observeFirstText(provider string, sinceClaim time.Duration) {
	m.firstText.WithLabelValues(provider).Observe(sinceClaim.Seconds())
}

func (m *metrics) countFailure(provider string, class turn.Class) {
	m.attempts.WithLabelValues(provider, string(class)).Inc()
}

func (m *metrics) countAnswer(provider string, answer lanes.Answer) {
	m.attempts.WithLabelValues(provider, "ok").Inc()
	m.countTokens(provider, answer.Usage)
	switch {
	case answer.Session == nil:
	case answer.Session.Warm:
		m.sessions.WithLabelValues(provider, "warm").Inc()
	case answer.Session.Resumed:
		m.sessions.WithLabelValues(provider, "resumed").Inc()
	default:
		m.sessions.WithLabelValues(provider, "new").Inc()
	}
}
