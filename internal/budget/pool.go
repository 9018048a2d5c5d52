package budget

import (
	"context"
	"slices"
	"sync"
)

// pool hands out a fixed number of bytes. An account that holds none may take any amount that is free. Beyond that it
// may hold only its share, so the rest is left for the others.
type pool struct {
	size, share int64

	mutex   sync.Mutex
	used    int64
	held    map[string]int64
	waiting map[string][]*waiter
	// order has the accounts that wait, with the one that was served longest ago first.
	order []string
}

type waiter struct {
	bytes   int64
	granted chan struct{}
}

func newPool(size, share int64) *pool {
	return &pool{size: size, share: share, held: map[string]int64{}, waiting: map[string][]*waiter{}}
}

// take waits for bytes. If it has to wait, it first calls beforeWait with the number of the account's calls that do.
func (p *pool) take(ctx context.Context, account string, bytes int64, beforeWait func(int) error) error {
	p.mutex.Lock()
	ahead := len(p.waiting[account])
	if ahead == 0 && p.fits(account, bytes) {
		p.add(account, bytes)
		p.mutex.Unlock()
		return nil
	}
	if beforeWait != nil {
		if err := beforeWait(ahead); err != nil {
			p.mutex.Unlock()
			return err
		}
	}
	own := &waiter{bytes: bytes, granted: make(chan struct{})}
	p.waiting[account] = append(p.waiting[account], own)
	if ahead == 0 {
		p.order = append(p.order, account)
	}
	p.mutex.Unlock()

	select {
	case <-own.granted:
		return nil
	case <-ctx.Done():
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if index := slices.Index(p.waiting[account], own); index >= 0 {
		p.waiting[account] = slices.Delete(p.waiting[account], index, index+1)
	} else {
		p.add(account, -bytes) // They were granted in the meantime.
	}
	p.grant()
	return ctx.Err()
}

func (p *pool) give(account string, bytes int64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.add(account, -bytes)
	if index := slices.Index(p.order, account); index >= 0 {
		p.order = append(slices.Delete(p.order, index, index+1), account)
	}
	p.grant()
}

func (p *pool) fits(account string, bytes int64) bool {
	held := p.held[account]
	return p.used+bytes <= p.size && (held == 0 || held+bytes <= p.share)
}

func (p *pool) add(account string, bytes int64) {
	p.used += bytes
	p.held[account] += bytes
	if p.held[account] == 0 {
		delete(p.held, account)
	}
}

// grant serves the waiters that fit, each account's in the order in which they came.
func (p *pool) grant() {
	for _, account := range p.order {
		queue := p.waiting[account]
		for len(queue) > 0 && p.fits(account, queue[0].bytes) {
			p.add(account, queue[0].bytes)
			close(queue[0].granted)
			queue = queue[1:]
		}
		p.waiting[account] = queue
		if len(queue) == 0 {
			delete(p.waiting, account)
		}
	}
	p.order = slices.DeleteFunc(p.order, func(account string) bool { return p.waiting[account] == nil })
}
