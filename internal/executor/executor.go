package executor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/internal/rewrite"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/claimer"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/agentcontext"
	"github.com/turnpike/turnpike/worker/bridge"
)

// executor is the worker's side of lanes.Runner.
type executor struct {
	id       string
	settings settings.Settings
	config   *config.Config
	widths   map[string]int
	tools    []bridge.Tool
	store    *jetstream.Store
	log      zerolog.Logger

	host      backends.Host
	pool      *pool.Pool
	assembler *agentcontext.Assembler
	bridge    *bridge.Bridge
	recent    recentPasts
	metrics   *metrics

	providerIDs   []string
	providers     map[string]*probed
	offersChanged chan struct{}
	workspaces    workspaces

	// ctx ends the background work.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

func newExecutor(options Options, store *jetstream.Store, fleet *fleet.View, log zerolog.Logger) (_ *executor, err error) {
	settings, cfg := *options.Settings, options.Config
	r := &executor{
		id: rand.Text(), settings: settings, config: cfg, widths: policy.LaneWidths(cfg), tools: options.Tools, store: store, log: log,
		assembler: agentcontext.New(cfg, os.Environ(), log), bridge: bridge.New(), metrics: newMetrics(),
		providers: map[string]*probed{}, offersChanged: make(chan struct{}, 1),
	}
	r.workspaces = workspaces{
		missing:   map[string]bool{},
		mayCreate: func() bool { return options.hosted && fleet.Only(r.id, settings.WorkerName) },
	}
	if r.providerIDs, err = chosenProviders(settings, cfg); err != nil {
		return nil, err
	}
	for _, id := range r.providerIDs {
		provider := cfg.Providers[id]
		own, shared := provider.Config.TextTransforms, options.Transforms
		rewriter, err := rewrite.New(backends.Transforms{Input: slices.Concat(shared.Input, own.Input), Output: slices.Concat(own.Output, shared.Output)})
		if err != nil {
			return nil, configError{fmt.Errorf("the text transforms of %s: %w", id, err)}
		}
		r.providers[id] = &probed{Provider: provider, rewriter: rewriter, recheck: make(chan struct{}, 1)}
	}
	if r.host, err = openHost(settings, cfg); err != nil {
		return nil, err
	}
	r.pool, err = pool.New(pool.Options{
		Host: r.host, Dir: filepath.Join(settings.DataDir, processesFolder), Size: settings.WarmProcesses, Idle: settings.WarmIdle, Spares: !options.ShortLived,
	})
	if err != nil {
		r.host.Guard.Close()
		return nil, err
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.watchWorkspaces()
	r.startProbes()
	return r, nil
}

func (r *executor) close() {
	r.stop()
	r.background.Wait()
	r.pool.Close()
	r.bridge.Close()
	r.host.Guard.Close()
}

// Width implements lanes.Runner.
func (r *executor) Width(lane string) int { return r.widths[lane] }

// Renew implements lanes.Runner.
func (r *executor) Renew(until time.Time) { r.host.Guard.Renew(until) }

// PlanAttempt implements lanes.Runner.
func (r *executor) PlanAttempt(entry lanes.Entry, memory lanes.ConversationState) claimer.AttemptPlan {
	prospect := claimer.AttemptPlan{NoWorkspace: r.lacksWorkspace(r.config.Agents[entry.Turn.Agent])}
	if provider := r.providers[entry.Provider]; provider != nil {
		prospect.Offer, prospect.SideEffects = r.offer(provider), r.mayAct(entry, provider)
	}
	// A worker that does not run the provider must still pass the turn to the right one.
	provider, known := r.config.Providers[entry.Provider]
	latest, bound := memory.Find(func(b lanes.Binding) bool { return b.Provider == entry.Provider && b.Agent == entry.Turn.Agent })
	if !known || !bound || entry.Plan.Stateless || entry.Plan.Fresh != "" || memory.RestartReason(entry.Provider, latest.Fence) != "" {
		return prospect
	}
	traits := provider.Driver.Traits()
	if traits.Warm {
		prospect.Warm = latest.Worker
	}
	if !traits.Portable {
		prospect.Home = latest.Host
	}
	return prospect
}

// Run implements lanes.Runner.
func (r *executor) Run(ctx context.Context, started, claimed lanes.Entry, memory lanes.ConversationState, emit func(turn.Event)) claimer.Report {
	attempt := &attempt{executor: r, entry: started, memory: memory, provider: r.providers[started.Provider], conversation: started.Turn.ID.Conversation()}
	attempt.log = logs.ForTurn(r.log, started.Turn.ID)
	timed := r.metrics.timeFirstText(started.Provider, func(event turn.Event) {
		if event.Type == turn.EventStatus {
			attempt.log.Warn().Msg(event.Text)
		}
		emit(event)
	})
	report, err := attempt.provider.use(func() (claimer.Report, error) { return attempt.run(ctx, claimed, timed) })
	if err != nil {
		failed, classified := errors.AsType[*backends.Error](err)
		unsafe := classified && failed.Unsafe
		if unsafe {
			r.withdraw(ctx, attempt.provider, failed.Message)
		}
		report = claimer.Report{Failure: attempt.setback(ctx, err)}
		report.Failure.Unsafe = unsafe
		if report.Failure.Class == turn.ClassRateLimit {
			report.Failure.Model = r.modelNames(attempt.provider, started.Turn.Model)
		}
	}
	r.metrics.count(started.Provider, report)
	return report
}
