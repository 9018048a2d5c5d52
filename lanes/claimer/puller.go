package claimer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/lanes"
)

const (
	// PullExpiry is how long a pull stays open. It is short because a lane gives a ticket to any open pull, and if
	// that is a frozen worker's, the ticket is lost for a whole lease.
	PullExpiry = time.Second
	// pullGrace is how long a slot is kept for the answer of a lane that had a ticket last time.
	pullGrace = 10 * time.Millisecond
	// pullRest keeps a lane that answers at once without a ticket from being asked in a tight loop.
	pullRest = 100 * time.Millisecond
)

// LanePuller draws single tickets from one lane.
type LanePuller interface {
	// Pull asks for one ticket within PullExpiry.
	Pull()
	// Close returns after the last answer has been handled.
	Close()
}

// puller keeps at most one pull open on each lane, and only while a slot is free, so no ticket waits in a worker.
type puller struct {
	// open is Store.OpenPuller.
	open  func(lane string, arrive func(*lanes.Delivery)) (LanePuller, error)
	slots *slots
	// wanted returns the lanes to pull.
	wanted func() []string
	// receive gets each ticket, and whether a slot was taken for it.
	receive func(delivery lanes.Delivery, hasSlot bool)

	// mutex guards lanes and their fields.
	mutex sync.Mutex
	// lanes has the one that was served longest ago first.
	lanes []*pulledLane
}

type pulledLane struct {
	name     string
	puller   LanePuller
	pulledAt time.Time
	// dueAt is when the lane may be pulled again.
	dueAt time.Time
	// busy says that the last pull brought a ticket, so the next is likely to as well.
	busy bool
}

func (p *puller) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		timer.Reset(p.fill())
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-p.slots.freed:
		}
	}
	p.mutex.Lock()
	opened := slices.Clone(p.lanes)
	p.mutex.Unlock()
	var closing sync.WaitGroup
	for _, lane := range opened {
		closing.Go(lane.puller.Close)
	}
	closing.Wait()
}

// fill opens the pulls that the free slots allow, and returns when to look again.
func (p *puller) fill() time.Duration {
	if p.slots.available() == 0 {
		return PullExpiry
	}
	wanted := p.wanted()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.openNewLanes(wanted)
	now := time.Now()
	wait := 2 * pullRest
	free := p.slots.available()
	// A slot is kept for each busy lane that has just been pulled.
	for _, lane := range p.lanes {
		graceLeft := pullGrace - now.Sub(lane.pulledAt)
		if lane.busy && graceLeft > 0 && lane.dueAt.After(now) {
			free--
			wait = min(wait, graceLeft)
		}
	}
	for _, lane := range p.lanes {
		if free <= 0 || lane.dueAt.After(now) || !slices.Contains(wanted, lane.name) {
			continue
		}
		lane.puller.Pull()
		lane.pulledAt = now
		lane.dueAt = now.Add(PullExpiry + PullExpiry/4)
		// Only busy lanes count against the free slots, so they take turns at the last ones, and watching a quiet
		// lane costs nothing.
		if lane.busy {
			free--
			wait = min(wait, pullGrace)
		}
	}
	return wait
}

func (p *puller) openNewLanes(wanted []string) {
	for _, name := range wanted {
		if slices.ContainsFunc(p.lanes, func(lane *pulledLane) bool { return lane.name == name }) {
			continue
		}
		lane := &pulledLane{name: name}
		opened, err := p.open(name, func(delivery *lanes.Delivery) { p.arrive(lane, delivery) })
		if err != nil {
			continue // The next fill tries again.
		}
		lane.puller = opened
		p.lanes = slices.Insert(p.lanes, 0, lane)
	}
}

// arrive handles the answer to a pull. delivery is nil if the lane had no ticket.
func (p *puller) arrive(lane *pulledLane, delivery *lanes.Delivery) {
	p.mutex.Lock()
	lane.busy = delivery != nil
	lane.dueAt = time.Time{}
	hasSlot := delivery != nil && p.slots.tryTake()
	if hasSlot {
		p.lanes = append(slices.DeleteFunc(p.lanes, func(other *pulledLane) bool { return other == lane }), lane)
	} else if delivery == nil {
		lane.dueAt = lane.pulledAt.Add(pullRest)
	}
	p.mutex.Unlock()
	if delivery != nil {
		p.receive(*delivery, hasSlot)
	}
	p.slots.freed.Raise()
}
