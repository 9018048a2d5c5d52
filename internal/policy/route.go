package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

// Route picks a request's agent, and its chain: the models to try, in order, each as provider/model.
// Every error is a *turn.Refusal.
//
// A request that names no model, or names the agent's primary, gets the agent's fallbacks unless it has its own.
// If the account may not use a model that the request names, the request is refused. A model that only the config
// names is left out of the chain if the account may not use it, or if it cannot run.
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

func pickChain(c *config.Config, account string, agent config.Agent, r turn.Request) (chain []string, _ error) {
	if len(agent.Chain) == 0 && r.Model == "" {
		return nil, turn.Refuse(turn.CodeInvalid,
			"no model was given, and agents.defaults.model names none; %s", suggestModels(c, account, agent))
	}
	configured, mode := agent.Chain, Mode{Stateless: r.Stateless, Approvals: r.Approvals}
	if r.Model != "" {
		named, err := c.ParseRef(agent, r.Model)
		isPrimary := len(configured) > 0 && strings.EqualFold(named, configured[0])
		// A primary that cannot run is skipped even if the request names it, since it stands for the whole chain.
		if err == nil || !isPrimary {
			if err = cmp.Or(err, checkModel(c, account, agent, named, mode)); err != nil {
				return nil, err
			}
			chain = append(chain, named)
		}
		if !isPrimary {
			configured = nil
		}
	}
	if r.Fallbacks != nil {
		configured = configured[:min(len(configured), 1)]
	}
	var firstErr error
	for _, ref := range configured {
		err := checkRoute(c, account, agent, ref, mode)
		if err == nil {
			chain = config.AppendModel(chain, ref)
		}
		firstErr = cmp.Or(firstErr, err)
	}
	for _, fallback := range r.Fallbacks {
		ref, err := c.ParseRef(agent, fallback)
		if err == nil {
			err = checkModel(c, account, agent, ref, mode)
		}
		if err != nil {
			return nil, err
		}
		chain = config.AppendModel(chain, ref)
	}
	if len(chain) == 0 {
		return nil, firstErr
	}
	return chain, nil
}

// checkModel returns a refusal unless a request of the account may name the model for the agent.
func checkModel(c *config.Config, account string, agent config.Agent, ref string, mode Mode) error {
	if !c.AllowsModel(agent, ref) {
		list := "agents.defaults.models"
		if agent.ModelPolicy != nil {
			list = "the modelPolicy.allow of agent " + agent.ID
		}
		return turn.Refuse(turn.CodeUnknownModel,
			"model %.300s is not in %s; %s", ref, list, suggestModels(c, account, agent))
	}
	return checkRoute(c, account, agent, ref, mode)
}

// checkRoute is checkModel for a model that the config names.
func checkRoute(c *config.Config, account string, agent config.Agent, ref string, mode Mode) error {
	if err := c.CheckRoute(agent, ref); err != nil {
		return err
	}
	if !isGranted(c, account, agent, ref) {
		return turn.Refuse(turn.CodeForbidden,
			"model %s is not in accounts.%s.models; %s", ref, account, suggestModels(c, account, agent))
	}
	provider := turn.ProviderOf(ref)
	return cmp.Or(Permit(c, account, agent, provider, mode), c.CheckLane(agent, provider))
}

func isGranted(c *config.Config, account string, agent config.Agent, ref string) bool {
	return slices.ContainsFunc(agent.NamesOf(ref), c.Accounts[account].AllowsModel)
}

// suggestModels returns the end of a refusal's message, which says what the account could ask for instead.
func suggestModels(c *config.Config, account string, agent config.Agent) string {
	refs := allowedModels(c, account, agent)
	if len(refs) == 0 {
		return "name a model of one of the providers " + strings.Join(c.ProviderIDs(), ", ")
	}
	return "choose one of " + strings.Join(refs, ", ")
}
