package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/lanes"
)

// strandedAfter is how long a ticket may stay unclaimed beside a free slot before it stops taking up room.
const strandedAfter = passInterval / 2

// resource is what accounts compete for: either the slots of some workers, or the width of a lane.
type resource struct {
	// workers is the workers' ids, sorted and joined.
	workers string
	lane    string
}

// crew is the workers that would take a route's turns now. It is empty while the route's provider is paused.
type crew struct {
	resource resource
	// slots is keyed by worker id.
	slots map[string]int
}

func (p *pass) crew(route lanes.Route) *crew {
	route = lineRoute(route)
	if known := p.crews[route]; known != nil {
		return known
	}
	c := &crew{slots: map[string]int{}}
	var ids []string
	if !p.paused(route) {
		for _, worker := range p.availability(route).Ready {
			c.slots[worker.ID] = worker.Slots
			ids = append(ids, worker.ID)
		}
	}
	slices.Sort(ids)
	c.resource.workers = strings.Join(ids, " ")
	p.crews[route] = c
	return c
}

func (c *crew) includes(other *crew) bool {
	for id := range other.slots {
		if _, found := c.slots[id]; !found {
			return false
		}
	}
	return true
}

// occupancy is what the heads in the window take up.
type occupancy struct {
	// running counts turns by worker, and onLane those that run or have a ticket by lane.
	running, onLane map[string]int
	// unclaimed counts the tickets that are expected to take a slot soon.
	unclaimed map[*crew]int
	byAccount map[string][]*OpenTurn
}

func (p *pass) measureWindow() *occupancy {
	taken := &occupancy{
		running: map[string]int{}, onLane: map[string]int{}, unclaimed: map[*crew]int{},
		byAccount: map[string][]*OpenTurn{},
	}
	for _, head := range p.scheduler.window.heads {
		taken.add(p, head)
	}
	return taken
}

func (o *occupancy) add(p *pass, head *OpenTurn) {
	account := head.ID.Account()
	o.byAccount[account] = append(o.byAccount[account], head)
	if head.nominated() && !head.handled() {
		return // It waits for its own account, and must hold up no other.
	}
	o.onLane[head.Lane()]++
	if !head.Waiting() {
		o.running[head.Holder]++
	} else if !head.stranded {
		o.unclaimed[p.crew(head.Route)]++
	}
}

func (o *occupancy) freeSlots(c *crew) (free int) {
	for id, slots := range c.slots {
		free += max(slots-o.running[id], 0)
	}
	return free
}

// hasRoom reports whether one more of a route's heads may have a ticket. There is a ticket for each free slot. When no
// slot is free there is a spare one, unless keepsSlotOpen forbids it, so that the next worker to finish need not wait
// for a scheduler.
func (p *pass) hasRoom(route lanes.Route, taken *occupancy) bool {
	// Tickets that gather on paused lanes, or on those without workers, would later all go ahead of a newcomer.
	if p.paused(route) {
		return false
	}
	own := p.crew(route)
	if len(own.slots) == 0 {
		// One ticket in all is ready for the worker that comes.
		return taken.onLane[route.Lane()] == 0 && !taken.awaitsCrew()
	}
	if p.laneIsFull(route, taken) {
		return false
	}
	// A ticket that could go to a worker outside this crew is not counted, or a slot here might stay idle.
	ahead := 0
	for other, tickets := range taken.unclaimed {
		if other.resource == own.resource {
			ahead += tickets
		} else if own.includes(other) {
			ahead += min(tickets, taken.freeSlots(other))
		}
	}
	free := taken.freeSlots(own)
	return ahead < free || free == 0 && ahead == 0 && !p.keepsSlotOpen(own.resource, taken)
}

// keepsSlotOpen reports whether a line on the same workers can compete only once a turn has ended. A ticket issued now
// would take that turn's slot first.
func (p *pass) keepsSlotOpen(workers resource, taken *occupancy) bool {
	for route, lines := range p.scheduler.window.lines {
		if p.crew(route).resource != workers {
			continue
		}
		if p.laneIsFull(route, taken) {
			return true
		}
		for _, l := range lines {
			if p.waitsForFreeSlot(l, taken) {
				return true
			}
		}
	}
	return false
}

func (p *pass) laneIsFull(route lanes.Route, taken *occupancy) bool {
	width := p.scheduler.options.Lane(route.Lane()).Width
	return width > 0 && taken.onLane[route.Lane()] >= width
}

// awaitsCrew reports whether a ticket is out that no worker would take now.
func (o *occupancy) awaitsCrew() bool {
	for c := range o.unclaimed {
		if len(c.slots) == 0 {
			return true
		}
	}
	return false
}

// markStranded finds the tickets that no free worker takes, as when one waits in the busy worker that has its session.
// The log does not show that, so only time can tell.
func (p *pass) markStranded() {
	taken := p.measureWindow()
	for _, head := range p.scheduler.window.heads {
		switch {
		case !head.Waiting() || !head.handled():
		case taken.freeSlots(p.crew(head.Route)) == 0:
			head.besideFreeSlotAt = time.Time{}
		case head.besideFreeSlotAt.IsZero():
			head.besideFreeSlotAt = p.now
		case p.now.Sub(head.besideFreeSlotAt) >= strandedAfter:
			head.stranded = true
		}
	}
}
