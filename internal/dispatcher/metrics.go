package dispatcher

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// metrics come from the log, so every dispatcher reports the whole fleet's.
type metrics struct {
	finished  *prometheus.CounterVec
	fallbacks *prometheus.CounterVec
	waits     *prometheus.HistogramVec
	accounts  accountMetrics
	recent    *recentActivity
	// service is set once the dispatcher has started. The scheduler reports events before that.
	service atomic.Pointer[Service]
}

func newMetrics() *metrics {
	return &metrics{
		accounts: newAccountMetrics(),
		recent:   newRecentActivity(time.Now()),
		finished: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "turnpike_turns_total",
			Help: "Finished turns, by the last provider tried, state and failure class.",
		}, []string{"provider", "state", "class"}),
		fallbacks: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "turnpike_fallbacks_total",
			Help: "Turns that were queued again: for another provider, or for the same.",
		}, []string{"from", "to"}),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "turnpike_queue_wait_seconds",
			Help:    "Time from being queued to being claimed.",
			Buckets: prometheus.ExponentialBuckets(0.002, 4, 11),
		}, []string{"lane"}),
	}
}

func (m *metrics) register(registry prometheus.Registerer, service *Service) error {
	return errors.Join(registry.Register(counters{service}), registry.Register(laneGauges{service}),
		registry.Register(accountGauges{service}))
}

// counters is a collector that gives each counter a series for all that the config names. Prometheus sees no increase
// in a series that begins at 1.
type counters struct{ service *Service }

func (c counters) all() []prometheus.Collector {
	m := c.service.metrics
	return []prometheus.Collector{m.finished, m.fallbacks, m.waits, m.accounts.turns, m.accounts.tokens}
}

func (c counters) Describe(descriptions chan<- *prometheus.Desc) {
	for _, collector := range c.all() {
		collector.Describe(descriptions)
	}
}

func (c counters) Collect(samples chan<- prometheus.Metric) {
	m, config := c.service.metrics, c.service.Config()
	for provider := range config.Providers {
		m.finished.WithLabelValues(provider, string(turn.Succeeded), "")
		m.finished.WithLabelValues(provider, string(turn.Cancelled), "")
		for _, class := range turn.Classes() {
			m.finished.WithLabelValues(provider, string(turn.Failed), string(class))
		}
		for next := range config.Providers {
			m.fallbacks.WithLabelValues(provider, next)
		}
	}
	for lane := range policy.LaneWidths(config) {
		m.waits.WithLabelValues(lane)
	}
	m.accounts.startAtZero(config)
	for _, collector := range c.all() {
		collector.Collect(samples)
	}
}

// observe counts one event of the log. before is its turn as it was until then.
func (m *metrics) observe(event lanes.LogEvent, before scheduler.OpenTurn) {
	m.recent.observe(event, before, time.Now())
	service := m.service.Load()
	if service != nil {
		service.usage.follow(event)
		m.accounts.observe(service.Config(), event)
	}
	switch {
	case event.Op != "":
		// Resets, forgets and other commands run on no provider.
	case event.Kind == lanes.Started && before.Waiting():
		m.waits.WithLabelValues(event.Lane()).Observe(event.At.Sub(before.At).Seconds())
	case event.Kind == lanes.Requeued && before.Waiting() && before.Route == event.Route && event.Awaits == nil:
		// This is no fallback: a waiting turn has only lost its ticket or its delay.
	case event.Kind == lanes.Requeued:
		m.fallbacks.WithLabelValues(before.Provider, event.Provider).Inc()
	case event.Kind == lanes.Finished:
		m.finished.WithLabelValues(event.Provider, string(event.State), string(event.Class)).Inc()
	}
}

var (
	depthGauge   = laneGauge("turnpike_queue_depth", "Turns waiting.")
	oldestGauge  = laneGauge("turnpike_queue_oldest_seconds", "How long the oldest waiting turn has waited.")
	runningGauge = laneGauge("turnpike_turns_running", "Turns running.")
	workersGauge = laneGauge("turnpike_workers_ready", "Workers that would take a turn.")

	cooldownGauge = prometheus.NewDesc("turnpike_cooldown_seconds",
		"Time left of the longest cooldown of a login or a model, or 0.", []string{"provider", "class"}, nil)
)

func laneGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"lane"}, nil)
}

// laneGauges is a collector that reads the lanes' status at each scrape.
type laneGauges struct{ service *Service }

func (laneGauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{depthGauge, oldestGauge, runningGauge, workersGauge, cooldownGauge} {
		descriptions <- description
	}
}

func (g laneGauges) Collect(gauges chan<- prometheus.Metric) {
	status := g.service.status()
	g.collectCooldowns(gauges, status.Cooldowns)
	for _, lane := range status.Lanes {
		gauges <- prometheus.MustNewConstMetric(depthGauge, prometheus.GaugeValue, float64(lane.Waiting), lane.Name)
		gauges <- prometheus.MustNewConstMetric(oldestGauge, prometheus.GaugeValue, lane.WaitSeconds, lane.Name)
		gauges <- prometheus.MustNewConstMetric(runningGauge, prometheus.GaugeValue, float64(lane.Running), lane.Name)
		gauges <- prometheus.MustNewConstMetric(workersGauge, prometheus.GaugeValue, float64(lane.Workers), lane.Name)
	}
}

func (g laneGauges) collectCooldowns(gauges chan<- prometheus.Metric, cooldowns []turn.Cooldown) {
	type cause struct {
		provider string
		class    turn.Class
	}
	seconds := map[cause]float64{}
	for provider := range g.service.Config().Providers {
		for _, class := range []turn.Class{turn.ClassAuth, turn.ClassBilling, turn.ClassRateLimit} {
			seconds[cause{provider, class}] = 0
		}
	}
	for _, cooldown := range cooldowns {
		key := cause{cooldown.Provider, cooldown.Class}
		seconds[key] = max(seconds[key], cooldown.Until.Sub(g.service.fleet.Now()).Seconds())
	}
	for key, left := range seconds {
		gauges <- prometheus.MustNewConstMetric(
			cooldownGauge, prometheus.GaugeValue, left, key.provider, string(key.class))
	}
}
