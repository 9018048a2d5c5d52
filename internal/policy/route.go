package policy

import (
	"cmp"
	"strings"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

// Route picks a request's agent, and its chain: the models to try, in order, each as provider/model.
// Every error is a *turn.Refusal.
//
// A request that names no model, or names the agent's primary, gets the agent's fallbacks unless it has its own.
// If the account may not use a model that the request names, the request is refused. If it may not use a model that
// only the config names, that model is left out of the chain.
func Route(c *config.Config, account string, r turn.Request) (config.Agent, []string, error) {
	agent, known := c.Agents[strings.ToLower(cmp.Or(r.Agent, c.DefaultAgent))]
	if !known {
		suggestion := document.Suggest(r.Agent, Catalog(c, account).Agents)
		return config.Agent{}, nil, turn.Refuse(turn.CodeInvalid, "unknown agent %.80q; %s", r.Agent, suggestion)
	}
	chain, err := pickChain(c, account, agent, r)
	if err != nil {
		return config.Agent{}, nil, err
	}
	return agent, chain, nil
}

func pickChain(c *config.Config, account string, agent config.Agent, r turn.Request) ([]string, error) {
	agentPrimary := ""
	if len(agent.Chain) > 0 {
		agentPrimary = agent.Chain[0]
	} else if r.Model == "" {
		return nil, turn.Refuse(turn.CodeInvalid,
			"no model was given, and agents.defaults.model names none; %s", suggestModels(c, account))
	}
	primary, err := c.ParseRef(cmp.Or(r.Model, agentPrimary))
	if err != nil {
		return nil, err
	}

	var chain []string
	mode := Mode{Stateless: r.Stateless, Approvals: r.Approvals}
	primaryErr := checkModel(c, account, agent, primary, mode)
	if primaryErr == nil {
		chain = append(chain, primary)
	} else if r.Model != "" {
		return nil, primaryErr
	}
	if r.Fallbacks == nil && strings.EqualFold(primary, agentPrimary) {
		for _, ref := range agent.Chain[1:] {
			if checkModel(c, account, agent, ref, mode) == nil {
				chain = config.AppendModel(chain, ref)
			}
		}
	}
	for _, fallback := range r.Fallbacks {
		ref, err := c.ParseRef(fallback)
		if err == nil {
			err = checkModel(c, account, agent, ref, mode)
		}
		if err != nil {
			return nil, err
		}
		chain = config.AppendModel(chain, ref)
	}
	if len(chain) == 0 {
		return nil, primaryErr
	}
	return chain, nil
}

// checkModel returns a refusal unless the account may run the agent on the model.
func checkModel(c *config.Config, account string, agent config.Agent, ref string, mode Mode) error {
	switch {
	case !c.AllowsModel(ref):
		return turn.Refuse(turn.CodeUnknownModel,
			"model %s is not in agents.defaults.models; %s", ref, suggestModels(c, account))
	case !c.Accounts[account].AllowsModel(ref):
		return turn.Refuse(turn.CodeForbidden,
			"model %s is not in accounts.%s.models; %s", ref, account, suggestModels(c, account))
	}
	provider := turn.ProviderOf(ref)
	return cmp.Or(Permit(c, account, agent, provider, mode), c.CheckLane(agent, provider))
}

// suggestModels returns the end of a refusal's message, which says what the account could ask for instead.
func suggestModels(c *config.Config, account string) string {
	refs := allowedModels(c, account)
	if len(refs) == 0 {
		return "name a model of one of the providers " + strings.Join(c.ProviderIDs(), ", ")
	}
	return "choose one of " + strings.Join(refs, ", ")
}
