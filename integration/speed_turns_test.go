package integration

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

// BenchmarkServe is `turnpike bench`, with one load client for both builds.
func BenchmarkServe(b *testing.B) {
	compareBuilds(b, 3, func(b *testing.B, w *world) figures {
		report, err := bench.Run(b.Context(), filepath.Join(w.programs, "turnpike"), b.TempDir(), 2*time.Second)
		check.Must(b, err)
		measured := figures{"ready-ms": report.ReadyMillis, "idle-MB": report.IdleMB, "agent-ms": report.AgentMillis}
		spawn := report.Paths[0]
		for index, name := range []string{"NATS", "turns", "chat"} {
			path := report.Paths[index+1]
			measured[name+"-turns/s"] = path.Rate
			measured[name+"-p50-ms"] = path.P50
			measured[name+"-p50/spawn"] = path.P50 / spawn.P50
		}
		return measured
	})
}

func BenchmarkCluster(b *testing.B) {
	compareBuilds(b, 3, func(b *testing.B, w *world) figures {
		w.cluster()
		w.dispatcher()
		w.worker("a", "TURNPIKE_WORKER_SLOTS=16")
		api := w.asOperator()
		load(b, api, 1, time.Second, chatting)
		return figures{
			"turns/s": load(b, api, bench.Conversations, *loadLength, chatting).Rate(),
			"p50-ms":  load(b, api, 1, time.Second, chatting).Millis(0.5),
		}
	})
}
