package driverrig

// This is the only file of the rig that calls the pool.

import (
	"context"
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
	outcome, err := p.pool.Run(ctx, pool.Job{
		Provider: provider, Conversation: session.conversation, Setup: ask.Setup, Prompt: ask.Prompt,
		Revision: session.Revision, NextRevision: session.Revision + 1, Timeout: turnTimeout,
		Restore:   func(context.Context) (backends.Resume, error) { return session.restore(ask.Setup) },
		Capture:   func(result backends.Result) { session.commit(ask.Setup, result) },
		Authorize: ask.Authorize,
		Emit:      ask.OnEvent,
	})
	return Outcome{
		Result: outcome.Result, LastMessageAt: outcome.LastMessageAt, Released: outcome.Released, Warm: outcome.Warm,
	}, err
}
