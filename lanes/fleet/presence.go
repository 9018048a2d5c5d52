package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

// Roster stores the latest heartbeat of each process.
type Roster interface {
	// Announce stores a heartbeat in place of its process's earlier one, and passes it on to all who listen.
	Announce(ctx context.Context, heartbeat Heartbeat) error
	// Heartbeat returns a process's latest heartbeat and when it was stored, by the store's clock.
	Heartbeat(ctx context.Context, id string) (Heartbeat, time.Time, error)
	// Roll calls hear for the stored heartbeat of every process but self, with how much older it is than self's.
	Roll(ctx context.Context, self string, hear func(Heartbeat, time.Duration)) error
}

// Presence sends a process's heartbeats, and keeps the process's view complete across outages. Set Roster, Fleet and
// Describe before use.
type Presence struct {
	Roster Roster
	Fleet  *View
	// Describe returns the heartbeat to send now.
	Describe func() Heartbeat
	// Stored, if set, is called for each heartbeat that was stored, with the time at which it was sent.
	Stored func(heartbeat Heartbeat, sent time.Time)

	// mutex keeps the heartbeats in order.
	mutex    sync.Mutex
	lastSent time.Time
	count    uint64
	// clockReadAt is when the store's clock was last read.
	clockReadAt time.Time
}

// Announce stores a heartbeat now.
func (p *Presence) Announce(ctx context.Context) (Heartbeat, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	heartbeat := p.Describe()
	p.count++
	heartbeat.Number = p.count
	heartbeat.Meets = lanes.KnownNeeds
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(heartbeat.Lease/4, 2*time.Second))
	defer cancel()
	// The process must act on its own news, such as a cooldown, even if the store is unreachable.
	p.Fleet.Hear(heartbeat, 0)
	if err := p.Roster.Announce(ctx, heartbeat); err != nil {
		return heartbeat, err
	}
	confirmed := time.Now()
	if p.Stored != nil {
		p.Stored(heartbeat, sent)
	}
	p.Fleet.confirmConnected(heartbeat.Lease)
	if sent.Sub(p.clockReadAt) >= HeartbeatInterval(heartbeat.Lease)/2 {
		_, storedAt, err := p.Roster.Heartbeat(ctx, heartbeat.ID)
		if err != nil {
			return heartbeat, err
		}
		p.Fleet.clock.correct(storedAt, sent, confirmed)
		p.clockReadAt = sent
	}
	// At the start, and after an outage, the view has missed heartbeats and reads the stored ones.
	if sent.Sub(p.lastSent) > heartbeat.Lease/2 {
		if err := p.Roster.Roll(ctx, heartbeat.ID, p.Fleet.Hear); err != nil {
			return heartbeat, err
		}
	}
	p.lastSent = sent
	return heartbeat, nil
}

// Keep sends heartbeats until ctx ends, and tries again sooner after one that failed. The lease sets only the first
// wait; after that, each heartbeat's own lease does.
func (p *Presence) Keep(ctx context.Context, lease time.Duration) {
	wait := HeartbeatInterval(lease)
	for retry.Sleep(ctx, wait) {
		heartbeat, err := p.Announce(ctx)
		wait = HeartbeatInterval(heartbeat.Lease)
		if err != nil {
			wait /= 10
		}
	}
}

// Leave tells the fleet that the process runs nothing any more.
func (p *Presence) Leave() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	heartbeat := p.Describe()
	heartbeat.Gone = true
	_ = p.Roster.Announce(ctx, heartbeat) // Without it, the others notice within a lease.
}

// LeaseLeft returns how long another worker's CLIs may still be running; zero or less means that they have stopped. It
// stores a heartbeat of its own in order to learn the store's time, so the hosts' clocks need not agree.
func (p *Presence) LeaseLeft(ctx context.Context, worker string) (time.Duration, error) {
	if p.Fleet.Gone(worker) {
		return 0, nil
	}
	own, err := p.Announce(ctx)
	if err != nil {
		return 0, err
	}
	_, now, err := p.Roster.Heartbeat(ctx, own.ID)
	if err != nil {
		return 0, err
	}
	theirs, at, err := p.Roster.Heartbeat(ctx, worker)
	if errors.Is(err, lanes.ErrAbsent) || errors.Is(err, lanes.ErrMalformed) || theirs.Gone {
		return 0, nil
	}
	// The store's clock may have been set since, so its word is taken only for a heartbeat that this process missed.
	age, heard := p.Fleet.ageOf(theirs)
	if !heard {
		age = now.Sub(at)
	}
	return deadAfter(theirs.Lease) - age, err
}
