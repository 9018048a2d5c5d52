package chat

import (
	"context"
	"slices"
	"strings"
)

// A chat client chooses only a model, so agents and stateless runs are given the names of models.
const (
	agentPrefix     = "agent:"
	statelessModel  = "stateless"
	statelessPrefix = statelessModel + ":"
)

// target is what a model's name asks for.
type target struct {
	model, agent string
	stateless    bool
}

func parseTarget(id string) target {
	if id == statelessModel {
		return target{stateless: true}
	}
	id, stateless := strings.CutPrefix(id, statelessPrefix)
	if agent, isAgent := strings.CutPrefix(id, agentPrefix); isAgent {
		return target{agent: agent, stateless: stateless}
	}
	return target{model: id, stateless: stateless}
}

// ModelNames returns the names that an account can give as a Request's Model. The default comes first, since frontends
// preselect the first entry.
func (s *Service) ModelNames(ctx context.Context, account string) ([]string, error) {
	catalog, err := s.Dispatcher.Models(ctx, account)
	if err != nil {
		return nil, err
	}
	var refs, aliases []string
	if catalog.Default != "" {
		refs = append(refs, catalog.Default)
	}
	for _, model := range catalog.Models {
		if model.Offered && model.Ref != catalog.Default {
			refs = append(refs, model.Ref)
		}
		if model.Alias != "" && (model.Offered || model.Ref == catalog.Default) {
			aliases = append(aliases, model.Alias)
		}
	}
	names := slices.Concat(refs, aliases)
	for _, agent := range catalog.Agents {
		// A name holds either an agent or a model, so only an agent that has a model of its own can be listed.
		if len(s.Dispatcher.Config().Agents[agent].Chain) > 0 {
			names = append(names, agentPrefix+agent)
		}
	}
	if catalog.Default != "" {
		return append(names, statelessModel), nil
	}
	for _, ref := range refs {
		names = append(names, statelessPrefix+ref)
	}
	return names, nil
}
