package executor

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/mcpsse"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/claimer"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/agentcontext"
)

// snapshot is one config, with all that the worker derives from it. It never changes, and an attempt keeps the one that
// it began with.
type snapshot struct {
	config    *config.Config
	digest    string
	widths    map[string]int
	assembler *agentcontext.Assembler
	// transports starts empty with each config, so that a reload finds a server that has changed its transport.
	transports *mcpsse.Detector
	// providerIDs has the keys of providers in order.
	providerIDs []string
	providers   map[string]*provider
	// pinned lists the agents that are pinned to the worker.
	pinned []string
	// reloadedAt is zero for the worker's first snapshot.
	reloadedAt time.Time
}

// CheckConfig refuses a config that a worker with these settings cannot run with.
func CheckConfig(settings settings.Settings, cfg *config.Config) error {
	_, err := chosenProviders(settings, cfg)
	return err
}

// newSnapshot takes over each provider of the snapshot before whose settings are the same, with its offer and its
// processes.
func (e *executor) newSnapshot(cfg *config.Config, before *snapshot) (*snapshot, error) {
	ids, err := chosenProviders(e.settings, cfg)
	if err != nil {
		return nil, err
	}
	next := &snapshot{
		config: cfg, digest: policy.Digest(cfg), widths: policy.LaneWidths(cfg),
		assembler: agentcontext.New(cfg, os.Environ(), e.log), transports: &mcpsse.Detector{},
		providerIDs: ids, providers: map[string]*provider{}, pinned: pinnedTo(e.settings.WorkerName, cfg),
	}
	host := e.host
	host.Env = cfg.HostEnv(os.Environ())
	for _, id := range ids {
		// A process that inherited a variable must go once that is a secret.
		fingerprint := turn.Hash(cfg.Fingerprint(id) + strings.Join(host.Env, "\x00"))
		kept := before.providers[id]
		if kept != nil && kept.fingerprint == fingerprint {
			next.providers[id] = kept
			continue
		}
		added, err := newProvider(cfg.Providers[id], host, e.transforms)
		if err != nil {
			return nil, configError{fmt.Errorf("the text transforms of %s: %w", id, err)}
		}
		if e.standings[id] == nil {
			e.standings[id] = newStanding()
			e.metrics.startAtZero(id)
		}
		added.fingerprint, added.standing = fingerprint, e.standings[id]
		next.providers[id] = added
	}
	return next, nil
}

// adopt puts a config in force for the attempts that begin from now on.
func (e *executor) adopt(cfg *config.Config) {
	// Even if the config is the same, its file may have a new problem to tell of.
	defer e.offersChanged.Raise()
	before := e.snapshot.Load()
	if cfg == before.config {
		return
	}
	next, err := e.newSnapshot(cfg, before)
	if err != nil {
		e.log.Error().Err(err).Msg("the worker cannot use the new config")
		return
	}
	next.reloadedAt = time.Now()
	e.snapshot.Store(next)
	for id, old := range before.providers {
		if next.providers[id] != old {
			old.stopProbing()
			e.pool.DropProvider(id)
		}
	}
	for id, added := range next.providers {
		if before.providers[id] != added {
			e.startProbing(added, func() {})
		}
	}
}

// Configured implements claimer.Executor.
func (e *executor) Configured() claimer.Configured {
	current := e.snapshot.Load()
	return claimer.Configured{
		State:  fleet.ConfigState{Digest: current.digest, Problem: e.source.Problem()},
		Agents: current.pinned, ReloadedAt: current.reloadedAt,
	}
}

// checkClaimHolds refuses a claim that was made just before a reload, on terms that this snapshot does not keep: it
// lacks the provider, or gives tools to an attempt that the log says has none.
func (e *executor) checkClaimHolds(current *snapshot, started lanes.Entry) error {
	if current.reloadedAt.IsZero() {
		return nil
	}
	provider, offered := current.providers[started.Provider]
	attempts := started.Turn.Attempts
	if offered && (attempts[len(attempts)-1].SideEffects || !e.mayAct(current, started, provider)) {
		return nil
	}
	return fmt.Errorf("the config of worker %s changed as the attempt began", e.settings.WorkerName)
}

// hostedDriver gives a driver the host of its own snapshot, where the pool has one for the worker's whole life.
type hostedDriver struct {
	driver backends.Driver
	host   backends.Host
}

func (d hostedDriver) Traits() backends.Traits { return d.driver.Traits() }

func (d hostedDriver) Probe(ctx context.Context, _ backends.Host) (backends.Install, error) {
	return d.driver.Probe(ctx, d.host)
}

func (d hostedDriver) Login(backends.Host) backends.Login { return d.driver.Login(d.host) }

func (d hostedDriver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	launch.Host = d.host
	return d.driver.Start(ctx, launch)
}
