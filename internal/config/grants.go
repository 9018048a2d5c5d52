package config

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// HasTools reports whether the config lets the model act on the host when the agent runs on the provider: through
// the exec policy, mcp.servers, or a backend that no policy confines. That is a bundled CLI with explicit args or under
// a custom id, and a custom backend that says sideEffects: true. Any other custom backend counts as a text CLI.
func (c *Config) HasTools(agent Agent, provider string) bool {
	return agent.Policy == backends.PolicyWorkspace || agent.Policy == backends.PolicyFull || c.unconfined[provider] ||
		len(c.MCP.Servers) > 0 && isTrue(c.Providers[provider].Config.BundleMCP)
}

// Granted reports whether the account may use the agent's tools.
func (c *Config) Granted(account string, agent Agent) bool {
	return account == turn.Operator || slices.Contains(c.Accounts[account].Agents, agent.ID)
}

// Permit refuses an account the tools that it was not granted. A stateless turn has none, unless nothing can turn them off.
func (c *Config) Permit(account string, agent Agent, provider string, stateless bool) error {
	if c.Granted(account, agent) || !c.HasTools(agent, provider) || stateless && !c.unconfined[provider] {
		return nil
	}
	return turn.Refuse(turn.CodeForbidden, "agent %s has tools on %s, and account %s was not granted it; add %q to accounts.%s.agents, or use another agent",
		agent.ID, provider, account, agent.ID, account)
}

// editModePattern matches the arguments with which Claude, Codex and Gemini may edit their workspace, but not do everything.
var editModePattern = regexp.MustCompile(`acceptEdits|workspace-write|--full-auto|auto_edit`)

// Editable reports whether a model that may edit files, but not run what it likes, could have written path.
// Such a file must not be able to start a command. The workspace is the agent's own on this host.
func (c *Config) Editable(agent Agent, workspace, path string) bool {
	editsByArgs := slices.ContainsFunc(c.providerIDs(), func(id string) bool {
		backend := c.Providers[id].Config
		return c.unconfined[id] && slices.ContainsFunc(slices.Concat(backend.Args, backend.ResumeArgs), editModePattern.MatchString)
	})
	agent.Workspace = workspace
	return slices.ContainsFunc(append(slices.Collect(maps.Values(c.Agents)), agent), func(writer Agent) bool {
		return (editsByArgs || writer.Policy == backends.PolicyWorkspace) && writer.Workspace != "" && Within(writer.Workspace, path)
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
