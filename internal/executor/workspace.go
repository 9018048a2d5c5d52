package executor

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const lookForWorkspacesEvery = time.Second

func workspaceOf(settings settings.Settings, agent config.Agent) string {
	return cmp.Or(agent.Workspace, filepath.Join(settings.DataDir, workspacesFolder, agent.ID))
}

// workspaces knows which agents' configured workspaces this host lacks.
type workspaces struct {
	// mayCreate reports whether a missing workspace may be created empty. That is so only when there is no other
	// worker, which might have the real one.
	mayCreate func() bool

	mutex   sync.Mutex
	missing map[string]bool
}

// configuredAgents returns the agents with a workspace of their own that a worker may run, by id.
func configuredAgents(worker string, cfg *config.Config) (agents []config.Agent) {
	for _, id := range slices.Sorted(maps.Keys(cfg.Agents)) {
		agent := cfg.Agents[id]
		if agent.Workspace != "" && (len(agent.Workers) == 0 || slices.Contains(agent.Workers, worker)) {
			agents = append(agents, agent)
		}
	}
	return agents
}

func checkFolder(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return errors.New(path + " is not a folder")
	}
	return err
}

// checkWorkspaceMissing reports whether this host lacks an agent's workspace. If that has changed since the last
// check, the fleet is told.
func (e *executor) checkWorkspaceMissing(agent config.Agent) bool {
	if agent.Workspace == "" {
		return false
	}
	err := checkFolder(agent.Workspace)
	missing := err != nil && !e.workspaces.mayCreate()
	e.workspaces.mutex.Lock()
	defer e.workspaces.mutex.Unlock()
	if missing == e.workspaces.missing[agent.ID] {
		return missing
	}
	if missing {
		e.workspaces.missing[agent.ID] = true
		e.log.Warn().Err(err).Str("agent", agent.ID).
			Msg("leaving an agent's turns to the workers that have its workspace")
	} else {
		delete(e.workspaces.missing, agent.ID)
		e.log.Info().Str("agent", agent.ID).Msg("taking an agent's turns again")
	}
	e.offersChanged.Raise()
	return missing
}

// watchWorkspaces keeps checking the workspaces. It has a goroutine of its own, so that a folder on a stalled mount
// cannot hold up the heartbeats.
func (e *executor) watchWorkspaces() {
	look := func() {
		agents := configuredAgents(e.settings.WorkerName, e.snapshot.Load().config)
		for _, agent := range agents {
			e.checkWorkspaceMissing(agent)
		}
		e.forgetWorkspacesBut(agents)
	}
	look()
	e.background.Go(func() {
		for retry.Sleep(e.ctx, lookForWorkspacesEvery) {
			look()
		}
	})
}

// forgetWorkspacesBut stops reporting the missing workspaces that a reload has taken out of the config.
func (e *executor) forgetWorkspacesBut(agents []config.Agent) {
	e.workspaces.mutex.Lock()
	defer e.workspaces.mutex.Unlock()
	for id := range e.workspaces.missing {
		if !slices.ContainsFunc(agents, func(agent config.Agent) bool { return agent.ID == id }) {
			delete(e.workspaces.missing, id)
			e.offersChanged.Raise()
		}
	}
}

// MissingWorkspaces implements claimer.Executor.
func (e *executor) MissingWorkspaces() []string {
	e.workspaces.mutex.Lock()
	defer e.workspaces.mutex.Unlock()
	return slices.Sorted(maps.Keys(e.workspaces.missing))
}

// ensureWorkspace makes sure that the folder in which an agent's CLI runs is there.
func (e *executor) ensureWorkspace(agent config.Agent) error {
	if agent.Workspace != "" && !e.workspaces.mayCreate() {
		if e.checkWorkspaceMissing(agent) {
			return backends.Reported(turn.ClassUnavailable, "worker %s lacks the workspace of agent %q",
				e.settings.WorkerName, agent.ID)
		}
		return nil
	}
	workspace := workspaceOf(e.settings, agent)
	if checkFolder(workspace) == nil {
		return nil
	}
	if err := e.checkDataFolder(inspectFolder); err != nil {
		return err
	}
	if err := os.MkdirAll(workspace, 0o700); err != nil {
		return backends.Reported(turn.ClassUnavailable, "the workspace of agent %q: %v", agent.ID, err)
	}
	return nil
}

// workspaceToLock returns the real path of the workspace that a turn can write in, or "" if it cannot write.
func (e *executor) workspaceToLock(cfg *config.Config, entry lanes.Entry) string {
	agent, err := e.permittedAgent(cfg, entry)
	if err != nil || !policy.Writes(cfg, agent, entry.Provider, modeOf(entry)) {
		return ""
	}
	_ = e.ensureWorkspace(agent) // The attempt tries again, and reports the error.
	return policy.FollowLinks(workspaceOf(e.settings, agent))
}

// checkWorkspaceHeld refuses an attempt that can write in a workspace which its claim does not hold. A reload, or a
// changed link, may have given it another since the claim.
func (a *attempt) checkWorkspaceHeld(agent config.Agent) error {
	if a.claim.WorkspaceErr != nil {
		return backends.Reported(turn.ClassUnavailable, "the workspace of agent %q: %v", agent.ID, a.claim.WorkspaceErr)
	}
	writes := policy.Writes(a.snapshot.config, agent, a.entry.Provider, modeOf(a.entry))
	if writes && a.claim.Workspace != policy.FollowLinks(workspaceOf(a.executor.settings, agent)) {
		changed := backends.Reported(turn.ClassUnavailable,
			"the workspace of agent %q changed as the attempt began", agent.ID)
		changed.TryAgain = true
		return changed
	}
	return nil
}
