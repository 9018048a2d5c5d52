package dispatcher

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
)

// metrics come from the log, so every dispatcher reports the whole fleet's.
type metrics struct {
	finished  *prometheus.CounterVec
	fallbacks *prometheus.CounterVec
	waits     *prometheus.HistogramVec
}

func newMetrics() *metrics {
	return &metrics{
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
	return errors.Join(
		registry.Register(m.finished), registry.Register(m.fallbacks), registry.Register(m.waits),
		registry.Register(laneGauges{service}),
	)
}

// observe counts one event of the log. before is its turn as it was until then.
func (m *metrics) observe(event lanes.LogEvent, before scheduler.OpenTurn) {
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
)

func laneGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"lane"}, nil)
}

// laneGauges is a collector that reads the lanes' status at each scrape.
type laneGauges struct{ service *Service }

func (laneGauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{depthGauge, oldestGauge, runningGauge, workersGauge} {
		descriptions <- description
	}
}

func (g laneGauges) Collect(gauges chan<- prometheus.Metric) {
	for _, lane := range g.service.status().Lanes {
		gauges <- prometheus.MustNewConstMetric(depthGauge, prometheus.GaugeValue, float64(lane.Waiting), lane.Name)
		gauges <- prometheus.MustNewConstMetric(oldestGauge, prometheus.GaugeValue, lane.WaitSeconds, lane.Name)
		gauges <- prometheus.MustNewConstMetric(runningGauge, prometheus.GaugeValue, float64(lane.Running), lane.Name)
		gauges <- prometheus.MustNewConstMetric(workersGauge, prometheus.GaugeValue, float64(lane.Workers), lane.Name)
	}
}
