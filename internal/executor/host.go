package executor

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
)

// The worker's folders under the data folder.
const (
	cacheFolder      = "cache"
	processesFolder  = "processes"
	sessionsFolder   = "sessions"
	workspacesFolder = "workspaces"
)

// openHost returns what every driver is given. It starts the guard process, which the caller must close.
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
			return nil, configError{fmt.Errorf("TURNPIKE_WORKER_BACKENDS names %q, and the known backends are %s",
				id, strings.Join(known, ", "))}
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
