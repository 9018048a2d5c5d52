package lanes

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Beat is what a process says about itself, several times a lease.
type Beat struct {
	turn.Process
	Worker bool          `json:"worker,omitempty"`
	Lease  time.Duration `json:"lease"`
	// Gone is set on a process's last beat, when it runs nothing any more.
	Gone bool `json:"gone,omitempty"`
	// Resident is the id of the NATS server in whose process this one runs, if it does, and which it cannot outlive.
	Resident string `json:"resident,omitempty"`
	// Cooldowns are those that this worker ran into.
	Cooldowns []turn.Cooldown `json:"cooldowns,omitempty"`
}

// A worker's CLIs die at term after its last stored beat. Others count on that a little later, to allow for clocks.
func term(lease time.Duration) time.Duration  { return lease * 8 / 10 }
func lapse(lease time.Duration) time.Duration { return lease * 9 / 10 }
func pulse(lease time.Duration) time.Duration { return min(lease/6, 5*time.Second) }

type heardBeat struct {
	Beat
	at time.Time
}

func (h heardBeat) alive(now time.Time) bool { return !h.Gone && now.Sub(h.at) < lapse(h.Lease) }

// offer returns the worker's offer for a route, which may have a problem.
func (b Beat) offer(route Route) (turn.Offer, bool) {
	index := slices.IndexFunc(b.Offers, func(offer turn.Offer) bool { return offer.Provider == route.Provider })
	if index < 0 || b.Draining || b.Gone || route.Pinned != "" && !slices.Contains(b.Agents, route.Pinned) {
		return turn.Offer{}, false
	}
	return b.Offers[index], true
}

// Fleet is one process's view of all the others. It is safe for concurrent use.
type Fleet struct {
	mutex sync.Mutex
	beats map[string]heardBeat
	// offeredAt is when each route was last on offer.
	offeredAt map[Route]time.Time
	// listeningSince restarts after an outage, during which nobody could be heard.
	listeningSince time.Time
	deafAt         time.Time
	changed        signal
}

// NewFleet returns a view that has heard nothing yet.
func NewFleet() *Fleet {
	return &Fleet{beats: map[string]heardBeat{}, offeredAt: map[Route]time.Time{}, changed: newSignal()}
}

// Hear takes in a beat that was stored age ago.
func (f *Fleet) Hear(beat Beat, age time.Duration) {
	at := time.Now().Add(-age)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if known, ok := f.beats[beat.ID]; ok && (known.Gone || known.at.After(at)) {
		return
	}
	f.beats[beat.ID] = heardBeat{Beat: beat, at: at}
	for _, offer := range beat.Offers {
		for _, agent := range append([]string{""}, beat.Agents...) {
			route := Route{Provider: offer.Provider, Pinned: agent}
			if _, offered := beat.offer(route); offered && offer.Problem == "" && at.After(f.offeredAt[route]) {
				f.offeredAt[route] = at
			}
		}
	}
	f.changed.raise()
}

// inTouch notes that this process's own beat was stored, and drops those of processes that are long gone.
func (f *Fleet) inTouch(lease time.Duration) {
	now := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if now.After(f.deafAt) {
		f.listeningSince = now
	}
	f.deafAt = now.Add(lease / 2)
	maps.DeleteFunc(f.beats, func(_ string, heard heardBeat) bool { return now.Sub(heard.at) > 10*heard.Lease })
}

// Outlook is how a route's turns stand to be served.
type Outlook struct {
	// Ready lists the workers that would take a turn now, and Logins the identities among them.
	Ready  []turn.Process
	Logins []string
	// Cooling is the first cooldown to end, among the workers that are held back by one.
	Cooling *turn.Cooldown
	// Problem is why some worker cannot run the provider.
	Problem string
	// Checking says that some worker will soon know whether it can.
	Checking bool
	// Unoffered is how long this process has been listening without any worker offering the route.
	Unoffered time.Duration
}

// Outlook returns the prospects of a route.
func (f *Fleet) Outlook(route Route) Outlook {
	now := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var outlook Outlook
	cooldowns := f.cooldownsAt(now)
	for _, heard := range f.beats {
		offer, offered := heard.offer(route)
		if !offered || !heard.alive(now) {
			continue
		}
		cooling := cooldownOf(offer, cooldowns)
		switch {
		case offer.Checking:
			outlook.Checking = true
		case offer.Problem != "":
			outlook.Problem = offer.Problem
		case cooling < 0:
			outlook.Ready = append(outlook.Ready, heard.Process)
			if !slices.Contains(outlook.Logins, offer.Identity) {
				outlook.Logins = append(outlook.Logins, offer.Identity)
			}
		case outlook.Cooling == nil || cooldowns[cooling].Until.Before(outlook.Cooling.Until):
			outlook.Cooling = &cooldowns[cooling]
		}
	}
	if len(outlook.Ready) == 0 && outlook.Cooling == nil && now.Before(f.deafAt) {
		outlook.Unoffered = min(now.Sub(f.listeningSince), now.Sub(f.offeredAt[route]))
	}
	return outlook
}

func cooldownOf(offer turn.Offer, cooldowns []turn.Cooldown) int {
	return slices.IndexFunc(cooldowns, func(c turn.Cooldown) bool { return c.Provider == offer.Provider && c.Identity == offer.Identity })
}

// ready reports whether one worker would take a turn on the route.
func (f *Fleet) ready(worker string, route Route) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	offer, offered := f.beats[worker].offer(route)
	return offered && offer.Problem == "" && cooldownOf(offer, f.cooldownsAt(time.Now())) < 0
}

// Cooldowns returns those in force, the latest to end first.
func (f *Fleet) Cooldowns() []turn.Cooldown {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.cooldownsAt(time.Now())
}

func (f *Fleet) cooldownsAt(now time.Time) []turn.Cooldown {
	cooldowns := []turn.Cooldown{}
	for _, heard := range f.beats {
		for _, cooldown := range heard.Cooldowns {
			if cooldown.Until.After(now) && heard.alive(now) {
				cooldowns = append(cooldowns, cooldown)
			}
		}
	}
	slices.SortFunc(cooldowns, func(a, b turn.Cooldown) int { return b.Until.Compare(a.Until) })
	return cooldowns
}

// Alive returns the beats of the running processes, by name.
func (f *Fleet) Alive() []Beat {
	now := time.Now()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var beats []Beat
	for _, heard := range f.beats {
		if heard.alive(now) {
			beats = append(beats, heard.Beat)
		}
	}
	slices.SortFunc(beats, func(a, b Beat) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return beats
}

func (f *Fleet) gone(id string) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.beats[id].Gone
}

// soleWorker reports whether one worker is running, and no other has been heard of lately.
func (f *Fleet) soleWorker() bool {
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
