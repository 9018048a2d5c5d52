// Package pool starts, keeps and closes the processes that answer prompts, with one lifecycle for every driver.
//
// A warm process is one that is kept after a turn, for its conversation's next. A spare is started ahead of time, for
// the next new session of a provider. Begin with [Pool.Begin] and [Run].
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
	// backgroundDelay keeps background work off the CPU while the turn that caused it is being committed.
	backgroundDelay = 25 * time.Millisecond
	// checkInterval is how often an idle process is checked.
	checkInterval = time.Minute
	// leastGrowth is in bytes. A process is replaced once its memory has doubled, and grown by at least this much.
	leastGrowth = 128 << 20
)

// Options configure a Pool.
type Options struct {
	Host backends.Host
	// Dir holds the processes' folders. Pools may share it, and each new one clears what a killed one left.
	Dir string
	// Size is the most idle processes to keep, besides spares. With 0, every turn gets a process of its own.
	Size int
	// Idle is how long an unused process is kept. 0 means DefaultIdle.
	Idle time.Duration
	// Spares keeps one process ready for the next new session of each provider in use.
	// It suits a pool that lives for more than a turn.
	Spares bool
}

// Pool holds a worker's processes. It is safe for concurrent use.
type Pool struct {
	options Options
	folder  *poolFolder
	// life ends with Close, which then waits for work: runs, and what they left to do in the background.
	life context.Context
	end  context.CancelCauseFunc
	work sync.WaitGroup

	// mu guards the fields below.
	mu   sync.Mutex
	idle []*idleProcess // least recently used first
	// locked holds the keys whose process is running or closing, each with a channel that is closed when that is over.
	// The next run must wait for a closing process, which removes the very session files that the run would restore.
	locked map[processKey]chan struct{}
	// spares holds at most one spare for each provider.
	spares map[string]*spare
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
	p := &Pool{options: options, folder: folder, locked: map[processKey]chan struct{}{}, spares: map[string]*spare{}}
	p.life, p.end = context.WithCancelCause(context.Background())
	return p, nil
}

// HasProcesses reports whether any conversation has a process, idle or at work.
func (p *Pool) HasProcesses() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.idle)+len(p.locked) > 0
}

// Drop closes a conversation's idle processes, and returns once they are gone.
func (p *Pool) Drop(conversation turn.ConversationID) {
	var closing []<-chan struct{}
	p.mu.Lock()
	for _, idle := range slices.Clone(p.idle) {
		if idle.key.conversation == conversation {
			closing = append(closing, p.evict(idle))
		}
	}
	p.mu.Unlock()
	for _, closed := range closing {
		<-closed
	}
}

// DropProvider closes a provider's idle and spare processes. No run that starts later gets one of them.
func (p *Pool) DropProvider(provider string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range slices.Clone(p.idle) {
		if idle.key.provider == provider {
			p.evict(idle)
		}
	}
	if spare := p.removeSpare(provider); spare != nil {
		p.discardSpare(spare)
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

// addWork makes Close wait for a run, unless the pool is closed already.
func (p *Pool) addWork() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := context.Cause(p.life); err != nil {
		return err
	}
	p.work.Add(1)
	return nil
}
