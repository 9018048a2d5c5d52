package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

const (
	// implicitAgent is the only agent of a config without agents.list.
	implicitAgent     = "main"
	defaultFileChars  = 12_000
	defaultTotalChars = 60_000
)

// agentKeys are the keys that agents.defaults and an entry of agents.list share.
type agentKeys struct {
	Workspace      string         `json:"workspace"`
	Model          *document.Node `json:"model"`
	Think          string         `json:"thinkingDefault"`
	TimeoutSeconds int            `json:"timeoutSeconds"`
	Skills         []string       `json:"skills"`
	FileChars      int            `json:"bootstrapMaxChars"`
	TotalChars     int            `json:"bootstrapTotalMaxChars"`
	Sandbox        struct {
		Mode string `json:"mode"`
	} `json:"sandbox"`
	ModelPolicy *document.Node `json:"modelPolicy"`
	Runtime     *document.Node `json:"agentRuntime"`
}

// listedAgentKeys is an entry of agents.list.
type listedAgentKeys struct {
	agentKeys
	ID      string         `json:"id"`
	Default bool           `json:"default"`
	Tools   *document.Node `json:"tools"`
	Workers []string       `json:"workers"`
	Models  *document.Node `json:"models"`
}

// readAgents builds each agent of the list over the defaults, whose decoded form is keys, and the top-level tools.
func (l *loader) readAgents(defaults *document.Node, keys agentKeys, tools *document.Node, list []*document.Node) {
	base := Agent{ID: implicitAgent, FileChars: defaultFileChars, TotalChars: defaultTotalChars}
	base = l.overlay(base, defaults, keys)
	baseRules := l.readTools(toolRules{}.withSandbox(defaults, keys.Sandbox.Mode), tools)
	l.config.Agents = map[string]Agent{}
	if len(list) == 0 {
		base = l.withTools(base, baseRules)
		l.config.Agents[base.ID] = base
		l.config.DefaultAgent = base.ID
		return
	}

	entries := make([]listedAgentKeys, len(list))
	defaultIndex := -1
	for i, node := range list {
		l.decoder.Shared(node, &entries[i])
		if entries[i].Default {
			if defaultIndex >= 0 {
				l.failf(node.Get("default"), "%s is already the default; keep one", entries[defaultIndex].ID)
			}
			defaultIndex = i
		}
	}
	for i, node := range list {
		entry := entries[i]
		agent := base
		agent.ID = l.checkID(node.Get("id"), entry.ID)
		if _, repeated := l.config.Agents[agent.ID]; repeated {
			l.failf(node.Get("id"), "another agent has the id %s; choose another", agent.ID)
		}
		if i == max(defaultIndex, 0) {
			l.config.DefaultAgent = agent.ID
		} else {
			// Only the default agent inherits the workspace, as in OpenClaw. Otherwise an agent that is added for other
			// people would open the operator's files unless it named a workspace of its own.
			agent.Workspace = ""
		}
		agent = l.overlay(agent, node, entry.agentKeys)
		rules := l.readTools(baseRules.withSandbox(node, entry.Sandbox.Mode), entry.Tools)
		agent = l.withTools(agent, rules)
		agent.Workers = entry.Workers
		l.checkPinning(node.Get("workers"), agent)
		if entry.Models.Present() {
			l.failf(entry.Models,
				"an agent has no model list of its own; use model, agents.defaults.models or accounts.<name>.models")
		}
		l.config.Agents[agent.ID] = agent
	}
}

// overlay returns the agent with its fields replaced by those of the keys that the file sets.
func (l *loader) overlay(agent Agent, node *document.Node, keys agentKeys) Agent {
	l.refuseRuntime(keys.Runtime)
	if keys.ModelPolicy.Present() {
		l.failf(keys.ModelPolicy,
			"Turnpike does not apply this policy; list the allowed models in agents.defaults.models instead")
	}
	if keys.Workspace != "" {
		agent.Workspace = l.resolvePath(node.Get("workspace"), keys.Workspace)
	}
	if keys.Skills != nil {
		agent.Skills = keys.Skills
	}
	think, err := turn.ParseThink(keys.Think)
	if err != nil {
		l.failf(node.Get("thinkingDefault"), "%w", err)
	}
	agent.Think = cmp.Or(think, agent.Think)
	agent.Chain = l.readChain(keys.Model, agent.Chain)
	timeout := l.duration(node.Get("timeoutSeconds"), keys.TimeoutSeconds, time.Second)
	agent.Timeout = cmp.Or(timeout, agent.Timeout)
	agent.FileChars = cmp.Or(keys.FileChars, agent.FileChars)
	agent.TotalChars = cmp.Or(keys.TotalChars, agent.TotalChars)
	return agent
}

func (l *loader) checkPinning(workers *document.Node, agent Agent) {
	isEmptyList := agent.Workers != nil && len(agent.Workers) == 0
	if isEmptyList || slices.Contains(agent.Workers, "") {
		l.failf(workers, "name each worker by its TURNPIKE_WORKER_NAME, or remove this key to allow all")
	}
	for _, ref := range agent.Chain {
		if err := l.config.CheckLane(agent, turn.ProviderOf(ref)); err != nil {
			l.failf(workers, "%w", err)
		}
	}
}

// CheckLane refuses a pinned agent a provider that limits how many turns run at once. The provider's lane enforces that
// limit, and the turns of a pinned agent go through the agent's own lane instead.
func (c *Config) CheckLane(agent Agent, provider string) error {
	if len(agent.Workers) > 0 && c.Providers[provider].Config.Width() > 0 {
		return turn.Refuse(turn.CodeInvalid,
			"agent %s is pinned to workers, so it cannot use %s, which is serial or has maxConcurrent; "+
				"choose another model, or give that backend serialize: false and no maxConcurrent", agent.ID, provider)
	}
	return nil
}
