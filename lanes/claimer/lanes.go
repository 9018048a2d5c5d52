package claimer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

// readLanes learns which lanes the dispatchers have made, and takes the shortest of their leases as the worker's.
func (c *claimer) readLanes(ctx context.Context) error {
	all, err := c.store.Lanes(ctx)
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return errors.New("no lane exists yet")
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.lanes = all
	c.laneLease = all[0].Lease
	for _, lane := range all {
		c.laneLease = min(c.laneLease, lane.Lease)
	}
	return nil
}

// keepReadingLanes covers for a missed broadcast. A dispatcher sends one when it changes the lanes.
func (c *claimer) keepReadingLanes() {
	for retry.Sleep(c.taking, 2*c.heartbeatInterval()) {
		_ = c.readLanes(c.taking) // The lanes as last read stay in force.
	}
}

// laneProblem says why the worker must leave a lane alone, or returns "". The caller holds the mutex.
func (c *claimer) laneProblem(name string) string {
	index := slices.IndexFunc(c.lanes, func(lane lanes.Lane) bool { return lane.Name == name })
	if index < 0 {
		return fmt.Sprintf("no dispatcher has a lane for %s; add it to the dispatchers' config", name)
	}
	width, allowed := c.lanes[index].Width, c.executor.Width(name)
	if allowed > 0 && (width == 0 || width > allowed) {
		return fmt.Sprintf("the lane of %s is wider than the %d at a time that worker %s allows; "+
			"make serialize and maxConcurrent agree", name, allowed, c.self.Name)
	}
	return ""
}

func (c *claimer) laneFits(name string) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.laneProblem(name) == ""
}

func (c *claimer) hasUnlimitedWidth(name string) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.ContainsFunc(c.lanes, func(lane lanes.Lane) bool { return lane.Name == name && lane.Width == 0 })
}

// serves reports whether the worker would take a turn on the route now.
func (c *claimer) serves(route lanes.Route) bool {
	// Just after a reload, the heartbeat may name an agent whose lane is not yet as it should be.
	if route.Pinned != "" && !c.laneFits(route.Lane()) {
		return false
	}
	return c.fleet.Ready(c.self.ID, route) && c.taking.Err() == nil && c.lease.currentTerm().Err() == nil
}

// wantedLanes returns the lanes to pull: those of the providers and the pinned agents that the worker can run now.
func (c *claimer) wantedLanes() []string {
	c.mutex.Lock()
	offers := c.offers
	c.mutex.Unlock()
	pinned := c.executor.Configured().Agents
	var wanted []string
	for _, offer := range offers {
		if offer.Problem == "" && c.serves(lanes.Route{Provider: offer.Provider}) {
			wanted = append(wanted, offer.Provider)
		}
		for _, agent := range pinned {
			route := lanes.Route{Provider: offer.Provider, Pinned: agent, Agent: agent}
			if !slices.Contains(wanted, route.Lane()) && c.serves(route) {
				wanted = append(wanted, route.Lane())
			}
		}
	}
	return wanted
}
