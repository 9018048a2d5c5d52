package worker

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

func workspaceOf(settings config.Settings, agent config.Agent) string {
	return cmp.Or(agent.Workspace, filepath.Join(settings.DataDir, workspacesFolder, agent.ID))
}

// ensureWorkspace makes sure that the folder in which an agent's CLI runs is there.
func (r *runner) ensureWorkspace(agent config.Agent) error {
	if err := os.MkdirAll(workspaceOf(r.settings, agent), 0o700); err != nil {
		return backends.Reported(turn.ClassUnavailable, "the workspace of agent %q: %v", agent.ID, err)
	}
	return nil
}
