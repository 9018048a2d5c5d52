package backends

import (
	"cmp"
	"sync"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// The defaults are OpenClaw's.
var (
	freshWatchdog  = Watchdog{NoOutputTimeoutRatio: 0.8, MinMs: 180_000, MaxMs: 600_000}
	resumeWatchdog = Watchdog{NoOutputTimeoutRatio: 0.3, MinMs: 60_000, MaxMs: 180_000}
)

// longestSilence applies the settings, over defaults, to a turn's timeout.
func (w Watchdog) longestSilence(defaults Watchdog, timeout time.Duration) time.Duration {
	if w.NoOutputTimeoutMs > 0 {
		return time.Duration(w.NoOutputTimeoutMs) * time.Millisecond
	}
	// A bound that the user set beats the other one's default.
	most := cmp.Or(w.MaxMs, max(defaults.MaxMs, w.MinMs))
	share := most
	if timeout > 0 {
		share = int(float64(timeout.Milliseconds()) * cmp.Or(w.NoOutputTimeoutRatio, defaults.NoOutputTimeoutRatio))
	}
	return time.Duration(min(max(share, cmp.Or(w.MinMs, defaults.MinMs)), most)) * time.Millisecond
}

// watchdog aborts a run that has been silent for too long without an excuse.
type watchdog struct {
	mu         sync.Mutex
	timer      *time.Timer // nil once stopped
	lastOutput time.Time
	pauses     map[string]struct{}
}

func startWatchdog(options StreamOptions) *watchdog {
	configured := options.Reliability.Watchdog
	block, limit := "fresh", configured.Fresh.longestSilence(freshWatchdog, options.Timeout)
	if options.Resumed {
		block, limit = "resume", configured.Resume.longestSilence(resumeWatchdog, options.Timeout)
	}
	w := &watchdog{lastOutput: time.Now(), pauses: map[string]struct{}{}}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(limit, func() {
		if w.expired(limit) {
			options.Abort(Killed(turn.ClassTimeout, "%s printed nothing for %s; if it needs longer, raise its reliability.watchdog.%s.noOutputTimeoutMs",
				options.Provider, limit, block))
		}
	})
	return w
}

// expired sets the timer again if there is time left, which keeps feed cheap.
func (w *watchdog) expired(limit time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch left := limit - time.Since(w.lastOutput); {
	case w.timer == nil:
	case len(w.pauses) > 0:
		w.timer.Reset(limit)
	case left > 0:
		w.timer.Reset(left)
	default:
		return true
	}
	return false
}

func (w *watchdog) feed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastOutput = time.Now()
}

// excuse starts or ends one reason to be silent.
func (w *watchdog) pause(reason string, holds bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastOutput = time.Now()
	if holds {
		w.pauses[reason] = struct{}{}
	} else {
		delete(w.pauses, reason)
	}
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}
