package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Heartbeat is what a process says about itself, several times a lease.
type Heartbeat struct {
	turn.Process
	Worker bool          `json:"worker,omitempty"`
	Lease  time.Duration `json:"lease"`
	// Gone is set on a process's last beat, when it runs nothing any more.
	Gone bool `json:"gone,omitempty"`
	// Resident is the id of the NATS server in whose process this one runs, if it does, and which it cannot outlive.
	Resident string `json:"resident,omitempty"`
	// Cooldowns are those that this worker ran into.
	Cooldowns []Cooldown `json:"cooldowns,omitempty"`
}

// A worker's CLIs die at term after its last stored beat. Others count on that a little later, to allow for clocks.
func LeaseTerm(lease time.Duration) time.Duration         { return lease * 8 / 10 }
func lapse(lease time.Duration) time.Duration             { return lease * 9 / 10 }
func HeartbeatInterval(lease time.Duration) time.Duration { return min(lease/6, 5*time.Second) }

type heardHeartbeat struct {
	Heartbeat
	at time.Time
}

func (h heardHeartbeat) alive(now time.Time) bool { return !h.Gone && now.Sub(h.at) < lapse(h.Lease) }

// takes reports whether the process takes turns, and those of a pinned agent if one is named.
func (b Heartbeat) takes(pinned string) bool {
	return b.Worker && !b.Draining && !b.Gone && (pinned == "" || slices.Contains(b.Agents, pinned))
}

func (b Heartbeat) lacks(agent string) bool { return slices.Contains(b.MissingWorkspaces, agent) }

// offer returns the worker's offer for a route, which may have a problem.
func (b Heartbeat) offer(route lanes.Route) (turn.Offer, bool) {
	index := slices.IndexFunc(b.Offers, func(offer turn.Offer) bool { return offer.Provider == route.Provider })
	if index < 0 || !b.takes(route.Pinned) {
		return turn.Offer{}, false
	}
	return b.Offers[index], true
}

// View is one process's view of all the others. It is safe for concurrent use.
type View struct {
	mutex sync.Mutex
	beats map[string]heardHeartbeat
	// keepers lists the workers whose beats have cooldowns.
	keepers []string
	// offeredAt is when each route was last on offer. It names an agent only if that is in lackedAt.
	offeredAt map[lanes.Route]time.Time
	// lackedAt is when each agent's workspace was first found missing on some worker.
	lackedAt map[string]time.Time
	// names holds the name of every worker ever heard of, but for those that an embedded server hosted.
	names map[string]bool
	// listeningSince restarts after an outage, during which nobody could be heard.
	listeningSince time.Time
	deafAt         time.Time
	Changed        wake.Signal
}

// NewView returns a view that has heard nothing yet.
func NewView() *View {
	return &View{
		beats: map[string]heardHeartbeat{}, offeredAt: map[lanes.Route]time.Time{}, lackedAt: map[string]time.Time{},
		names: map[string]bool{}, Changed: wake.NewSignal(),
	}
}

// Hear takes in a beat that was stored age ago.
func (f *View) Hear(beat Heartbeat, age time.Duration) {
	at := time.Now().Add(-age)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if known, ok := f.beats[beat.ID]; ok && (known.Gone || known.at.After(at)) {
		return
	}
	f.beats[beat.ID] = heardHeartbeat{Heartbeat: beat, at: at}
	f.keepers = slices.DeleteFunc(f.keepers, func(id string) bool { return id == beat.ID || f.beats[id].ID == "" })
	if len(beat.Cooldowns) > 0 {
		f.keepers = append(f.keepers, beat.ID)
	}
	if beat.Worker && beat.Resident == "" {
		f.names[beat.Name] = true
	}
	f.noteOffers(beat, at)
	f.Changed.Raise()
}

func (f *View) noteOffers(beat Heartbeat, at time.Time) {
	for _, agent := range beat.MissingWorkspaces {
		f.lackedAt[agent] = cmp.Or(f.lackedAt[agent], at)
	}
	agents := slices.DeleteFunc(append(slices.Collect(maps.Keys(f.lackedAt)), ""), beat.lacks)
	for _, offer := range beat.Offers {
		if offer.Problem != "" || !beat.takes("") {
			continue
		}
		for _, pinned := range append([]string{""}, beat.Agents...) {
			for _, agent := range agents {
				route := lanes.Route{Provider: offer.Provider, Pinned: pinned, Agent: agent}
				if at.After(f.offeredAt[route]) {
					f.offeredAt[route] = at
				}
			}
		}
	}
}

func (f *View) lastOffered(route lanes.Route) time.Time {
	route.ModelKey = ""
	lackedAt, lacked := f.lackedAt[route.Agent]
	if !lacked {
		route.Agent = ""
	}
	return slices.MaxFunc([]time.Time{f.offeredAt[route], lackedAt}, time.Time.Compare)
}

// inTouch notes that this process's own beat was stored, and drops those of processes that are long gone.
func (f *View) inTouch(lease time.Duration) {
	now := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if now.After(f.deafAt) {
		f.listeningSince = now
	}
	f.deafAt = now.Add(lease / 2)
	maps.DeleteFunc(f.beats, func(_ string, heard heardHeartbeat) bool { return now.Sub(heard.at) > 10*heard.Lease })
}

// Alive returns the beats of the running processes, by name.
func (f *View) Alive() []Heartbeat {
	now := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var beats []Heartbeat
	for _, heard := range f.beats {
		if heard.alive(now) {
			beats = append(beats, heard.Heartbeat)
		}
	}
	slices.SortFunc(beats, func(a, b Heartbeat) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return beats
}

// Only reports whether a worker has the fleet to itself. One under another name counts even after it has stopped,
// since its host may come back.
func (f *View) Only(id, name string) bool {
	now := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, heard := range f.beats {
		if heard.Worker && heard.ID != id && heard.alive(now) {
			return false
		}
	}
	return len(f.names) == 0 || len(f.names) == 1 && f.names[name]
}

func (f *View) Gone(id string) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.beats[id].Gone
}

// SoleWorker reports whether one worker is running, and no other has been heard of lately.
func (f *View) SoleWorker() bool {
	now := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	workers := 0
	for _, heard := range f.beats {
		if heard.Worker && (heard.alive(now) || heard.at.After(f.listeningSince) && now.Sub(heard.at) < heard.Lease) {
			workers++
		}
	}
	return workers == 1
}
