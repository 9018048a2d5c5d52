package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

// Catalog lists the agents that the account can use, and the models that it can use with at least one of them.
// Each model's Offered is false, since the config cannot tell which workers are up.
func Catalog(c *config.Config, account string) turn.Catalog {
	catalog := turn.Catalog{Models: []turn.Model{}, Agents: []string{}}
	for _, id := range c.AgentIDs() {
		permitted := func(provider string) bool { return Permit(c, account, c.Agents[id], provider, Mode{}) == nil }
		if slices.ContainsFunc(c.ProviderIDs(), permitted) {
			catalog.Agents = append(catalog.Agents, id)
		}
	}
	defaultAgent := c.Agents[c.DefaultAgent]
	listed := map[string]bool{}
	for _, id := range catalog.Agents {
		agent := c.Agents[id]
		for _, ref := range allowedModels(c, account, agent) {
			if !listed[strings.ToLower(ref)] && checkRoute(c, account, agent, ref, Mode{}) == nil {
				listed[strings.ToLower(ref)] = true
				catalog.Models = append(catalog.Models, turn.Model{Ref: ref, Alias: aliasOf(c, agent, ref)})
			}
		}
	}
	for _, ref := range defaultAgent.Chain {
		if checkRoute(c, account, defaultAgent, ref, Mode{}) == nil {
			catalog.Default = ref
			break
		}
	}
	return catalog
}

func aliasOf(c *config.Config, agent config.Agent, ref string) string {
	for _, model := range c.Models {
		if model.Alias != "" && agent.RunsAs(model.Ref) == ref {
			return model.Alias
		}
	}
	return ""
}

// allowedModels lists the models that are known by name and that the account is allowed with the agent. Those that the
// config file names come first, and then those that the backends name.
func allowedModels(c *config.Config, account string, agent config.Agent) []string {
	var named, refs []string
	for _, model := range c.Models {
		named = append(named, model.Ref)
	}
	for _, id := range c.AgentIDs() {
		named = append(named, c.Agents[id].Chain...)
	}
	named = append(named, agent.ModelPolicy...)
	named = append(named, c.Accounts[account].Models...)
	for _, id := range c.ProviderIDs() {
		provider := c.Providers[id]
		names := provider.Backend.Models
		if len(names) == 0 {
			names = slices.Sorted(maps.Keys(provider.Config.ModelAliases))
		}
		for _, name := range names {
			named = append(named, id+"/"+name)
		}
	}
	for _, ref := range named {
		ref = agent.RunsAs(ref)
		allowed := c.AllowsModel(agent, ref) && isGranted(c, account, agent, ref)
		if allowed && c.CheckRef(ref) == nil && !config.IsWildcard(ref) {
			refs = config.AppendModel(refs, ref)
		}
	}
	return refs
}
