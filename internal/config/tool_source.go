package config

import (
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
)

// toolSource is why a backend may use tools that no policy confines.
type toolSource int

const (
	// NoTools is also the source of a backend that only the workers know. They check the grant themselves.
	NoTools toolSource = iota
	// BundledCLI is a CLI known to have tools, run without its own driver or with the user's arguments.
	BundledCLI
	// CustomCLI and pluginCLI have not said that they lack tools. An unknown CLI may be a shell.
	CustomCLI
	PluginCLI
)

// toolSourceOf judges a provider, given its entry in cliBackends and the commands that are known to have tools.
func toolSourceOf(provider registry.Provider, entry backends.Config, confinedCLIs map[string]bool) toolSource {
	backend, config := provider.Backend, provider.Config
	bundled := confinedCLIs[backend.Defaults.Command]
	plugin := backend.Defaults.Command != "" || backend.NewDriver != nil || backend.NormalizeConfig != nil
	switch {
	case bundled && hasOwnArgs(entry):
		return BundledCLI
	case provider.Driver.Traits().Confined:
		return NoTools
	case bundled || confinedCLIs[filepath.Base(config.Command)]:
		return BundledCLI
	case config.SideEffects != nil && !*config.SideEffects:
		return NoTools
	case plugin && entry.Command == "" && entry.SideEffects == nil:
		return PluginCLI
	case config.Command == "" && entry.SideEffects == nil:
		return NoTools
	}
	return CustomCLI
}

func hasOwnArgs(entry backends.Config) bool { return entry.Args != nil || entry.ResumeArgs != nil }

// HasTools reports whether the config lets the model act on the host when the agent runs on the provider: through
// the exec policy, mcp.servers, or a backend that no policy confines. That is a bundled CLI with explicit args or under
// a custom id, and any custom backend that does not say sideEffects: false.
func (c *Config) HasTools(agent Agent, provider string) bool {
	return agent.Policy == backends.PolicyWorkspace || agent.Policy == backends.PolicyFull ||
		c.Unconfined[provider] != NoTools || len(c.MCP.Servers) > 0 && isTrue(c.Providers[provider].Config.BundleMCP)
}
