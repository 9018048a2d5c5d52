package fleet

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Availability says which workers could take a route's turns now, and what stops the others.
type Availability struct {
	// Ready lists the workers that would take a turn, whether or not they have a free slot.
	Ready []turn.Member
	// Logins lists the different identities that the ready workers are logged in with.
	Logins []string
	// Probing counts the ready workers that would take just one turn, as the probe of a cooldown.
	Probing int
	// Cooling is the cooldown whose end first makes another worker ready. It is nil if none holds a worker back.
	Cooling *Cooldown
	// Problem is why some worker cannot run the provider, such as a missing CLI.
	Problem string
	// Withdrawn is why some worker that has the provider can run nothing for now.
	Withdrawn string
	// Checking says that the model is worth waiting for. Either some worker is still finding out whether it can run the
	// provider, or every worker has withdrawn, so that no other model would fare better.
	Checking bool
	// LacksWorkspace says that some worker could run the provider but lacks the agent's workspace.
	LacksWorkspace bool
	// NoWorkspace says that every worker, of whichever provider, lacks the agent's workspace.
	NoWorkspace bool
	// Unmet has the needs, of any turn, that some worker of the route's provider does not meet.
	Unmet lanes.Needs
	// NeedsUpgrade says that there are workers, and that none of whichever provider meets the route's needs.
	NeedsUpgrade bool
	// OlderDispatcher says that a dispatcher which knows no needs is running.
	OlderDispatcher bool
	// Unoffered is how long no worker has offered the route. Time in which this process was cut off does not count.
	Unoffered time.Duration
}

// Availability returns how a route stands, going by the latest heartbeats.
func (v *View) Availability(route lanes.Route) Availability {
	now := time.Now()
	v.mutex.Lock()
	defer v.mutex.Unlock()
	var availability Availability
	var someHaveWorkspace, someLackWorkspace, someHostWorks, someMeetNeeds, someLackNeeds bool
	for _, process := range v.processes {
		worker := process.heartbeat
		if !worker.Worker && worker.Meets == 0 && process.alive(now) {
			availability.OlderDispatcher = true
		}
		if !process.alive(now) || !worker.takesTurns(route.Pinned) {
			continue
		}
		meetsNeeds := worker.Meets.Cover(route.Needs)
		someMeetNeeds = someMeetNeeds || meetsNeeds
		someLackNeeds = someLackNeeds || !meetsNeeds
		lacksWorkspace := worker.lacksWorkspace(route.Agent)
		someHaveWorkspace = someHaveWorkspace || !lacksWorkspace
		someLackWorkspace = someLackWorkspace || lacksWorkspace
		someHostWorks = someHostWorks || worker.Withdrawn == ""
		offer, offered := worker.offerFor(route)
		// A pinned lane carries several providers, so its workers pull tickets for those that they lack too.
		if offered && offer.Problem == "" || route.Pinned != "" {
			availability.Unmet |= (lanes.KnownNeeds | route.Needs) &^ worker.Meets
		}
		switch {
		case !offered || !meetsNeeds:
		case lacksWorkspace:
			availability.LacksWorkspace = availability.LacksWorkspace || offer.Problem == ""
		case offer.Checking:
			availability.Checking = true
		case offer.Problem != "":
			availability.Problem = offer.Problem
			if offer.Problem == worker.Withdrawn {
				availability.Withdrawn = worker.Withdrawn
			}
		default:
			cooldown, probing := v.blockingCooldown(worker.ID, offer, route, now)
			if cooldown != nil {
				availability.addCooling(cooldown)
			} else {
				availability.addReady(worker.Member, offer.Identity, probing)
			}
		}
	}
	if availability.Withdrawn != "" && !someHostWorks {
		availability.Checking = true
	}
	availability.NoWorkspace = someLackWorkspace && !someHaveWorkspace
	availability.NeedsUpgrade = someLackNeeds && !someMeetNeeds
	unoffered := len(availability.Ready) == 0 && availability.Cooling == nil
	if unoffered && now.Before(v.connectedUntil) {
		availability.Unoffered = min(now.Sub(v.connectedSince), now.Sub(v.lastOffered(route)))
	}
	return availability
}

func (a *Availability) addCooling(cooldown *Cooldown) {
	if a.Cooling == nil || cooldown.Until.Before(a.Cooling.Until) {
		a.Cooling = cooldown
	}
}

func (a *Availability) addReady(worker turn.Member, login string, probing bool) {
	a.Ready = append(a.Ready, worker)
	if probing {
		a.Probing++
	}
	if !slices.Contains(a.Logins, login) {
		a.Logins = append(a.Logins, login)
	}
}

// blockingCooldown returns the cooldown that keeps a worker from a route the longest, or nil. A cooldown applies to
// all workers with the same login, whichever of them owns it. If it is due for a probe it does not block its owner,
// and then probing is true.
func (v *View) blockingCooldown(
	worker string, offer turn.Offer, route lanes.Route, now time.Time,
) (longest *Cooldown, probing bool) {
	for owner, cooldown := range v.cooldownsInForce(now) {
		switch {
		case !cooldown.covers(offer, route):
		case owner == worker && cooldown.probeDue(v.clock.at(now)):
			probing = true
		case longest == nil || cooldown.Until.After(longest.Until):
			longest = cooldown
		}
	}
	return longest, probing
}

// cooldownsInForce yields the cooldowns of the running workers, each with the id of the worker that owns it.
func (v *View) cooldownsInForce(now time.Time) iter.Seq2[string, *Cooldown] {
	return func(yield func(string, *Cooldown) bool) {
		for _, owner := range v.cooldownOwners {
			process := v.processes[owner]
			for index := range process.heartbeat.Cooldowns {
				cooldown := &process.heartbeat.Cooldowns[index]
				if !cooldown.Until.After(v.clock.at(now)) || !process.alive(now) {
					continue
				}
				if !yield(owner, cooldown) {
					return
				}
			}
		}
	}
}

// Ready reports whether one worker would take a turn on the route.
func (v *View) Ready(worker string, route lanes.Route) bool {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	heartbeat := v.processes[worker].heartbeat
	offer, offered := heartbeat.offerFor(route)
	cooldown, _ := v.blockingCooldown(worker, offer, route, time.Now())
	able := !heartbeat.lacksWorkspace(route.Agent) && heartbeat.Meets.Cover(route.Needs)
	return offered && offer.Problem == "" && able && cooldown == nil
}

// Outlasted reports whether another worker owns a cooldown for the same login and model that ends later than the given
// worker's own. If they end together, the worker with the higher id wins.
func (v *View) Outlasted(worker string, own Cooldown) bool {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	for owner, other := range v.cooldownsInForce(time.Now()) {
		later := cmp.Or(other.Until.Compare(own.Until), cmp.Compare(owner, worker)) > 0
		if owner != worker && other.scope() == own.scope() && later {
			return true
		}
	}
	return false
}

// Cooldowns returns the fleet's cooldowns that are in force, as a status shows them. The last to end comes first.
func (v *View) Cooldowns() []turn.Cooldown {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	cooldowns := []turn.Cooldown{}
	for _, cooldown := range v.cooldownsInForce(time.Now()) {
		cooldowns = append(cooldowns, cooldown.Status())
	}
	slices.SortFunc(cooldowns, func(a, b turn.Cooldown) int { return b.Until.Compare(a.Until) })
	return cooldowns
}
