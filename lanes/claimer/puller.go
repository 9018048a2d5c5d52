package claimer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/lanes"
)

const (
	// PullExpiry is short because a frozen worker's open pull swallows a ticket for a whole lease.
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
	// open returns a tap whose answers go to arrive; a nil delivery is a pull that ended empty.
	open   func(lane string, arrive func(*lanes.Delivery)) (LanePuller, error)
	slots  *slots
	wanted func() []string
	// receive gets each ticket, and whether a slot was taken for it.
	receive func(delivery lanes.Delivery, seated bool)

	mutex sync.Mutex
	// lanes has the one that was served longest ago first.
	lanes []*pulledLane
}

type pulledLane struct {
	name     string
	tap      LanePuller
	pulledAt time.Time
	// dueAt is when the lane may be pulled again.
	dueAt time.Time
	busy  bool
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
	lanes := slices.Clone(p.lanes)
	p.mutex.Unlock()
	var closing sync.WaitGroup
	for _, lane := range lanes {
		closing.Go(lane.tap.Close)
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
	p.openTaps(wanted)
	now, wait, free := time.Now(), pullRest*2, p.slots.available()
	for _, lane := range p.lanes {
		if left := pullGrace - now.Sub(lane.pulledAt); lane.busy && left > 0 && lane.dueAt.After(now) {
			free--
			wait = min(wait, left)
		}
	}
	for _, lane := range p.lanes {
		if free <= 0 || lane.dueAt.After(now) || !slices.Contains(wanted, lane.name) {
			continue
		}
		lane.tap.Pull()
		lane.pulledAt, lane.dueAt = now, now.Add(PullExpiry+PullExpiry/4)
		// Lanes with a backlog take turns at the last slots; a quiet lane costs no slot to watch.
		if lane.busy {
			free--
			wait = min(wait, pullGrace)
		}
	}
	return wait
}

func (p *puller) openTaps(wanted []string) {
	for _, name := range wanted {
		if slices.ContainsFunc(p.lanes, func(lane *pulledLane) bool { return lane.name == name }) {
			continue
		}
		lane := &pulledLane{name: name}
		var err error
		if lane.tap, err = p.open(name, func(delivery *lanes.Delivery) { p.arrive(lane, delivery) }); err == nil {
			p.lanes = slices.Insert(p.lanes, 0, lane)
		}
	}
}

func (p *puller) arrive(lane *pulledLane, delivery *lanes.Delivery) {
	p.mutex.Lock()
	lane.busy, lane.dueAt = delivery != nil, time.Time{}
	seated := delivery != nil && p.slots.tryTake()
	if seated {
		p.lanes = append(slices.DeleteFunc(p.lanes, func(other *pulledLane) bool { return other == lane }), lane)
	} else if delivery == nil {
		lane.dueAt = lane.pulledAt.Add(pullRest)
	}
	p.mutex.Unlock()
	if delivery != nil {
		p.receive(*delivery, seated)
	}
	p.slots.freed.Raise()
}
