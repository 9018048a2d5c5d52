package integration

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestBenchMeasuresEveryPathAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	got := w.run("bench", "--each", "100ms", "--json")
	var report bench.Report
	err := json.Unmarshal([]byte(got.stdout), &report)
	if err != nil || len(report.Paths) != 4 || report.IdleMB == 0 || report.AgentMillis == 0 {
		t.Fatalf("%+v", got)
	}
	for _, path := range report.Paths {
		if path.P50 <= 0 || path.Rate <= 0 {
			t.Errorf("%+v", path)
		}
	}
	left := check.Value(os.ReadDir(w.path("data")))
	if len(left) > 0 {
		t.Errorf("the data folder holds %v", left)
	}
}
