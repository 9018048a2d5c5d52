package pool

import (
	"context"
	"sync"
	"time"

	"github.com/turnpike/turnpike/backends"
)

// clock measures a run's time against its timeout. It stands still while any tool call waits for permission.
type clock struct {
	mutex sync.Mutex
	// timer is nil for a run without a timeout.
	timer *time.Timer
	// left is the time that remained when the clock last started, which was at since.
	left  time.Duration
	since time.Time
	// pauses counts the reasons for which the clock stands still.
	pauses int
}

// startClock returns a clock that calls expire when the timeout is used up. A timeout of 0 never is.
func startClock(timeout time.Duration, expire func()) *clock {
	c := &clock{left: timeout, since: time.Now()}
	if timeout > 0 {
		c.timer = time.AfterFunc(timeout, expire)
	}
	return c
}

// pause stops the clock until resume is called as often. A run that is over pauses it for good.
func (c *clock) pause() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.pauses++; c.pauses == 1 && c.timer != nil {
		c.timer.Stop()
		c.left -= time.Since(c.since)
	}
}

func (c *clock) resume() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.pauses--; c.pauses == 0 && c.timer != nil {
		c.since = time.Now()
		c.timer.Reset(c.left)
	}
}

// permit answers Stream.Permit. Whatever context the driver gives, the question ends with the run.
func (r *Run) permit(ctx context.Context, action backends.Action) backends.Decision {
	r.clock.pause()
	defer r.clock.resume()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	action.Input = r.redact(action.Input)
	decision := r.job.Permit(ctx, action)
	if r.ctx.Err() != nil {
		return backends.Decision{Reason: backends.EndedUnapproved}
	}
	return decision
}
