package policy

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

// Granted reports whether the account may use the agent's tools.
func Granted(c *config.Config, account string, agent config.Agent) bool {
	return account == turn.Operator || slices.Contains(c.Accounts[account].Agents, agent.ID)
}

// Permit refuses an account the tools that it was not granted.
// A stateless turn has none, unless nothing can turn them off.
func Permit(c *config.Config, account string, agent config.Agent, provider string, stateless bool) error {
	source := c.Unconfined[provider]
	if Granted(c, account, agent) || !c.HasTools(agent, provider) || stateless && source == config.NoTools {
		return nil
	}
	otherwise := "use another agent"
	switch source {
	case config.BundledCLI:
		otherwise = "use the bundled backend without args, which can turn its tools off"
	case config.CustomCLI, config.PluginCLI:
		otherwise = "if this backend can neither run commands nor read files, set sideEffects: false in " +
			"agents.defaults.cliBackends." + provider
	case config.NoTools:
	}
	return turn.Refuse(turn.CodeForbidden,
		"agent %s has tools on %s, and account %s was not granted it; add %q to accounts.%s.agents, or %s",
		agent.ID, provider, account, agent.ID, account, otherwise)
}

// editModePattern matches the arguments with which Claude, Codex and Gemini may edit their workspace,
// but not do everything.
var editModePattern = regexp.MustCompile(`acceptEdits|workspace-write|--full-auto|auto_edit`)

// Editable reports whether a model that may edit files, but not run what it likes, could have written path.
// Such a file must not be able to start a command. The workspace is the agent's own on this host.
func Editable(c *config.Config, agent config.Agent, workspace, path string) bool {
	editsByArgs := slices.ContainsFunc(c.ProviderIDs(), func(id string) bool {
		backend := c.Providers[id].Config
		return c.Unconfined[id] != config.NoTools &&
			slices.ContainsFunc(slices.Concat(backend.Args, backend.ResumeArgs), editModePattern.MatchString)
	})
	agent.Workspace = workspace
	return slices.ContainsFunc(append(slices.Collect(maps.Values(c.Agents)), agent), func(writer config.Agent) bool {
		return (editsByArgs || writer.Policy == backends.PolicyWorkspace) &&
			writer.Workspace != "" && Within(writer.Workspace, path)
	})
}

// Within reports whether path is folder or lies inside it, once their links are followed.
func Within(folder, path string) bool {
	relative, err := filepath.Rel(Resolved(folder), Resolved(path))
	return err == nil && filepath.IsLocal(relative)
}

// Resolved returns path with its links followed, or as it is if it does not exist.
func Resolved(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
