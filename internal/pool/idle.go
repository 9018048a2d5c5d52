package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// processKey names a conversation's one process for a provider.
type processKey struct {
	conversation turn.ConversationID
	provider     string
}

func (k processKey) account() string { return turn.ID(k.conversation).Account() }

type idleProcess struct {
	process *pooledProcess
	key     processKey
	expires time.Time
	timer   *time.Timer
}

// lockKey waits until no process is running or closing under a key, and takes the key's idle process, if there is one.
// Follow it with unlockKey or keepIdle.
func (p *Pool) lockKey(ctx context.Context, key processKey) (*pooledProcess, error) {
	p.mu.Lock()
	for p.locked[key] != nil {
		unlocked := p.locked[key]
		p.mu.Unlock()
		select {
		case <-unlocked:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	p.locked[key] = make(chan struct{})
	for _, idle := range p.idle {
		if idle.key == key {
			p.removeIdle(idle)
			return idle.process, nil
		}
	}
	return nil, nil
}

// unlockKey lets the next run have a key whose process is gone.
func (p *Pool) unlockKey(key processKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeLock(key)
}

// keepIdle unlocks a key, and keeps its process for the next run. If the pool is then too full, it closes one.
func (p *Pool) keepIdle(key processKey, process *pooledProcess, idleTime time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeLock(key)
	idle := &idleProcess{process: process, key: key, expires: time.Now().Add(idleTime)}
	child := process.child
	idle.timer = time.AfterFunc(min(backgroundDelay, idleTime), func() {
		var rss int64
		if child != nil {
			rss = child.RSS()
		}
		p.checkIdle(idle, rss)
	})
	p.idle = append(p.idle, idle)
	if p.life.Err() != nil {
		p.evict(idle)
	} else if len(p.idle) > p.options.Size {
		p.evict(p.leastNeeded())
	}
}

// leastNeeded returns an idle process that has died, or else the least recently used among those of the accounts that
// have the most. So one account's many conversations push out only its own. The caller holds mu.
func (p *Pool) leastNeeded() *idleProcess {
	held := map[string]int{}
	for _, idle := range p.idle {
		if idle.process.dead() {
			return idle
		}
		held[idle.key.account()]++
	}
	// Of several that are equal, MaxFunc returns the first.
	return slices.MaxFunc(p.idle, func(a, b *idleProcess) int {
		return cmp.Compare(held[a.key.account()], held[b.key.account()])
	})
}

// checkIdle closes an idle process that has expired, died or grown, or else sets the timer to check it again.
func (p *Pool) checkIdle(idle *idleProcess, rss int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.idle, idle) {
		return
	}
	process := idle.process
	process.firstRSS = cmp.Or(process.firstRSS, rss)
	grown := rss-process.firstRSS > max(process.firstRSS, leastGrowth)
	left := time.Until(idle.expires)
	if left <= 0 || grown || process.dead() {
		p.evict(idle)
	} else {
		idle.timer.Reset(min(left, checkInterval))
	}
}

// evict closes an idle process in the background, so that no turn waits for it. The caller holds mu.
func (p *Pool) evict(idle *idleProcess) (closed <-chan struct{}) {
	p.removeIdle(idle)
	p.locked[idle.key] = make(chan struct{})
	p.work.Go(func() {
		idle.process.close()
		p.unlockKey(idle.key)
	})
	return p.locked[idle.key]
}

// removeIdle takes a process off the idle list. The caller holds mu.
func (p *Pool) removeIdle(idle *idleProcess) {
	idle.timer.Stop()
	p.idle = slices.DeleteFunc(p.idle, func(other *idleProcess) bool { return other == idle })
}

// removeLock wakes the runs that wait for a key. The caller holds mu.
func (p *Pool) removeLock(key processKey) {
	close(p.locked[key])
	delete(p.locked, key)
}
