package config

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config/document"
)

// AllowsModel reports whether a request may name ref for the agent: whether its modelPolicy, or else the allow-list,
// admits it. A modelPolicy always admits the agent's primary.
func (c *Config) AllowsModel(agent Agent, ref string) bool {
	admits := func(entry string) bool {
		return slices.ContainsFunc(agent.NamesOf(ref), func(name string) bool { return covers(entry, name) })
	}
	if agent.ModelPolicy != nil {
		isPrimary := len(agent.Chain) > 0 && strings.EqualFold(agent.Chain[0], ref)
		return len(agent.ModelPolicy) == 0 || isPrimary || slices.ContainsFunc(agent.ModelPolicy, admits)
	}
	return len(c.Models) == 0 || slices.ContainsFunc(c.Models, func(model Model) bool { return admits(model.Ref) })
}

// readAllowList reads agents.defaults.models. It keeps the entries that name nothing which Turnpike can run, because
// dropping them could leave the list empty, and an empty list allows every model.
func (l *loader) readAllowList(list *document.Node) {
	var choices runtimes
	written := map[string]bool{}
	for _, node := range l.decoder.Members(list) {
		var entry struct {
			Alias   string         `json:"alias"`
			Runtime *document.Node `json:"agentRuntime"`
		}
		l.decoder.Shared(node, &entry)
		ref := l.resolveModel(node, node.Name)
		choices = l.addRuntime(choices, ref, entry.Runtime)
		if l.config.CheckRef(ref) != nil && !entry.Runtime.Present() {
			l.decoder.Ignore(node)
		}
		if written[strings.ToLower(node.Name)] {
			l.failf(node, "models ignore case, so this one is listed twice; keep one")
		}
		written[strings.ToLower(node.Name)] = true
		l.checkAlias(node.Get("alias"), entry.Alias, ref)
		l.config.Models = append(l.config.Models, Model{Ref: ref, Alias: entry.Alias})
	}
	l.runtimes = slices.Concat(choices, l.runtimes)
}

func (l *loader) checkAlias(at *document.Node, alias, ref string) {
	if alias == "" {
		return
	}
	if strings.Contains(alias, "/") || IsWildcard(ref) {
		l.failf(at, "an alias has no / and stands for one model")
	}
	for _, earlier := range l.config.Models {
		if strings.EqualFold(earlier.Alias, alias) && earlier.Ref != ref {
			l.failf(at, "%s already has this alias; choose another", earlier.Ref)
		}
	}
}

// readModelPolicy returns an agent's ModelPolicy. Any key but allow is refused, since it might be a restriction.
func (l *loader) readModelPolicy(node *document.Node, inherited []string) []string {
	var policy struct {
		Allow []string `json:"allow"`
	}
	l.decoder.Strict(node, &policy)
	// In the defaults, OpenClaw writes an empty policy to say that agents.defaults.models restricts nothing.
	isEmptyDefault := node.Present() && node.Key() == "agents.defaults.modelPolicy"
	if policy.Allow == nil && !isEmptyDefault {
		return inherited
	}
	allow := []string{}
	for i, text := range policy.Allow {
		at := node.Get("allow").Index(i)
		ref := l.resolveModel(at, text)
		if l.config.CheckRef(ref) != nil {
			l.decoder.Ignore(at)
		}
		allow = append(allow, ref)
	}
	return allow
}

// resolveGrantedModel is resolveModel for an account's list, which is not OpenClaw's. So it also refuses a model that
// no agent can run.
func (l *loader) resolveGrantedModel(at *document.Node, text string) string {
	ref := l.resolveModel(at, text)
	var err error
	for _, id := range l.config.AgentIDs() {
		agent := l.config.Agents[id]
		err = l.config.CheckRoute(agent, agent.RunsAs(ref))
		if err == nil || IsWildcard(ref) && l.config.CheckRef(ref) == nil {
			return ref
		}
	}
	l.failf(at, "%w", err)
	return ref
}
