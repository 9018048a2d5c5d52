package fleet

import (
	"sync"
	"time"
)

// clockTolerance is how far a clock may be from the store's before it is corrected. Hosts that keep good time so go on
// using their own, which is more exact than a reading over the network.
const clockTolerance = 50 * time.Millisecond

// clock tells the store's time, in which processes give each other every time. It counts on from one known time with
// the monotonic clock, so the host's own may be wrong, or be set, without effect.
type clock struct {
	mutex sync.Mutex
	// The store's time was storeTime at the local time anchor.
	storeTime, anchor time.Time
	// setBack adds up the corrections that went backwards.
	setBack time.Duration
}

// newClock returns a clock that goes by the host's until it is first corrected.
func newClock() *clock {
	now := time.Now()
	return &clock{storeTime: now.Round(0), anchor: now}
}

// at returns the store's time at a local time.
func (c *clock) at(local time.Time) time.Time {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.storeTime.Add(local.Sub(c.anchor))
}

// correct takes in a time that the store's clock showed at some moment between two local times.
func (c *clock) correct(shown, from, to time.Time) {
	if shown.After(c.at(from).Add(-clockTolerance)) && shown.Before(c.at(to).Add(clockTolerance)) {
		return
	}
	middle := from.Add(to.Sub(from) / 2)
	ahead := c.at(middle).Sub(shown)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.storeTime, c.anchor = shown.Round(0).Local(), middle
	c.setBack += max(ahead, 0)
}

// Now returns the time by the store's clock. Use it for every time that is stored or sent to another process.
func (v *View) Now() time.Time { return v.clock.at(time.Now()) }

// Local returns the moment on this process's monotonic clock at which the store's clock shows a time. A wait for that
// moment keeps its length if either clock is set meanwhile. The zero time stays zero.
func (v *View) Local(stored time.Time) time.Time {
	if stored.IsZero() {
		return stored
	}
	now := time.Now()
	return now.Add(stored.Sub(v.clock.at(now)))
}

// SetBack returns by how much Now has been set back in all.
func (v *View) SetBack() time.Duration {
	v.clock.mutex.Lock()
	defer v.clock.mutex.Unlock()
	return v.clock.setBack
}
