package policy

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
)

// editModePattern matches the arguments that let Claude, Codex or Gemini edit their workspace but not run any command.
var editModePattern = regexp.MustCompile(`acceptEdits|workspace-write|--full-auto|auto_edit`)

// Editable reports whether path could have been written by a model that may edit files but not run any command it
// likes. Such a file must not be allowed to start a command, or the edit would be a way to run one.
//
// Every agent counts as a possible writer, since one workspace may lie inside another. The given agent is taken to
// have the given workspace, which is its folder on this host even if the config names none.
func Editable(c *config.Config, agent config.Agent, workspace, path string) bool {
	byArgs := slices.ContainsFunc(c.ProviderIDs(), func(id string) bool { return editsByArgs(c, id) })
	agent.Workspace = workspace
	for _, writer := range append(slices.Collect(maps.Values(c.Agents)), agent) {
		edits := byArgs || writer.Policy == backends.PolicyWorkspace || writer.Allow != nil ||
			writer.Ask != backends.AskNever
		if edits && writer.Workspace != "" && Within(writer.Workspace, path) {
			return true
		}
	}
	return false
}

// Within reports whether path is folder or lies inside it, once their symbolic links are followed.
func Within(folder, path string) bool {
	relative, err := filepath.Rel(FollowLinks(folder), FollowLinks(path))
	return err == nil && filepath.IsLocal(relative)
}

// FollowLinks returns path with its symbolic links followed, or unchanged if it does not exist.
func FollowLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
