package budget

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestALargeBodyEarnsNoRoomForGarbageAndThenThePaceIsAsBefore(t *testing.T) {
	const usual = 150
	defer debug.SetGCPercent(debug.SetGCPercent(usual))
	settlesAt := func(what string, wanted func(percent int64) bool, keepExpecting int64) {
		check.Eventually(t, what, func() bool {
			ExpectBody(keepExpecting)
			runtime.GC()
			return wanted(readMetric("/gc/gogc:percent"))
		})
	}
	expire := func() {
		collector.mutex.Lock()
		defer collector.mutex.Unlock()
		if !collector.until.IsZero() {
			collector.until = time.Now().Add(-time.Second)
		}
	}
	// An earlier test's body may still be expected, with the setting of its time.
	expire()
	check.Eventually(t, "the collector to be left alone", func() bool {
		runtime.GC()
		collector.mutex.Lock()
		defer collector.mutex.Unlock()
		return collector.until.IsZero()
	})
	debug.SetGCPercent(usual)

	const size = 64 << 20
	ExpectBody(size)
	body := make([]byte, size)
	settlesAt("a tighter pace", func(percent int64) bool { return percent < 50 }, size)
	expire()
	settlesAt("the usual pace", func(percent int64) bool { return percent == usual }, largeBytes-1)
	runtime.KeepAlive(body)
}
