package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// The defaults of TURNPIKE_WARM_PROCESSES and TURNPIKE_WARM_IDLE.
const (
	DefaultSize = 16
	DefaultIdle = 10 * time.Minute
)

const (
	// settleDelay keeps background work off the CPU while the turn that caused it is being committed.
	settleDelay  = 25 * time.Millisecond
	tendInterval = time.Minute
	// leastGrowth is how much a process must have grown, besides doubling, to be recycled.
	leastGrowth = 128 << 20
)

// Options configure a Pool.
type Options struct {
	Host backends.Host
	// Dir holds the processes' folders. Pools may share it, and each new one clears what a killed one left.
	Dir string
	// Size is the most idle processes to keep, besides spares. With 0, every turn gets a process of its own.
	Size int
	// Idle is how long an unused process is kept. 0 means DefaultPoolIdle.
	Idle time.Duration
	// Spares keeps one process ready for the next new session of each provider in use.
	// It suits a pool that lives for more than a turn.
	Spares bool
}

// Pool runs jobs, and gives every driver's processes the same lifecycle. It is safe for concurrent use.
type Pool struct {
	options Options
	folder  *poolFolder
	// life ends with Close, which then waits for work: runs, and what they left to do in the background.
	life context.Context
	end  context.CancelCauseFunc
	work sync.WaitGroup

	mu   sync.Mutex
	idle []*idleProcess // least recently used first
	// busy holds the seats whose process is running or closing. The next run waits, because a closing process
	// removes the very session files that its successor restores.
	busy   map[processKey]chan struct{}
	spares map[string]*spare
}

// processKey is the place of a conversation's one process for a provider.
type processKey struct {
	conversation turn.ConversationID
	provider     string
}

type idleProcess struct {
	*pooledProcess
	seat    processKey
	expires time.Time
	timer   *time.Timer
}

// New returns an empty pool. Close it before its Host's guard.
func New(options Options) (*Pool, error) {
	if options.Dir == "" || options.Size < 0 || options.Idle < 0 {
		return nil, errors.New("a process pool needs a folder, and neither its size nor its idle time may be negative")
	}
	options.Idle = cmp.Or(options.Idle, DefaultIdle)
	folder, err := claimPoolFolder(options.Dir)
	if err != nil {
		return nil, err
	}
	p := &Pool{options: options, folder: folder, busy: map[processKey]chan struct{}{}, spares: map[string]*spare{}}
	p.life, p.end = context.WithCancelCause(context.Background())
	return p, nil
}

// Drop closes a conversation's idle processes, and returns once they are gone.
func (p *Pool) Drop(conversation turn.ConversationID) {
	var closing []<-chan struct{}
	p.mu.Lock()
	for _, idle := range slices.Clone(p.idle) {
		if idle.seat.conversation == conversation {
			closing = append(closing, p.evict(idle))
		}
	}
	p.mu.Unlock()
	for _, closed := range closing {
		<-closed
	}
}

// Close cuts off any run, and returns once every process and its folder are gone.
func (p *Pool) Close() {
	p.mu.Lock()
	p.end(backends.Killed(turn.ClassInterrupted, "the worker is shutting down"))
	for len(p.idle) > 0 {
		p.evict(p.idle[0])
	}
	for provider := range p.spares {
		p.discardSpare(p.removeSpare(provider))
	}
	p.mu.Unlock()
	p.work.Wait()
	p.folder.release()
}

// admit counts a run as work, unless the pool is closed.
func (p *Pool) admit() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := context.Cause(p.life); err != nil {
		return err
	}
	p.work.Add(1)
	return nil
}

// occupy waits for a seat, and returns the idle process in it, if any.
func (p *Pool) occupy(ctx context.Context, at processKey) (*pooledProcess, error) {
	p.mu.Lock()
	for freed := p.busy[at]; freed != nil; freed = p.busy[at] {
		p.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	p.busy[at] = make(chan struct{})
	for _, idle := range p.idle {
		if idle.seat == at {
			p.unlist(idle)
			return idle.pooledProcess, nil
		}
	}
	return nil, nil
}

// vacate frees a seat, and leaves kept, which may be nil, idle in it.
func (p *Pool) vacate(at processKey, kept *pooledProcess, idleTime time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.busy[at])
	delete(p.busy, at)
	if kept == nil {
		return
	}
	idle := &idleProcess{pooledProcess: kept, seat: at, expires: time.Now().Add(idleTime)}
	child := kept.child
	idle.timer = time.AfterFunc(min(settleDelay, idleTime), func() {
		var rss int64
		if child != nil {
			rss = child.RSS()
		}
		p.tend(idle, rss)
	})
	p.idle = append(p.idle, idle)
	if p.life.Err() != nil {
		p.evict(idle)
	} else if len(p.idle) > p.options.Size {
		firstDead := slices.IndexFunc(p.idle, func(other *idleProcess) bool { return other.dead() })
		p.evict(p.idle[max(firstDead, 0)])
	}
}

// tend closes an idle process that has expired, died or grown, or else looks again later.
func (p *Pool) tend(idle *idleProcess, rss int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.idle, idle) {
		return
	}
	idle.firstRSS = cmp.Or(idle.firstRSS, rss)
	grown := rss-idle.firstRSS > max(idle.firstRSS, leastGrowth)
	if left := time.Until(idle.expires); left <= 0 || grown || idle.dead() {
		p.evict(idle)
	} else {
		idle.timer.Reset(min(left, tendInterval))
	}
}

// evict closes a process in the background, so that no turn waits for it. The caller holds mu.
func (p *Pool) evict(idle *idleProcess) (closed <-chan struct{}) {
	p.unlist(idle)
	p.busy[idle.seat] = make(chan struct{})
	p.work.Go(func() {
		idle.close()
		p.vacate(idle.seat, nil, 0)
	})
	return p.busy[idle.seat]
}

func (p *Pool) unlist(idle *idleProcess) {
	idle.timer.Stop()
	p.idle = slices.DeleteFunc(p.idle, func(other *idleProcess) bool { return other == idle })
}
