// Package executor is the part of a worker that knows backends. For each turn that the claimer claims, it chooses the
// session, builds the prompt, gets the answer from a process of the pool, and commits it: see attempt.go.
//
// [Serve] runs a whole worker. Package worker is its public face.
package executor

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/claimer"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/bridge"
)

// executor implements claimer.Executor.
type executor struct {
	// id names this run of the worker. Unlike the worker's name, it is never used again.
	id       string
	settings settings.Settings
	source   *config.Source
	// tools and transforms are the plugins'.
	tools      []bridge.Tool
	transforms backends.Transforms
	store      *jetstream.Store
	fleet      *fleet.View
	log        zerolog.Logger

	// host has the variables that any config might let a CLI inherit. A driver gets only those of its snapshot.
	host         backends.Host
	pool         *pool.Pool
	bridge       *bridge.Bridge
	historyCache historyCache
	metrics      *metrics

	snapshot atomic.Pointer[snapshot]
	// standings holds one for each provider that the worker has ever run. Only newSnapshot uses it.
	standings     map[string]*standing
	stopReloading func()
	offersChanged wake.Signal
	workspaces    workspaces
	dataFolder    dataFolder

	// ctx ends the background work.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

func newExecutor(
	options Options, store *jetstream.Store, view *fleet.View, log zerolog.Logger,
) (_ *executor, err error) {
	e := &executor{
		id: rand.Text(), settings: *options.Settings, source: options.Config,
		tools: options.Tools, transforms: options.Transforms, store: store, fleet: view, log: log,
		bridge: bridge.New(), metrics: newMetrics(),
		standings: map[string]*standing{}, offersChanged: wake.NewSignal(),
	}
	e.workspaces = workspaces{
		missing:   map[string]bool{},
		mayCreate: func() bool { return options.hosted && view.IsOnlyWorker(e.id, e.settings.WorkerName) },
	}
	if e.host, err = openHost(e.settings, &config.Config{}); err != nil {
		return nil, err
	}
	first, err := e.newSnapshot(e.source.Current(), &snapshot{})
	if err != nil {
		e.host.Guard.Close()
		return nil, err
	}
	e.snapshot.Store(first)
	if err := e.leaveWill(options.Conn); err != nil {
		e.host.Guard.Close()
		return nil, err
	}
	e.pool, err = pool.New(pool.Options{
		Host: e.host, Dir: filepath.Join(e.settings.DataDir, processesFolder),
		Size: e.settings.WarmProcesses, Idle: e.settings.WarmIdle, Spares: !options.ShortLived,
	})
	if err != nil {
		e.host.Guard.Close()
		return nil, err
	}
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.watchDataFolder()
	e.watchWorkspaces()
	e.startProbes()
	e.stopReloading = e.source.Subscribe(e.adopt)
	// The first heartbeat will bring the news so far, so that needs none of its own.
	select {
	case <-e.offersChanged:
	default:
	}
	return e, nil
}

func (e *executor) close() {
	e.stopReloading()
	e.stop()
	e.background.Wait()
	e.pool.Close()
	e.bridge.Close()
	e.host.Guard.Close()
}

// Width implements claimer.Executor.
func (e *executor) Width(lane string) int { return e.snapshot.Load().widths[lane] }

// Renew implements claimer.Executor.
func (e *executor) Renew(until time.Time) { e.host.Guard.Renew(until) }

// PlanAttempt implements claimer.Executor.
func (e *executor) PlanAttempt(entry lanes.Entry, state lanes.ConversationState) claimer.AttemptPlan {
	current := e.snapshot.Load()
	plan := claimer.AttemptPlan{NoWorkspace: e.checkWorkspaceMissing(current.config.Agents[entry.Turn.Agent])}
	if provider, ok := current.providers[entry.Provider]; ok {
		plan.Offer = e.offer(provider)
		plan.SideEffects = e.mayAct(current, entry, provider)
		if plan.Offer.Problem == "" && !plan.NoWorkspace {
			plan.Workspace = e.workspaceToLock(current.config, entry)
		}
	} else {
		plan.Offer = turn.Offer{Provider: entry.Provider, Problem: "not in the worker's config"}
	}
	// This looks in the config, because a worker that does not run the provider must still pass the turn to the one
	// that has its session.
	configured, known := current.config.Providers[entry.Provider]
	latest, bound := state.Find(func(b lanes.Binding) bool {
		return b.Provider == entry.Provider && b.Agent == entry.Turn.Agent
	})
	restarts := entry.Plan.Fresh != "" || state.RestartReason(entry.Provider, latest.Fence) != ""
	if !known || !bound || restarts || entry.Plan.Stateless {
		return plan
	}
	traits := configured.Driver.Traits()
	if traits.Warm {
		plan.WarmWorker = latest.Worker
	}
	if !traits.Portable {
		plan.SessionHost = latest.Host
	}
	return plan
}
