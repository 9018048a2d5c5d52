package claimer

import (
	"context"
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// lanesGrace is how long after a reload the lanes may differ from the worker's config before that is a problem. The
// dispatchers need a moment to follow, and turns must not fail or fall back meanwhile.
const lanesGrace = 5 * time.Second

// heartbeat returns what the worker tells the fleet about itself, as things stand now.
func (c *claimer) heartbeat() fleet.Heartbeat {
	heartbeat := fleet.Heartbeat{Member: c.self, Worker: true}
	configured := c.executor.Configured()
	lanesMayLag := time.Since(configured.ReloadedAt) < lanesGrace
	heartbeat.Config = configured.State.String()
	heartbeat.Offers = c.executor.Offers()
	heartbeat.Withdrawn = c.executor.Withdrawn()
	heartbeat.Draining = c.taking.Err() != nil
	heartbeat.MissingWorkspaces = c.executor.MissingWorkspaces()
	c.endCooldownsOfOldLogins(heartbeat.Offers)
	outlasted := func(own fleet.Cooldown) bool { return c.fleet.Outlasted(c.self.ID, own) }
	heartbeat.Cooldowns = c.cooldowns.List(outlasted, c.now())
	heartbeat.Running = heartbeat.Slots - c.slots.available()

	c.mutex.Lock()
	defer c.mutex.Unlock()
	heartbeat.Lease = c.laneLease
	for index, offer := range heartbeat.Offers {
		if heartbeat.Withdrawn != "" && (offer.Problem == "" || offer.Checking) {
			heartbeat.Offers[index].Problem = heartbeat.Withdrawn
			heartbeat.Offers[index].Checking = false
		} else if offer.Problem == "" {
			heartbeat.Offers[index].Problem = c.laneProblem(offer.Provider)
			heartbeat.Offers[index].Checking = lanesMayLag && heartbeat.Offers[index].Problem != ""
		}
	}
	heartbeat.Agents = slices.DeleteFunc(slices.Clone(configured.Agents), func(agent string) bool {
		return !lanesMayLag && c.laneProblem(lanes.Route{Pinned: agent}.Lane()) != ""
	})
	c.offers = heartbeat.Offers
	return heartbeat
}

// now returns the time by the store's clock, and keeps the worker's cooldowns in step with that clock.
func (c *claimer) now() time.Time {
	c.cooldowns.FollowClock(c.fleet.SetBack())
	return c.fleet.Now()
}

// endCooldownsOfOldLogins ends the cooldowns of every provider that the worker now runs under another login.
func (c *claimer) endCooldownsOfOldLogins(offers []turn.Offer) {
	c.cooldowns.End(func(kept *fleet.KeptCooldown) bool {
		return slices.ContainsFunc(offers, func(offer turn.Offer) bool {
			return offer.Provider == kept.Provider && offer.Problem == "" && offer.Identity != kept.Identity
		})
	})
}

// renewLease follows each heartbeat that was stored, and lets the worker's CLIs run for another lease.
func (c *claimer) renewLease(heartbeat fleet.Heartbeat, sent time.Time) {
	until := sent.Add(fleet.LeaseTerm(heartbeat.Lease))
	c.executor.Renew(until)
	c.lease.extend(until)
	c.slots.freed.Raise() // This wakes the puller, since the lanes to pull may have changed.
}

// announce sends a heartbeat ahead of its time. If that fails, the next regular one brings the same news.
func (c *claimer) announce(ctx context.Context) { _, _ = c.presence.Announce(ctx) }

func (c *claimer) announceOfferChanges() {
	for {
		select {
		case <-c.taking.Done():
			return
		case <-c.executor.OffersChanged():
			c.announce(c.taking)
		}
	}
}

func (c *claimer) leaseLength() time.Duration {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.laneLease
}

func (c *claimer) heartbeatInterval() time.Duration { return fleet.HeartbeatInterval(c.leaseLength()) }

func (c *claimer) serveBroadcast(broadcast lanes.Broadcast) {
	if broadcast.Forget != "" {
		c.executor.Forget(broadcast.Forget)
		return
	}
	ending := turn.EndCooldowns{Provider: broadcast.EndCooldowns, Model: broadcast.OnlyModel}
	c.cooldowns.End(func(kept *fleet.KeptCooldown) bool { return ending.Matches(kept.Status()) })
	if err := c.readLanes(c.taking); err == nil {
		c.announce(c.taking)
	}
}
