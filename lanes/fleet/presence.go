package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

// Roster stores the latest beat of each process.
type Roster interface {
	Announce(ctx context.Context, beat Heartbeat) error
	// Heartbeat returns a process's latest beat and the store's time for it.
	Heartbeat(ctx context.Context, id string) (Heartbeat, time.Time, error)
	// Roll reports every stored beat, with its age relative to that of self.
	Roll(ctx context.Context, self string, hear func(Heartbeat, time.Duration)) error
}

// Presence keeps a process announced.
type Presence struct {
	Roster   Roster
	Fleet    *View
	Describe func() Heartbeat
	// Stored, if set, is told when each stored beat was sent.
	Stored func(beat Heartbeat, sent time.Time)

	// mutex keeps the beats in order.
	mutex    sync.Mutex
	lastSent time.Time
}

// Announce stores a beat now.
func (p *Presence) Announce(ctx context.Context) (Heartbeat, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	beat, sent := p.Describe(), time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(beat.Lease/4, 2*time.Second))
	defer cancel()
	// The process knows its own news, such as a cooldown, even if the store is away.
	p.Fleet.Hear(beat, 0)
	if err := p.Roster.Announce(ctx, beat); err != nil {
		return beat, err
	}
	if p.Stored != nil {
		p.Stored(beat, sent)
	}
	p.Fleet.inTouch(beat.Lease)
	if sent.Sub(p.lastSent) > beat.Lease/2 {
		if err := p.Roster.Roll(ctx, beat.ID, p.Fleet.Hear); err != nil {
			return beat, err
		}
	}
	p.lastSent = sent
	return beat, nil
}

// Keep announces the process until ctx ends.
func (p *Presence) Keep(ctx context.Context, lease time.Duration) {
	for wait := HeartbeatInterval(lease); retry.Sleep(ctx, wait); {
		beat, err := p.Announce(ctx)
		if wait = HeartbeatInterval(beat.Lease); err != nil {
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
	beat := p.Describe()
	beat.Gone = true
	_ = p.Roster.Announce(ctx, beat) // Without it, the others notice within a lease.
}

// LeaseLeft returns how long another worker's CLIs may still be running. It compares two of the store's own
// timestamps, so the hosts' clocks need not agree.
func (p *Presence) LeaseLeft(ctx context.Context, worker string) (time.Duration, error) {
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
	return lapse(theirs.Lease) - now.Sub(at), err
}
