package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/lanes"
)

// forgetAfterLeases is how many of its leases a silent process stays in a view.
const forgetAfterLeases = 10

// heard is a process's latest heartbeat, with the time at which it was stored, by this process's clock.
type heard struct {
	heartbeat Heartbeat
	at        time.Time
}

func (h heard) alive(now time.Time) bool {
	return !h.heartbeat.Gone && now.Sub(h.at) < deadAfter(h.heartbeat.Lease)
}

// View is what one process knows of the fleet, itself included. It is safe for concurrent use.
type View struct {
	// Changed is raised for each heartbeat that the view takes in. It can wake only one loop.
	Changed wake.Signal
	clock   *clock

	mutex sync.Mutex
	// processes is keyed by process id.
	processes map[string]heard
	// cooldownOwners lists the workers whose heartbeats have cooldowns, so that a search for those skips the rest.
	cooldownOwners []string
	// offeredAt is when some worker last offered each route. Its keys have no model key. They name an agent only if
	// that is in lackedAt, since for any other agent the time is that of the route without an agent.
	offeredAt map[lanes.Route]time.Time
	// lackedAt is when each agent's workspace was first found missing on some worker.
	lackedAt map[string]time.Time
	// workerNames holds the name of every worker ever heard of, except those in the process of an embedded server.
	workerNames map[string]bool
	// lastWords holds the latest heartbeat under each of those names, for an hour.
	lastWords map[string]heard
	// This process has been in touch with the store without a break from connectedSince, and counts as being so until
	// connectedUntil. Outside that time, silence says nothing about the others.
	connectedSince, connectedUntil time.Time
}

// NewView returns a view that has heard nothing yet.
func NewView() *View {
	return &View{
		Changed:     wake.NewSignal(),
		clock:       newClock(),
		processes:   map[string]heard{},
		offeredAt:   map[lanes.Route]time.Time{},
		lackedAt:    map[string]time.Time{},
		workerNames: map[string]bool{},
		lastWords:   map[string]heard{},
	}
}

// Hear takes in a heartbeat that was stored age ago. It ignores one that is older than the process's latest, or that
// comes after the process has left.
func (v *View) Hear(heartbeat Heartbeat, age time.Duration) {
	at := time.Now().Add(-age)
	v.mutex.Lock()
	defer v.mutex.Unlock()
	known := v.processes[heartbeat.ID]
	// A heartbeat that was read from the store may have been overtaken by a live one. The last one has no number.
	overtaken := heartbeat.Number < known.heartbeat.Number && !heartbeat.Gone
	if known.heartbeat.Gone || known.at.After(at) || overtaken {
		return
	}
	v.processes[heartbeat.ID] = heard{heartbeat: heartbeat, at: at}
	v.cooldownOwners = slices.DeleteFunc(v.cooldownOwners, func(id string) bool {
		_, known := v.processes[id]
		return !known || id == heartbeat.ID
	})
	if len(heartbeat.Cooldowns) > 0 {
		v.cooldownOwners = append(v.cooldownOwners, heartbeat.ID)
	}
	if heartbeat.Worker && heartbeat.Resident == "" {
		v.workerNames[heartbeat.Name] = true
	}
	v.recordLastWord(v.processes[heartbeat.ID])
	v.recordOffers(heartbeat, at)
	v.Changed.Raise()
}

// recordOffers brings lackedAt and offeredAt up to date with a heartbeat.
func (v *View) recordOffers(heartbeat Heartbeat, at time.Time) {
	for _, agent := range heartbeat.MissingWorkspaces {
		v.lackedAt[agent] = cmp.Or(v.lackedAt[agent], at)
	}
	// The empty name stands for every agent whose workspace no worker has lacked.
	agents := append(slices.Collect(maps.Keys(v.lackedAt)), "")
	agents = slices.DeleteFunc(agents, heartbeat.lacksWorkspace)
	for _, offer := range heartbeat.Offers {
		if offer.Problem != "" || !heartbeat.takesTurns("") {
			continue
		}
		for _, pinned := range append([]string{""}, heartbeat.Agents...) {
			for _, agent := range agents {
				route := lanes.Route{Provider: offer.Provider, Pinned: pinned, Agent: agent}
				for _, rounded := range []lanes.Needs{0, lanes.FirstNeeds, lanes.KnownNeeds} {
					route.Needs = heartbeat.Meets & rounded
					v.recordOffer(route, at)
				}
			}
		}
	}
}

func (v *View) recordOffer(route lanes.Route, at time.Time) {
	if at.After(v.offeredAt[route]) {
		v.offeredAt[route] = at
	}
}

// lastOffered returns when some worker last offered a route. An agent's routes are tracked only from the moment that
// its workspace is first found missing, so they count as offered until then.
func (v *View) lastOffered(route lanes.Route) time.Time {
	route.ModelKey = ""
	route.Needs = route.Needs.Rounded() & lanes.KnownNeeds
	lackedAt, lacked := v.lackedAt[route.Agent]
	if !lacked {
		route.Agent = ""
	}
	return slices.MaxFunc([]time.Time{v.offeredAt[route], lackedAt}, time.Time.Compare)
}

// confirmConnected records that this process's own heartbeat was stored, and drops processes that are long gone.
func (v *View) confirmConnected(lease time.Duration) {
	now := time.Now()
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if now.After(v.connectedUntil) {
		v.connectedSince = now
	}
	v.connectedUntil = now.Add(lease / 2)
	v.forgetLastWords(now)
	maps.DeleteFunc(v.processes, func(_ string, process heard) bool {
		return now.Sub(process.at) > forgetAfterLeases*process.heartbeat.Lease
	})
}

// Alive returns the heartbeats of the running processes, sorted by name.
func (v *View) Alive() []Heartbeat {
	now := time.Now()
	v.mutex.Lock()
	defer v.mutex.Unlock()
	var alive []Heartbeat
	for _, process := range v.processes {
		if process.alive(now) {
			alive = append(alive, process.heartbeat)
		}
	}
	slices.SortFunc(alive, func(a, b Heartbeat) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return alive
}

// IsOnlyWorker reports whether the worker with this id and name is the only one that the fleet has had. A worker with
// another name counts even after it has stopped, since its host may come back.
func (v *View) IsOnlyWorker(id, name string) bool {
	now := time.Now()
	v.mutex.Lock()
	defer v.mutex.Unlock()
	for other, process := range v.processes {
		if other != id && process.heartbeat.Worker && process.alive(now) {
			return false
		}
	}
	return len(v.workerNames) == 0 || len(v.workerNames) == 1 && v.workerNames[name]
}

// Gone reports whether a process is known to have ended. One that is merely silent is not gone.
func (v *View) Gone(id string) bool {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return v.processes[id].heartbeat.Gone
}

// SoleWorker reports whether exactly one worker is running or has been heard from within its lease. One that has just
// stopped counts, since it may be restarting.
func (v *View) SoleWorker() bool {
	now := time.Now()
	v.mutex.Lock()
	defer v.mutex.Unlock()
	workers := 0
	for _, process := range v.processes {
		heardLately := process.at.After(v.connectedSince) && now.Sub(process.at) < process.heartbeat.Lease
		if process.heartbeat.Worker && (process.alive(now) || heardLately) {
			workers++
		}
	}
	return workers == 1
}
