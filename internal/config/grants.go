package config

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/turn"
)

// toolSource is why a backend may use tools that no policy confines.
type toolSource int

const (
	// noTools is also the source of a backend that only the workers know. They check the grant themselves.
	noTools toolSource = iota
	// bundledCLI is a CLI known to have tools, run without its own driver or with the user's arguments.
	bundledCLI
	// customCLI and pluginCLI have not said that they lack tools. An unknown CLI may be a shell.
	customCLI
	pluginCLI
)

// toolSourceOf judges a provider, given its entry in cliBackends and the commands that are known to have tools.
func toolSourceOf(provider registry.Provider, entry backends.Config, confinedCLIs map[string]bool) toolSource {
	backend, config := provider.Backend, provider.Config
	bundled := confinedCLIs[backend.Defaults.Command]
	plugin := backend.Defaults.Command != "" || backend.NewDriver != nil || backend.NormalizeConfig != nil
	switch {
	case bundled && hasOwnArgs(entry):
		return bundledCLI
	case provider.Driver.Traits().Confined:
		return noTools
	case bundled || confinedCLIs[filepath.Base(config.Command)]:
		return bundledCLI
	case config.SideEffects != nil && !*config.SideEffects:
		return noTools
	case plugin && entry.Command == "" && entry.SideEffects == nil:
		return pluginCLI
	case config.Command == "" && entry.SideEffects == nil:
		return noTools
	}
	return customCLI
}

func hasOwnArgs(entry backends.Config) bool { return entry.Args != nil || entry.ResumeArgs != nil }

// HasTools reports whether the config lets the model act on the host when the agent runs on the provider: through
// the exec policy, mcp.servers, or a backend that no policy confines. That is a bundled CLI with explicit args or under
// a custom id, and any custom backend that does not say sideEffects: false.
func (c *Config) HasTools(agent Agent, provider string) bool {
	return agent.Policy == backends.PolicyWorkspace || agent.Policy == backends.PolicyFull ||
		c.unconfined[provider] != noTools || len(c.MCP.Servers) > 0 && isTrue(c.Providers[provider].Config.BundleMCP)
}

// Granted reports whether the account may use the agent's tools.
func (c *Config) Granted(account string, agent Agent) bool {
	return account == turn.Operator || slices.Contains(c.Accounts[account].Agents, agent.ID)
}

// Permit refuses an account the tools that it was not granted.
// A stateless turn has none, unless nothing can turn them off.
func (c *Config) Permit(account string, agent Agent, provider string, stateless bool) error {
	source := c.unconfined[provider]
	if c.Granted(account, agent) || !c.HasTools(agent, provider) || stateless && source == noTools {
		return nil
	}
	otherwise := "use another agent"
	switch source {
	case bundledCLI:
		otherwise = "use the bundled backend without args, which can turn its tools off"
	case customCLI, pluginCLI:
		otherwise = "if this backend can neither run commands nor read files, set sideEffects: false in " +
			"agents.defaults.cliBackends." + provider
	case noTools:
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
func (c *Config) Editable(agent Agent, workspace, path string) bool {
	editsByArgs := slices.ContainsFunc(c.providerIDs(), func(id string) bool {
		backend := c.Providers[id].Config
		return c.unconfined[id] != noTools &&
			slices.ContainsFunc(slices.Concat(backend.Args, backend.ResumeArgs), editModePattern.MatchString)
	})
	agent.Workspace = workspace
	return slices.ContainsFunc(append(slices.Collect(maps.Values(c.Agents)), agent), func(writer Agent) bool {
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
