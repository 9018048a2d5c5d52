package config

import (
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
)

// ToolSource says why a provider may use tools whatever an agent's policy says.
type ToolSource int

const (
	// NoTools means that the provider has no tools, or only those that the policy allows. A dispatcher also gives it
	// to a backend that it knows only by its id, since the worker that runs the backend checks the grant again.
	NoTools ToolSource = iota
	// BundledCLI is a CLI that is known to have tools, run without its own driver or with the user's arguments.
	BundledCLI
	// CustomCLI is a command from the config that does not say sideEffects: false. It may be a shell, for all that
	// Turnpike knows.
	CustomCLI
	// PluginCLI is like CustomCLI, for a backend that a plugin registers.
	PluginCLI
)

// ToolSource returns why the provider may use tools whatever an agent's policy says.
func (c *Config) ToolSource(provider string) ToolSource { return c.toolSources[provider] }

// toolSourceOf classifies a provider, given its entry in cliBackends and the commands that are known to have tools.
func toolSourceOf(provider registry.Provider, entry backends.Config, cliCommands map[string]bool) ToolSource {
	backend, config := provider.Backend, provider.Config
	isBundled := cliCommands[backend.Defaults.Command]
	isPlugin := backend.Defaults.Command != "" || backend.NewDriver != nil || backend.NormalizeConfig != nil
	switch {
	case isBundled && hasOwnArgs(entry):
		return BundledCLI
	case provider.Driver.Traits().Confined:
		return NoTools
	case isBundled || cliCommands[filepath.Base(config.Command)]:
		return BundledCLI
	case config.SideEffects != nil && !*config.SideEffects:
		return NoTools
	case isPlugin && entry.Command == "" && entry.SideEffects == nil:
		return PluginCLI
	case config.Command == "" && entry.SideEffects == nil:
		return NoTools
	}
	return CustomCLI
}

func hasOwnArgs(entry backends.Config) bool { return entry.Args != nil || entry.ResumeArgs != nil }

// HasTools reports whether the config lets the model act on the host when the agent runs on the provider. It can do so
// through the agent's exec policy, through mcp.servers, or through a provider that has a ToolSource.
func (c *Config) HasTools(agent Agent, provider string) bool {
	byPolicy := agent.Policy == backends.PolicyWorkspace || agent.Policy == backends.PolicyFull
	bundleMCP := c.Providers[provider].Config.BundleMCP
	byMCP := len(c.MCP.Servers) > 0 && bundleMCP != nil && *bundleMCP
	return byPolicy || byMCP || c.ToolSource(provider) != NoTools
}
