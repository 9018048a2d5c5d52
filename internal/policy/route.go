package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

// Route picks a request's agent and its chain of provider/model. Every error is a *turn.Refusal.
//
// No model, or the agent's primary, takes the agent's fallbacks unless the request has its own. A model that the request
// names is refused if the account may not use it; a configured one is left out of the chain.
func Route(c *config.Config, account string, r turn.Request) (config.Agent, []string, error) {
	agent, known := c.Agents[strings.ToLower(cmp.Or(r.Agent, c.DefaultAgent))]
	if !known {
		return config.Agent{}, nil, turn.Refuse(turn.CodeInvalid, "unknown agent %.80q; %s", r.Agent, document.Suggest(r.Agent, Catalog(c, account).Agents))
	}
	if r.Model == "" && len(agent.Chain) == 0 {
		return config.Agent{}, nil, turn.Refuse(turn.CodeInvalid, "no model was given, and agents.defaults.model names none; %s", choices(c, account))
	}
	primary, err := c.ParseRef(cmp.Or(r.Model, first(agent.Chain)))
	if err != nil {
		return config.Agent{}, nil, err
	}

	var chain []string
	refusal := admit(c, account, agent, primary, r.Stateless)
	if refusal == nil {
		chain = append(chain, primary)
	} else if r.Model != "" {
		return config.Agent{}, nil, refusal
	}
	if r.Fallbacks == nil && strings.EqualFold(primary, first(agent.Chain)) {
		for _, ref := range agent.Chain[1:] {
			if admit(c, account, agent, ref, r.Stateless) == nil {
				chain = config.AppendNew(chain, ref)
			}
		}
	}
	for _, fallback := range r.Fallbacks {
		ref, err := c.ParseRef(fallback)
		if err == nil {
			err = admit(c, account, agent, ref, r.Stateless)
		}
		if err != nil {
			return config.Agent{}, nil, err
		}
		chain = config.AppendNew(chain, ref)
	}
	if len(chain) == 0 {
		return config.Agent{}, nil, refusal
	}
	return agent, chain, nil
}

func first(chain []string) string {
	if len(chain) == 0 {
		return ""
	}
	return chain[0]
}

// allowed reports whether both the allow-list and the account's own list admit ref.
func allowed(c *config.Config, account, ref string) bool {
	own := c.Accounts[account].Models
	return c.Listed(ref) && (len(own) == 0 || slices.ContainsFunc(own, func(entry string) bool { return config.Covers(entry, ref) }))
}

func admit(c *config.Config, account string, agent config.Agent, ref string, stateless bool) error {
	switch {
	case !c.Listed(ref):
		return turn.Refuse(turn.CodeUnknownModel, "model %s is not in agents.defaults.models; %s", ref, choices(c, account))
	case !allowed(c, account, ref):
		return turn.Refuse(turn.CodeForbidden, "model %s is not in accounts.%s.models; %s", ref, account, choices(c, account))
	}
	return cmp.Or(Permit(c, account, agent, turn.ProviderOf(ref), stateless), c.CheckLane(agent, turn.ProviderOf(ref)))
}

// choices ends a refusal with what the account could ask for.
func choices(c *config.Config, account string) string {
	refs := slices.DeleteFunc(candidates(c, account), func(ref string) bool { return !allowed(c, account, ref) })
	if len(refs) == 0 {
		return "name a model of one of the providers " + strings.Join(c.ProviderIDs(), ", ")
	}
	return "choose one of " + strings.Join(refs, ", ")
}

// candidates lists every model of a known provider that the config or a backend names, those in the file first.
func candidates(c *config.Config, account string) []string {
	var named, refs []string
	for _, model := range c.Models {
		named = append(named, model.Ref)
	}
	for _, id := range c.AgentIDs() {
		named = append(named, c.Agents[id].Chain...)
	}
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
		if _, known := c.Providers[turn.ProviderOf(ref)]; known && !strings.HasSuffix(ref, "/"+config.AnyModel) {
			refs = config.AppendNew(refs, ref)
		}
	}
	return refs
}

// Catalog lists the agents that the account can use, and the models that it can use with one of them. Offered is left false.
func Catalog(c *config.Config, account string) turn.Catalog {
	catalog := turn.Catalog{Models: []turn.Model{}, Agents: []string{}}
	for _, id := range c.AgentIDs() {
		if slices.ContainsFunc(c.ProviderIDs(), func(provider string) bool { return Permit(c, account, c.Agents[id], provider, false) == nil }) {
			catalog.Agents = append(catalog.Agents, id)
		}
	}
	usable := func(agent, ref string) bool {
		return allowed(c, account, ref) && admit(c, account, c.Agents[agent], ref, false) == nil
	}
	for _, ref := range candidates(c, account) {
		if !slices.ContainsFunc(catalog.Agents, func(agent string) bool { return usable(agent, ref) }) {
			continue
		}
		model := turn.Model{Ref: ref}
		if i := slices.IndexFunc(c.Models, func(listed config.Model) bool { return listed.Ref == ref }); i >= 0 {
			model.Alias = c.Models[i].Alias
		}
		catalog.Models = append(catalog.Models, model)
	}
	chain := c.Agents[c.DefaultAgent].Chain
	if i := slices.IndexFunc(chain, func(ref string) bool { return usable(c.DefaultAgent, ref) }); i >= 0 {
		catalog.Default = chain[i]
	}
	return catalog
}

// Digest is equal for configs that agree on routing, lane widths, pinning and grants. It covers no secret, command or path.
func Digest(c *config.Config) string {
	hash := sha256.New()
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	for _, id := range c.ProviderIDs() {
		// A dispatcher knows a plugin's backend only by name, and must not differ from its workers for that.
		hasTools := c.Unconfined[id] != config.PluginCLI && c.HasTools(config.Agent{}, id)
		fmt.Fprintln(hash, "provider", id, c.Providers[id].Config.Width(), hasTools)
	}
	for _, id := range c.AgentIDs() {
		agent := c.Agents[id]
		fmt.Fprintf(hash, "agent %s %t %s %q %q\n", id, id == c.DefaultAgent, agent.Policy, agent.Chain, sorted(agent.Workers))
	}
	for _, model := range slices.SortedFunc(slices.Values(c.Models), func(a, b config.Model) int { return strings.Compare(a.Ref, b.Ref) }) {
		fmt.Fprintf(hash, "model %q\n", model)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Accounts)) {
		fmt.Fprintf(hash, "account %s %q %q\n", name, sorted(c.Accounts[name].Agents), sorted(c.Accounts[name].Models))
	}
	return fmt.Sprintf("%.4x", hash.Sum(nil))
}
