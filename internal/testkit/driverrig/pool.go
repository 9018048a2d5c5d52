package driverrig

// This is the only file of the rig that calls the pool.

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/turn"
)

const (
	// turnTimeout only ends a test that would otherwise hang.
	turnTimeout = 3 * time.Minute
	poolSize    = 4
)

// processPool is the pool behind a Worker.
type processPool struct{ pool *pool.Pool }

func newProcessPool(host backends.Host, dir string) (*processPool, error) {
	created, err := pool.New(pool.Options{Host: host, Dir: dir, Size: poolSize})
	return &processPool{created}, err
}

func (p *processPool) drop(conversation turn.ConversationID) { p.pool.Drop(conversation) }

func (p *processPool) close() { p.pool.Close() }

// run runs a turn, and commits its session if it succeeds. ask.Session and ask.OnEvent are not nil.
func (p *processPool) run(ctx context.Context, provider registry.Provider, ask Turn) (Outcome, error) {
	session := ask.Session
	run, err := p.pool.Begin(ctx, pool.Job{
		Provider: provider, Conversation: session.conversation, Setup: ask.Setup, Prompt: ask.Prompt,
		Revision: session.Revision, NextRevision: session.Revision + 1, Timeout: turnTimeout, Emit: ask.OnEvent,
		Permit: ask.Permit,
	})
	if err != nil {
		return Outcome{}, err
	}
	result, err := askProcess(run, ask)
	if errors.Is(err, pool.ErrUnfit) {
		result, err = askProcess(run, ask)
	}
	if err != nil {
		return Outcome{}, run.Fail(err)
	}
	session.commit(ask.Setup, result)
	return Outcome{Result: result, LastMessageAt: run.LastMessageAt(), Warm: run.Warm(), Released: run.Release()}, nil
}

// askProcess gives the prompt to the run's process, which it starts if there is none.
func askProcess(run *pool.Run, ask Turn) (backends.Result, error) {
	if !run.HasProcess() {
		var resume *backends.Resume
		if ask.Session.Revision != 0 {
			restored, err := ask.Session.restore(ask.Setup)
			if err != nil {
				return backends.Result{}, err
			}
			resume = &restored
		}
		if err := run.Start(resume); err != nil {
			return backends.Result{}, err
		}
	}
	if ask.Authorize != nil {
		revoke := ask.Authorize(run.Token())
		defer revoke()
	}
	return run.Ask()
}
