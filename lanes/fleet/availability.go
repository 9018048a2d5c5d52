package fleet

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Availability is how a route's turns stand to be served.
type Availability struct {
	// Ready lists the workers that would take a turn now, and Logins the identities among them.
	Ready  []turn.Process
	Logins []string
	// Probing counts those among them that would take just one, to probe a cooldown.
	Probing int
	// Cooling is the first cooldown to end, among the workers that are held back by one.
	Cooling *Cooldown
	// Problem is why some worker cannot run the provider.
	Problem string
	// Checking says that some worker will soon know whether it can.
	Checking bool
	// LacksWorkspace says that some worker of the provider lacks the agent's workspace, and NoWorkspace that the
	// workers of every provider do.
	LacksWorkspace, NoWorkspace bool
	// Unoffered is how long this process has been listening without any worker offering the route.
	Unoffered time.Duration
}

// Availability returns the prospects of a route.
func (f *View) Availability(route lanes.Route) Availability {
	now := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var outlook Availability
	someHave, someLack := false, false
	for _, heard := range f.beats {
		if !heard.alive(now) || !heard.takes(route.Pinned) {
			continue
		}
		lacks := heard.lacks(route.Agent)
		someHave, someLack = someHave || !lacks, someLack || lacks
		offer, offered := heard.offer(route)
		switch {
		case !offered:
		case lacks:
			outlook.LacksWorkspace = outlook.LacksWorkspace || offer.Problem == ""
		case offer.Checking:
			outlook.Checking = true
		case offer.Problem != "":
			outlook.Problem = offer.Problem
		default:
			cooling, probing := f.holdsBack(heard.ID, offer, route, now)
			outlook.add(heard.Process, offer, cooling, probing)
		}
	}
	outlook.NoWorkspace = someLack && !someHave
	if len(outlook.Ready) == 0 && outlook.Cooling == nil && now.Before(f.deafAt) {
		outlook.Unoffered = min(now.Sub(f.listeningSince), now.Sub(f.lastOffered(route)))
	}
	return outlook
}

func (o *Availability) add(worker turn.Process, offer turn.Offer, cooling *Cooldown, probing bool) {
	if cooling != nil {
		if o.Cooling == nil || cooling.Until.Before(o.Cooling.Until) {
			o.Cooling = cooling
		}
		return
	}
	o.Ready = append(o.Ready, worker)
	if probing {
		o.Probing++
	}
	if !slices.Contains(o.Logins, offer.Identity) {
		o.Logins = append(o.Logins, offer.Identity)
	}
}

// holdsBack returns the last to end of the cooldowns that keep a worker from a route, or nil. A cooldown of the
// worker's own that is due for a probe does not, and then probing is true.
func (f *View) holdsBack(worker string, offer turn.Offer, route lanes.Route, now time.Time) (last *Cooldown, probing bool) {
	for keeper, cooldown := range f.inForce(now) {
		switch {
		case !cooldown.covers(offer, route):
		case keeper == worker && cooldown.probeDue(now):
			probing = true
		case last == nil || cooldown.Until.After(last.Until):
			last = cooldown
		}
	}
	return last, probing
}

// inForce yields the cooldowns, each with the id of the worker that keeps it.
func (f *View) inForce(now time.Time) iter.Seq2[string, *Cooldown] {
	return func(yield func(string, *Cooldown) bool) {
		for _, keeper := range f.keepers {
			heard := f.beats[keeper]
			for index := range heard.Cooldowns {
				cooldown := &heard.Cooldowns[index]
				if cooldown.Until.After(now) && heard.alive(now) && !yield(keeper, cooldown) {
					return
				}
			}
		}
	}
}

// Ready reports whether one worker would take a turn on the route.
func (f *View) Ready(worker string, route lanes.Route) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	heard := f.beats[worker]
	offer, offered := heard.offer(route)
	cooling, _ := f.holdsBack(worker, offer, route, time.Now())
	return offered && offer.Problem == "" && !heard.lacks(route.Agent) && cooling == nil
}

// Outlasted reports whether another worker keeps a cooldown of the same scope that ends later. Ids break a tie.
func (f *View) Outlasted(worker string, own Cooldown) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for keeper, other := range f.inForce(time.Now()) {
		later := cmp.Or(other.Until.Compare(own.Until), cmp.Compare(keeper, worker)) > 0
		if keeper != worker && other.scope() == own.scope() && later {
			return true
		}
	}
	return false
}

// Cooldowns returns those in force, the latest to end first.
func (f *View) Cooldowns() []turn.Cooldown {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	cooldowns := []turn.Cooldown{}
	for _, cooldown := range f.inForce(time.Now()) {
		cooldowns = append(cooldowns, cooldown.status())
	}
	slices.SortFunc(cooldowns, func(a, b turn.Cooldown) int { return b.Until.Compare(a.Until) })
	return cooldowns
}
