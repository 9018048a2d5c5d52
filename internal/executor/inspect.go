package executor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/agentcontext"
)

// The worker's folders under the data folder.
const (
	cacheFolder      = "cache"
	processesFolder  = "processes"
	sessionsFolder   = "sessions"
	workspacesFolder = "workspaces"
)

// openHost starts the guard; close that when done.
func openHost(settings settings.Settings, cfg *config.Config) (backends.Host, error) {
	host := backends.Host{Env: cfg.HostEnv(os.Environ()), CacheDir: filepath.Join(settings.DataDir, cacheFolder)}
	if err := os.MkdirAll(host.CacheDir, 0o700); err != nil {
		return host, configError{fmt.Errorf("%w; set TURNPIKE_DATA_DIR to a folder that this user can write", err)}
	}
	var err error
	host.Guard, err = process.StartGuard()
	return host, err
}

// chosenProviders returns the ids of the providers that the worker is to run, in order.
func chosenProviders(settings settings.Settings, cfg *config.Config) ([]string, error) {
	known := slices.Sorted(maps.Keys(cfg.Providers))
	if len(settings.WorkerBackends) == 0 {
		return known, nil
	}
	for _, id := range settings.WorkerBackends {
		if !slices.Contains(known, id) {
			return nil, configError{fmt.Errorf("TURNPIKE_WORKER_BACKENDS names %q, and the known backends are %s", id, strings.Join(known, ", "))}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(settings.WorkerBackends))), nil
}

// pinnedTo returns the agents that are pinned to a worker.
func pinnedTo(worker string, cfg *config.Config) (agents []string) {
	for _, id := range slices.Sorted(maps.Keys(cfg.Agents)) {
		if slices.Contains(cfg.Agents[id].Workers, worker) {
			agents = append(agents, id)
		}
	}
	return agents
}

// Finding is how one backend stands on this host.
type Finding struct {
	Provider string
	Install  backends.Install
	Login    backends.Login
	// Err is why the backend cannot run here.
	Err error
}

// Inspect checks each backend that a worker with these settings would run.
func Inspect(ctx context.Context, settings settings.Settings, cfg *config.Config) ([]Finding, error) {
	ids, err := chosenProviders(settings, cfg)
	if err != nil {
		return nil, err
	}
	host, err := openHost(settings, cfg)
	if err != nil {
		return nil, err
	}
	defer host.Guard.Close()
	findings := make([]Finding, len(ids))
	var probes sync.WaitGroup
	for index, id := range ids {
		probes.Go(func() {
			driver := cfg.Providers[id].Driver
			install, err := driver.Probe(ctx, host)
			findings[index] = Finding{Provider: id, Install: install, Login: driver.Login(host), Err: err}
		})
	}
	probes.Wait()
	return findings, nil
}

// InspectAgents names each broken context file, skill and MCP server of the agents on this host, with its fix.
func InspectAgents(settings settings.Settings, cfg *config.Config) (problems []string) {
	briefer := agentcontext.New(cfg, os.Environ(), zerolog.Nop())
	for _, agent := range cfg.Agents {
		problems = append(problems, briefer.Assemble(agentcontext.Input{
			Agent: agent, Workspace: workspaceOf(settings, agent), Account: turn.Operator,
			Traits: backends.Traits{TakesSystem: true, Confined: true}, BundleMCP: true,
		}).Problems...)
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}
