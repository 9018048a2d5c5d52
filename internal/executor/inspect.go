package executor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/agentcontext"
)

// Finding is how one backend stands on this host.
type Finding struct {
	Provider string
	Install  backends.Install
	Login    backends.Login
	// Err is why the backend cannot run here.
	Err error
	// Absent is as in turn.Offer.
	Absent bool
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
			findings[index].Absent = err != nil && isAbsent(cfg.Providers[id], settings, cfg, host.Env)
		})
	}
	probes.Wait()
	return findings, nil
}

// InspectAgents names each broken context file, skill and MCP server of the agents on this host, with its fix.
func InspectAgents(settings settings.Settings, cfg *config.Config) (problems []string) {
	assembler := agentcontext.New(cfg, os.Environ(), zerolog.Nop())
	for _, agent := range cfg.Agents {
		problems = append(problems, assembler.Assemble(agentcontext.Input{
			Agent: agent, Workspace: workspaceOf(settings, agent), Account: turn.Operator,
			Traits: backends.Traits{TakesSystem: true, Confined: true}, BundleMCP: true,
		}).Problems...)
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}

// MissingWorkspace is a configured workspace that this host lacks.
type MissingWorkspace struct {
	Agent string
	Err   error
	// Absent says that nothing is at the path, as opposed to something that cannot be used.
	Absent bool
}

// InspectWorkspaces returns the workspaces that a worker with these settings would lack.
func InspectWorkspaces(settings settings.Settings, cfg *config.Config) (missing []MissingWorkspace) {
	for _, agent := range configuredAgents(settings.WorkerName, cfg) {
		if err := checkFolder(agent.Workspace); err != nil {
			missing = append(missing, MissingWorkspace{
				Agent: agent.ID, Err: err, Absent: errors.Is(err, fs.ErrNotExist),
			})
		}
	}
	return missing
}
