package lanes

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Roster stores the latest beat of each process.
type Roster interface {
	Announce(ctx context.Context, beat Beat) error
	// Beat returns a process's latest beat and the store's time for it.
	Beat(ctx context.Context, id string) (Beat, time.Time, error)
	// Roll reports every stored beat, with its age relative to that of self.
	Roll(ctx context.Context, self string, hear func(Beat, time.Duration)) error
}

// presence keeps a process announced.
type presence struct {
	roster   Roster
	fleet    *Fleet
	describe func() Beat
	// stored, if set, is told when each stored beat was sent.
	stored func(beat Beat, sent time.Time)

	// mutex keeps the beats in order.
	mutex    sync.Mutex
	lastSent time.Time
}

// announce stores a beat now.
func (p *presence) announce(ctx context.Context) (Beat, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	beat, sent := p.describe(), time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(beat.Lease/4, 2*time.Second))
	defer cancel()
	// The process knows its own news, such as a cooldown, even if the store is away.
	p.fleet.Hear(beat, 0)
	if err := p.roster.Announce(ctx, beat); err != nil {
		return beat, err
	}
	if p.stored != nil {
		p.stored(beat, sent)
	}
	p.fleet.inTouch(beat.Lease)
	if sent.Sub(p.lastSent) > beat.Lease/2 {
		if err := p.roster.Roll(ctx, beat.ID, p.fleet.Hear); err != nil {
			return beat, err
		}
	}
	p.lastSent = sent
	return beat, nil
}

// keep announces the process until ctx ends.
func (p *presence) keep(ctx context.Context, lease time.Duration) {
	for wait := pulse(lease); sleep(ctx, wait); {
		beat, err := p.announce(ctx)
		if wait = pulse(beat.Lease); err != nil {
			wait /= 10
		}
	}
}

// leave tells the fleet that the process runs nothing any more.
func (p *presence) leave() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	beat := p.describe()
	beat.Gone = true
	_ = p.roster.Announce(ctx, beat) // Without it, the others notice within a lease.
}

// leaseLeft returns how long another worker's CLIs may still be running. It compares two of the store's own
// timestamps, so the hosts' clocks need not agree.
func (p *presence) leaseLeft(ctx context.Context, worker string) (time.Duration, error) {
	own, err := p.announce(ctx)
	if err != nil {
		return 0, err
	}
	_, now, err := p.roster.Beat(ctx, own.ID)
	if err != nil {
		return 0, err
	}
	theirs, at, err := p.roster.Beat(ctx, worker)
	if errors.Is(err, ErrAbsent) || errors.Is(err, ErrMalformed) || theirs.Gone {
		return 0, nil
	}
	return lapse(theirs.Lease) - now.Sub(at), err
}
