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
			Name: "turnpike_turns_total", Help: "Finished turns, by the last provider tried, state and failure class.",
		}, []string{"provider", "state", "class"}),
		fallbacks: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "turnpike_fallbacks_total", Help: "Turns that were queued again: for another provider, or for the same.",
		}, []string{"from", "to"}),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "turnpike_queue_wait_seconds", Help: "Time from being queued to being claimed.", Buckets: prometheus.ExponentialBuckets(0.002, 4, 11),
		}, []string{"lane"}),
	}
}

func (m *metrics) register(registry prometheus.Registerer, service *Service) error {
	return errors.Join(registry.Register(m.finished), registry.Register(m.fallbacks), registry.Register(m.waits), registry.Register(laneGauges{service}))
}

func (m *metrics) observe(note lanes.LogEvent, before scheduler.OpenTurn) {
	switch {
	case note.Op != "":
	case note.Kind == lanes.Started && before.Waiting():
		m.waits.WithLabelValues(note.Lane()).Observe(note.At.Sub(before.At).Seconds())
	case note.Kind == lanes.Requeued && before.Waiting() && before.Route == note.Route && note.Awaits == nil:
		// The turn has only given up its ticket or its delay.
	case note.Kind == lanes.Requeued:
		m.fallbacks.WithLabelValues(before.Provider, note.Provider).Inc()
	case note.Kind == lanes.Finished:
		m.finished.WithLabelValues(note.Provider, string(note.State), string(note.Class)).Inc()
	}
}

var (
	depthGauge   = prometheus.NewDesc("turnpike_queue_depth", "Turns waiting.", []string{"lane"}, nil)
	oldestGauge  = prometheus.NewDesc("turnpike_queue_oldest_seconds", "How long the oldest waiting turn has waited.", []string{"lane"}, nil)
	runningGauge = prometheus.NewDesc("turnpike_turns_running", "Turns running.", []string{"lane"}, nil)
	workersGauge = prometheus.NewDesc("turnpike_workers_ready", "Workers that would take a turn.", []string{"lane"}, nil)
)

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
