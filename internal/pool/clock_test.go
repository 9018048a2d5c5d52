package pool

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheClockStandsStillWhileAnyCallWaits(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		began, expired := time.Now(), make(chan time.Time, 1)
		c := startClock(time.Minute, func() { expired <- time.Now() })
		time.Sleep(20 * time.Second)
		c.pause()
		c.pause()
		time.Sleep(time.Hour)
		c.resume()
		time.Sleep(time.Hour)
		c.resume()
		if took := (<-expired).Sub(began); took != 2*time.Hour+time.Minute {
			t.Errorf("the clock ran out after %s", took)
		}
	})
}
