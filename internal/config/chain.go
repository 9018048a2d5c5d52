package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

// readChain reads a model key, which holds one model, or a primary and its fallbacks. If it holds only fallbacks, they
// follow the primary of the inherited chain.
func (l *loader) readChain(node *document.Node, inherited []string) []string {
	var model struct {
		Primary   string   `json:"primary"`
		Fallbacks []string `json:"fallbacks"`
	}
	primary := node
	if node.IsText() {
		l.decoder.Strict(node, &model.Primary)
	} else {
		l.decoder.Shared(node, &model)
		primary = node.Get("primary")
	}
	var chain []string
	add := func(at *document.Node, text string) {
		ref := l.resolveModel(at, text)
		if IsWildcard(ref) {
			l.failf(at, "name one model here")
		}
		if aliases := l.config.aliases(); !strings.Contains(ref, "/") && document.Misspelt(ref, aliases) {
			l.failf(at, "%.80q is no alias; %s", ref, document.Suggest(ref, aliases))
		}
		chain = AppendModel(chain, ref)
	}
	switch {
	case primary.Present():
		add(primary, model.Primary)
	case model.Fallbacks == nil:
		return inherited
	case len(inherited) > 0:
		chain = []string{inherited[0]}
	case len(model.Fallbacks) > 0:
		l.failf(primary, "fallbacks need a primary model; set one")
	}
	for i, fallback := range model.Fallbacks {
		add(node.Get("fallbacks").Index(i), fallback)
	}
	return chain
}

// routeChain returns the agent's chain as it runs, and notes the models in it that cannot.
func (l *loader) routeChain(agent Agent) (chain []string) {
	for _, written := range agent.Chain {
		ref := agent.RunsAs(written)
		if err := l.config.CheckRoute(agent, ref); err != nil && !slices.Contains(chain, ref) {
			l.config.Skipped = append(l.config.Skipped, fmt.Sprintf("agent %s skips %s: %v", agent.ID, written, err))
		}
		chain = AppendModel(chain, ref)
	}
	return chain
}

// CheckRoute returns a *turn.Refusal unless a model of the agent's chain can run. As in OpenClaw, a modelPolicy limits
// only the models that a request names.
func (c *Config) CheckRoute(agent Agent, ref string) error {
	if err := c.CheckRef(ref); err != nil {
		return err
	}
	if agent.ModelPolicy == nil && !c.AllowsModel(agent, ref) {
		return turn.Refuse(turn.CodeUnknownModel,
			"model %s is not in agents.defaults.models, which is an allow-list; add it there", ref)
	}
	return nil
}
