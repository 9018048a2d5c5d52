package lanes

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// longestCooldown bounds a vendor's reset time, so that a wrong one heals by itself.
const longestCooldown = 24 * time.Hour

// cooldownSteps is how long a login rests after each failure in a row, when the vendor names no time.
// The other classes may be down to one request, and must not hold up the rest.
var cooldownSteps = map[turn.Class][]time.Duration{
	turn.ClassRateLimit: {30 * time.Second, time.Minute, 5 * time.Minute},
	turn.ClassAuth:      {30 * time.Second, time.Minute, 5 * time.Minute},
	turn.ClassBilling:   {5 * time.Minute, 15 * time.Minute, time.Hour},
}

// cooldowns are those that one worker ran into, by provider.
type cooldowns struct {
	mutex   sync.Mutex
	strikes map[string]int
	latest  map[string]turn.Cooldown
}

// strike starts a cooldown if the failure calls for one, and returns its end.
func (c *cooldowns) strike(offer turn.Offer, failure turn.Failure, now time.Time) (time.Time, bool) {
	steps := cooldownSteps[failure.Class]
	if steps == nil {
		return time.Time{}, false
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	// Attempts that ran side by side and failed together are one strike.
	switch previous := c.latest[offer.Provider]; {
	case previous.Identity != offer.Identity:
		c.strikes[offer.Provider] = 0
	case !previous.Until.After(now):
		c.strikes[offer.Provider]++
	}
	rest := steps[min(c.strikes[offer.Provider], len(steps)-1)]
	if !failure.RetryAt.IsZero() {
		rest = min(max(failure.RetryAt.Sub(now), time.Second), longestCooldown)
	}
	until := now.Add(rest)
	c.latest[offer.Provider] = turn.Cooldown{Provider: offer.Provider, Identity: offer.Identity, Class: failure.Class, Message: Clip(failure.Message, 500), Until: until}
	return until, true
}

// forgive forgets a provider's strikes, and its cooldown unless that is still in force and force is false.
func (c *cooldowns) forgive(provider string, force bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if force || c.latest[provider].Until.Before(time.Now()) {
		delete(c.latest, provider)
	}
}

func (c *cooldowns) list() []turn.Cooldown {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Collect(maps.Values(c.latest))
}
