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

// longestSilence returns how long a turn with this timeout may be silent. Unset fields are taken from defaults.
func (w Watchdog) longestSilence(defaults Watchdog, timeout time.Duration) time.Duration {
	if w.NoOutputTimeoutMs > 0 {
		return time.Duration(w.NoOutputTimeoutMs) * time.Millisecond
	}
	// If the user's minMs is above the default maxMs, the user's value wins.
	most := cmp.Or(w.MaxMs, max(defaults.MaxMs, w.MinMs))
	least := cmp.Or(w.MinMs, defaults.MinMs)
	share := most
	if timeout > 0 {
		share = int(float64(timeout.Milliseconds()) * cmp.Or(w.NoOutputTimeoutRatio, defaults.NoOutputTimeoutRatio))
	}
	return time.Duration(min(max(share, least), most)) * time.Millisecond
}

// watchdog aborts a run that has been silent for too long. It does not count the time for which it is paused.
type watchdog struct {
	mu         sync.Mutex
	timer      *time.Timer // nil once stopped
	lastOutput time.Time
	// pauses holds the reasons for which the CLI may be silent now, such as a tool call that is running.
	pauses map[string]struct{}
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
			options.Abort(Killed(turn.ClassTimeout,
				"%s printed nothing for %s; if it needs longer, raise its reliability.watchdog.%s.noOutputTimeoutMs",
				options.Provider, limit, block))
		}
	})
	return w
}

// expired is called when the timer fires, and sets it again if there is time left. So feed, which is called for every
// delta, need not touch the timer.
func (w *watchdog) expired(limit time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := limit - time.Since(w.lastOutput)
	switch {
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

// pause starts or ends one reason to be silent.
func (w *watchdog) pause(reason string, active bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastOutput = time.Now()
	if active {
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
