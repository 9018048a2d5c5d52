package executor

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
)

const lookForWorkspacesEvery = time.Second

func workspaceOf(settings settings.Settings, agent config.Agent) string {
	return cmp.Or(agent.Workspace, filepath.Join(settings.DataDir, workspacesFolder, agent.ID))
}

// workspaces knows which agents' configured workspaces this host lacks.
type workspaces struct {
	// mayCreate reports whether no other host could have the real one, so that an empty folder is right.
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

// lacksWorkspace looks for an agent's workspace now, and has the fleet told of a change.
func (r *executor) lacksWorkspace(agent config.Agent) bool {
	if agent.Workspace == "" {
		return false
	}
	err := checkFolder(agent.Workspace)
	missing := err != nil && !r.workspaces.mayCreate()
	r.workspaces.mutex.Lock()
	defer r.workspaces.mutex.Unlock()
	if missing == r.workspaces.missing[agent.ID] {
		return missing
	}
	if missing {
		r.workspaces.missing[agent.ID] = true
		r.log.Warn().Err(err).Str("agent", agent.ID).Msg("leaving an agent's turns to the workers that have its workspace")
	} else {
		delete(r.workspaces.missing, agent.ID)
		r.log.Info().Str("agent", agent.ID).Msg("taking an agent's turns again")
	}
	raise(r.offersChanged)
	return missing
}

// watchWorkspaces looks apart from the beats, which a folder on a stalled mount must not hold up.
func (r *executor) watchWorkspaces() {
	agents := configuredAgents(r.settings.WorkerName, r.config)
	if len(agents) == 0 {
		return
	}
	look := func() {
		for _, agent := range agents {
			r.lacksWorkspace(agent)
		}
	}
	look()
	r.background.Go(func() {
		for {
			select {
			case <-r.ctx.Done():
				return
			case <-time.After(lookForWorkspacesEvery):
				look()
			}
		}
	})
}

// MissingWorkspaces implements lanes.Runner.
func (r *executor) MissingWorkspaces() []string {
	r.workspaces.mutex.Lock()
	defer r.workspaces.mutex.Unlock()
	return slices.Sorted(maps.Keys(r.workspaces.missing))
}

// ensureWorkspace makes sure that the folder in which an agent's CLI runs is there.
func (r *executor) ensureWorkspace(agent config.Agent) error {
	if agent.Workspace != "" && !r.workspaces.mayCreate() {
		if r.lacksWorkspace(agent) {
			return backends.Reported(turn.ClassUnavailable, "worker %s lacks the workspace of agent %q",
				r.settings.WorkerName, agent.ID)
		}
		return nil
	}
	if err := os.MkdirAll(workspaceOf(r.settings, agent), 0o700); err != nil {
		return backends.Reported(turn.ClassUnavailable, "the workspace of agent %q: %v", agent.ID, err)
	}
	return nil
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
			missing = append(missing, MissingWorkspace{Agent: agent.ID, Err: err, Absent: errors.Is(err, fs.ErrNotExist)})
		}
	}
	return missing
}
