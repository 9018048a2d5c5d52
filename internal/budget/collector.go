package budget

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// Go lets garbage pile up until there is as much of it as of live data, so a large body would double its own cost in
// memory. Yet a body holds no pointers, and makes a collection no dearer. While there are large bodies, the collector
// is therefore held to the room for garbage that it had before them.

const (
	largeBytes = 2 << 20
	// largeFor is how long a large body is taken to stay in memory.
	largeFor   = 2 * time.Second
	leastSlack = 8 << 20
)

var collector struct {
	mutex sync.Mutex
	// until is when the last large body should be gone. It is zero while the collector is left alone.
	until time.Time
	// usualPercent and slack are the collector's setting and its room for garbage, as they were before.
	usualPercent, slack int64
}

// ExpectBody says that the process is about to hold a body of this size.
func ExpectBody(bytes int64) {
	if bytes < largeBytes {
		return
	}
	collector.mutex.Lock()
	defer collector.mutex.Unlock()
	if collector.until.IsZero() {
		collector.usualPercent = readMetric("/gc/gogc:percent")
		if collector.usualPercent <= 0 {
			return // GOGC=off leaves the pace to GOMEMLIMIT.
		}
		collector.slack = max(readMetric("/gc/heap/goal:bytes")-readMetric("/gc/heap/live:bytes"), leastSlack)
		afterNextCollection(pace)
	}
	collector.until = time.Now().Add(largeFor)
}

// pace sets when the next collection is due.
func pace() {
	collector.mutex.Lock()
	defer collector.mutex.Unlock()
	percent := collector.usualPercent
	if time.Now().After(collector.until) {
		collector.until = time.Time{}
	} else {
		// Data with pointers earns its usual room, so that collecting takes no larger share of the time.
		slack := max(collector.slack, readMetric("/gc/scan/total:bytes")*percent/100)
		percent = min(percent, 1+100*slack/max(readMetric("/gc/heap/live:bytes"), 1))
		afterNextCollection(pace)
	}
	debug.SetGCPercent(int(percent))
}

func afterNextCollection(do func()) {
	runtime.AddCleanup(new(*byte), func(struct{}) { do() }, struct{}{})
}

func readMetric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
