package pool

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/backends"
)

// longestSpareStart keeps a spare that hangs from holding up the turn that takes it.
const longestSpareStart = 30 * time.Second

// spare is a process that has been started, or is starting, for a new session that has yet to come.
type spare struct {
	identity string
	cancel   context.CancelFunc
	expiry   *time.Timer
	// process is set before ready is closed, and is nil if the start failed.
	process *pooledProcess
	ready   chan struct{}
}

// planSpare prepares for another new session like the one that job has just opened.
func (p *Pool) planSpare(job Job) {
	if !p.options.Spares {
		return
	}
	like := Job{Provider: job.Provider, Identity: job.Identity, Setup: job.Setup}
	like.Setup.Options = backends.Options{}
	if job.PrivateSystem {
		like.Setup.System = ""
	}
	time.AfterFunc(backgroundDelay, func() { p.startSpare(like) })
}

func (p *Pool) startSpare(like Job) {
	provider := like.Provider.Backend.ID
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil || p.spares[provider] != nil {
		return
	}
	ctx, cancel := context.WithTimeout(p.life, longestSpareStart)
	s := &spare{identity: like.Identity, cancel: cancel, ready: make(chan struct{})}
	s.expiry = time.AfterFunc(p.options.Idle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.spares[provider] == s {
			p.discardSpare(p.removeSpare(provider))
		}
	})
	p.spares[provider] = s
	p.work.Go(func() {
		defer close(s.ready)
		defer cancel()
		s.process, _ = p.launch(ctx, like, nil) // The next turn meets the same error, and reports it.
	})
}

// takeSpare returns the provider's spare, or nil. One that is still starting is worth the wait: it is ahead of
// any that could be started now.
func (p *Pool) takeSpare(ctx context.Context, job Job) *pooledProcess {
	p.mu.Lock()
	s := p.removeSpare(job.Provider.Backend.ID)
	p.mu.Unlock()
	if s == nil {
		return nil
	}
	if s.identity == job.Identity {
		select {
		case <-s.ready:
			return s.process
		case <-ctx.Done():
		}
	}
	p.discardSpare(s)
	return nil
}

// removeSpare takes the provider's spare out of the pool, and returns it or nil. The caller holds mu.
func (p *Pool) removeSpare(provider string) *spare {
	s := p.spares[provider]
	if s != nil {
		s.expiry.Stop()
		delete(p.spares, provider)
	}
	return s
}

func (p *Pool) discardSpare(s *spare) {
	s.cancel()
	p.work.Go(func() {
		<-s.ready
		if s.process != nil {
			s.process.close()
		}
	})
}
