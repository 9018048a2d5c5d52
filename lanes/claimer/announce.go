package claimer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// describe returns the worker's beat, with the offers as they are now.
func (w *claimer) describe() fleet.Heartbeat {
	beat := fleet.Heartbeat{Process: w.Self, Worker: true}
	beat.Offers, beat.Draining = w.Executor.Offers(), w.taking.Err() != nil
	beat.MissingWorkspaces = w.Executor.MissingWorkspaces()
	w.cooldowns.End(func(kept *fleet.KeptCooldown) bool {
		return slices.ContainsFunc(beat.Offers, func(offer turn.Offer) bool {
			return offer.Provider == kept.Provider && offer.Problem == "" && offer.Identity != kept.Identity
		})
	})
	beat.Cooldowns = w.cooldowns.List(func(own fleet.Cooldown) bool { return w.Fleet.Outlasted(w.Self.ID, own) }, time.Now())
	beat.Running = beat.Slots - w.slots.available()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	beat.Lease = w.Lease
	for index, offer := range beat.Offers {
		if offer.Problem == "" {
			beat.Offers[index].Problem = w.laneProblem(offer.Provider)
		}
	}
	beat.Agents = slices.DeleteFunc(slices.Clone(beat.Agents), func(agent string) bool { return w.laneProblem(lanes.Route{Pinned: agent}.Lane()) != "" })
	w.offers = beat.Offers
	return beat
}

// laneProblem says why the worker must leave a lane alone. The worker is locked.
func (w *claimer) laneProblem(name string) string {
	index := slices.IndexFunc(w.lanes, func(lane lanes.Lane) bool { return lane.Name == name })
	if index < 0 {
		return fmt.Sprintf("no dispatcher has a lane for %s; add it to the dispatchers' config", name)
	}
	if width, allowed := w.lanes[index].Width, w.Executor.Width(name); allowed > 0 && (width == 0 || width > allowed) {
		return fmt.Sprintf("the lane of %s is wider than the %d at a time that worker %s allows; make serialize and maxConcurrent agree", name, allowed, w.Self.Name)
	}
	return ""
}

func (w *claimer) renew(beat fleet.Heartbeat, sent time.Time) {
	until := sent.Add(fleet.LeaseTerm(beat.Lease))
	w.Executor.Renew(until)
	w.lease.extend(until)
	w.slots.freed.Raise() // The lanes to pull may have changed.
}

func (w *claimer) readLanes(ctx context.Context) error {
	lanes, err := w.Store.Lanes(ctx)
	if err != nil {
		return err
	}
	if len(lanes) == 0 {
		return errors.New("no lane exists yet")
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.lanes, w.Lease = lanes, lanes[0].Lease
	for _, lane := range lanes {
		w.Lease = min(w.Lease, lane.Lease)
	}
	return nil
}

// keepReadingLanes makes up for a missed notice that a starting dispatcher has changed the lanes.
func (w *claimer) keepReadingLanes() {
	for retry.Sleep(w.taking, 2*w.heartbeatInterval()) {
		_ = w.readLanes(w.taking) // The lanes as last read stay in force.
	}
}

func (w *claimer) keepOffering() {
	for {
		select {
		case <-w.taking.Done():
			return
		case <-w.Executor.OffersChanged():
			_, _ = w.presence.Announce(w.taking) // The next beat says the same.
		}
	}
}

// announce sends a beat ahead of its time.
func (w *claimer) announce() {
	_, _ = w.presence.Announce(w.storing) // The next beat says the same.
}

func (w *claimer) leaseLength() time.Duration {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.Lease
}

func (w *claimer) heartbeatInterval() time.Duration { return fleet.HeartbeatInterval(w.leaseLength()) }

func (w *claimer) heed(notice lanes.Broadcast) {
	if notice.Forget != "" {
		w.Executor.Forget(notice.Forget)
		return
	}
	w.cooldowns.End(func(kept *fleet.KeptCooldown) bool { return kept.Provider == notice.EndCooldowns })
	if w.readLanes(w.taking) == nil {
		_, _ = w.presence.Announce(w.taking) // The next beat says the same.
	}
}

// serves reports whether the worker would take a turn on the route now.
func (w *claimer) serves(route lanes.Route) bool {
	return w.Fleet.Ready(w.Self.ID, route) && w.taking.Err() == nil && w.lease.current().Err() == nil
}

func (w *claimer) wantedLanes() []string {
	w.mutex.Lock()
	offers := w.offers
	w.mutex.Unlock()
	var wanted []string
	for _, offer := range offers {
		if offer.Problem == "" && w.serves(lanes.Route{Provider: offer.Provider}) {
			wanted = append(wanted, offer.Provider)
		}
		for _, agent := range w.Self.Agents {
			route := lanes.Route{Provider: offer.Provider, Pinned: agent, Agent: agent}
			if !slices.Contains(wanted, route.Lane()) && w.serves(route) {
				wanted = append(wanted, route.Lane())
			}
		}
	}
	return wanted
}
