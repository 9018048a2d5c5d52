package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

// Route picks a request's agent and its chain of provider/model. Every error is a *turn.Refusal.
//
// No model, or the agent's primary, takes the agent's fallbacks unless the request has its own. A model that the request
// names is refused if the account may not use it; a configured one is left out of the chain.
func (c *Config) Route(account string, r turn.Request) (Agent, []string, error) {
	agent, known := c.Agents[strings.ToLower(cmp.Or(r.Agent, c.DefaultAgent))]
	if !known {
		return Agent{}, nil, turn.Refuse(turn.CodeInvalid, "unknown agent %.80q; %s", r.Agent, document.Suggest(r.Agent, c.Catalog(account).Agents))
	}
	if r.Model == "" && len(agent.Chain) == 0 {
		return Agent{}, nil, turn.Refuse(turn.CodeInvalid, "no model was given, and agents.defaults.model names none; %s", c.choices(account))
	}
	primary, err := c.parseRef(cmp.Or(r.Model, first(agent.Chain)))
	if err != nil {
		return Agent{}, nil, err
	}

	var chain []string
	refusal := c.admit(account, agent, primary, r.Stateless)
	if refusal == nil {
		chain = append(chain, primary)
	} else if r.Model != "" {
		return Agent{}, nil, refusal
	}
	if r.Fallbacks == nil && strings.EqualFold(primary, first(agent.Chain)) {
		for _, ref := range agent.Chain[1:] {
			if c.admit(account, agent, ref, r.Stateless) == nil {
				chain = appendNew(chain, ref)
			}
		}
	}
	for _, fallback := range r.Fallbacks {
		ref, err := c.parseRef(fallback)
		if err == nil {
			err = c.admit(account, agent, ref, r.Stateless)
		}
		if err != nil {
			return Agent{}, nil, err
		}
		chain = appendNew(chain, ref)
	}
	if len(chain) == 0 {
		return Agent{}, nil, refusal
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
func (c *Config) allowed(account, ref string) bool {
	own := c.Accounts[account].Models
	return c.listed(ref) && (len(own) == 0 || slices.ContainsFunc(own, func(entry string) bool { return covers(entry, ref) }))
}

func (c *Config) admit(account string, agent Agent, ref string, stateless bool) error {
	switch {
	case !c.listed(ref):
		return turn.Refuse(turn.CodeUnknownModel, "model %s is not in agents.defaults.models; %s", ref, c.choices(account))
	case !c.allowed(account, ref):
		return turn.Refuse(turn.CodeForbidden, "model %s is not in accounts.%s.models; %s", ref, account, c.choices(account))
	}
	return cmp.Or(c.Permit(account, agent, providerOf(ref), stateless), c.checkLane(agent, providerOf(ref)))
}

// choices ends a refusal with what the account could ask for.
func (c *Config) choices(account string) string {
	refs := slices.DeleteFunc(c.candidates(account), func(ref string) bool { return !c.allowed(account, ref) })
	if len(refs) == 0 {
		return "name a model of one of the providers " + strings.Join(c.providerIDs(), ", ")
	}
	return "choose one of " + strings.Join(refs, ", ")
}

// candidates lists every model of a known provider that the config or a backend names, those in the file first.
func (c *Config) candidates(account string) []string {
	var named, refs []string
	for _, model := range c.Models {
		named = append(named, model.Ref)
	}
	for _, id := range c.agentIDs() {
		named = append(named, c.Agents[id].Chain...)
	}
	named = append(named, c.Accounts[account].Models...)
	for _, id := range c.providerIDs() {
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
		if _, known := c.Providers[providerOf(ref)]; known && !strings.HasSuffix(ref, "/"+anyModel) {
			refs = appendNew(refs, ref)
		}
	}
	return refs
}

// Catalog lists the agents that the account can use, and the models that it can use with one of them. Offered is left false.
func (c *Config) Catalog(account string) turn.Catalog {
	catalog := turn.Catalog{Models: []turn.Model{}, Agents: []string{}}
	for _, id := range c.agentIDs() {
		if slices.ContainsFunc(c.providerIDs(), func(provider string) bool { return c.Permit(account, c.Agents[id], provider, false) == nil }) {
			catalog.Agents = append(catalog.Agents, id)
		}
	}
	usable := func(agent, ref string) bool {
		return c.allowed(account, ref) && c.admit(account, c.Agents[agent], ref, false) == nil
	}
	for _, ref := range c.candidates(account) {
		if !slices.ContainsFunc(catalog.Agents, func(agent string) bool { return usable(agent, ref) }) {
			continue
		}
		model := turn.Model{Ref: ref}
		if i := slices.IndexFunc(c.Models, func(listed Model) bool { return listed.Ref == ref }); i >= 0 {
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
func (c *Config) Digest() string {
	hash := sha256.New()
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	for _, id := range c.providerIDs() {
		// A dispatcher knows a plugin's backend only by name, and must not differ from its workers for that.
		hasTools := c.unconfined[id] != pluginCLI && c.HasTools(Agent{}, id)
		fmt.Fprintln(hash, "provider", id, c.Providers[id].Config.Width(), hasTools)
	}
	for _, id := range c.agentIDs() {
		agent := c.Agents[id]
		fmt.Fprintf(hash, "agent %s %t %s %q %q\n", id, id == c.DefaultAgent, agent.Policy, agent.Chain, sorted(agent.Workers))
	}
	for _, model := range slices.SortedFunc(slices.Values(c.Models), func(a, b Model) int { return strings.Compare(a.Ref, b.Ref) }) {
		fmt.Fprintf(hash, "model %q\n", model)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Accounts)) {
		fmt.Fprintf(hash, "account %s %q %q\n", name, sorted(c.Accounts[name].Agents), sorted(c.Accounts[name].Models))
	}
	return fmt.Sprintf("%.4x", hash.Sum(nil))
}
