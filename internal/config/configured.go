package config

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

// Configures reports whether someone chose to have a provider. That is so unless it is bundled, and the file has
// neither an entry for it nor any of its models.
func (c *Config) Configures(provider string) bool {
	if !slices.ContainsFunc(bundled.All(), func(backend backends.Backend) bool { return backend.ID == provider }) {
		return true
	}
	var named []string
	for _, agent := range c.Agents {
		refs := slices.Concat(agent.Chain, agent.ModelPolicy)
		for _, model := range c.Models {
			refs = append(refs, model.Ref)
		}
		for _, ref := range refs {
			named = append(named, agent.RunsAs(ref))
		}
	}
	for _, account := range c.Accounts {
		named = append(named, account.Models...)
	}
	if c.root != nil {
		for _, entries := range []*document.Node{
			c.root.Get("agents", "defaults", "cliBackends"), c.root.Get("models", "providers"),
		} {
			for _, entry := range entries.Children() {
				named = append(named, entry.Name)
			}
		}
	}
	return slices.ContainsFunc(named, func(ref string) bool {
		return strings.EqualFold(turn.ProviderOf(ref), provider)
	})
}
