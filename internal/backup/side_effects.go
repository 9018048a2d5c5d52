package backup

import (
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// setup is all that decides which tools an attempt has.
type setup struct {
	account, agent, provider string
	stateless, approvals     bool
}

func setupOf(entry lanes.Entry, provider string) setup {
	return setup{
		account: entry.Turn.Account, agent: entry.Turn.Agent, provider: provider, stateless: entry.Plan.Stateless,
		approvals: entry.Plan.Approvals,
	}
}

// sideEffects tells whether the old system could have changed anything by running a turn. Only a worker knows for
// sure, since plugins and workspaces add tools. So it goes by the config and by what workers wrote into the log, and a
// turn counts as harmless only if one of them shows that and neither says otherwise.
type sideEffects struct {
	// config is nil if it is not that of the old system.
	config *config.Config
	// lastSeen has, for each setup, whether its latest attempt was able to have side effects.
	lastSeen map[setup]bool
}

func (s sideEffects) observe(entry lanes.Entry) {
	if entry.Kind == lanes.Started {
		s.lastSeen[setupOf(entry, entry.Provider)] = entry.Turn.Attempts[len(entry.Turn.Attempts)-1].SideEffects
	}
}

// possible looks at every model of the chain, because the turn may have fallen back or begun another round.
func (s sideEffects) possible(entry lanes.Entry) bool {
	return slices.ContainsFunc(entry.Plan.Chain, func(model string) bool {
		used := setupOf(entry, turn.ProviderOf(model))
		wasAble, seen := s.lastSeen[used]
		able, known := s.configured(used)
		return wasAble || able || !seen && !known
	})
}

// configured returns whether the config lets a setup have side effects, if the config alone decides that.
func (s sideEffects) configured(used setup) (able, known bool) {
	if s.config == nil {
		return false, false
	}
	provider, hasProvider := s.config.Providers[used.provider]
	agent, hasAgent := s.config.Agents[used.agent]
	switch {
	case !hasProvider || !hasAgent:
		return false, false
	case provider.Config.SideEffects != nil:
		return *provider.Config.SideEffects, true
	case s.config.ToolSource(used.provider) == config.PluginCLI:
		return false, false
	case !provider.Driver.Traits().Confined:
		return true, true
	case used.stateless || provider.Driver.Traits().TakesHistory:
		return false, true
	case agent.Policy != backends.PolicyDeny || used.approvals && agent.Ask != backends.AskNever,
		len(s.config.MCP.Servers) > 0:
		return true, true
	default:
		return false, false
	}
}
