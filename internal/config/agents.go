package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

const (
	implicitAgent                       = "main"
	defaultFileChars, defaultTotalChars = 12_000, 60_000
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

type listedAgentKeys struct {
	agentKeys
	ID      string         `json:"id"`
	Default bool           `json:"default"`
	Tools   *document.Node `json:"tools"`
	Workers []string       `json:"workers"`
	Models  *document.Node `json:"models"`
}

func (l *loader) readAgents(defaults *document.Node, keys agentKeys, tools *document.Node, list []*document.Node) {
	base := l.overlay(Agent{ID: implicitAgent, FileChars: defaultFileChars, TotalChars: defaultTotalChars}, defaults, keys)
	baseRules := l.readTools(toolRules{}.withSandbox(defaults, keys.Sandbox.Mode), tools)
	l.config.Agents = map[string]Agent{}
	if len(list) == 0 {
		base.Policy = l.policy(base, baseRules)
		l.config.Agents[base.ID], l.config.DefaultAgent = base, base.ID
		return
	}

	entries := make([]listedAgentKeys, len(list))
	defaultIndex := -1
	for i, node := range list {
		l.Shared(node, &entries[i])
		if entries[i].Default {
			if defaultIndex >= 0 {
				l.Failf(node.Get("default"), "%s is already the default; keep one", entries[defaultIndex].ID)
			}
			defaultIndex = i
		}
	}
	for i, node := range list {
		entry, agent := entries[i], base
		agent.ID = l.id(node.Get("id"), entry.ID)
		if _, repeated := l.config.Agents[agent.ID]; repeated {
			l.Failf(node.Get("id"), "another agent has the id %s; choose another", agent.ID)
		}
		if i == max(defaultIndex, 0) {
			l.config.DefaultAgent = agent.ID
		} else {
			// As in OpenClaw. An agent added for other people must not open the operator's workspace by omission.
			agent.Workspace = ""
		}
		agent = l.overlay(agent, node, entry.agentKeys)
		agent.Policy = l.policy(agent, l.readTools(baseRules.withSandbox(node, entry.Sandbox.Mode), entry.Tools))
		agent.Workers = entry.Workers
		l.checkPinning(node.Get("workers"), agent)
		if entry.Models.Present() {
			l.Failf(entry.Models, "an agent has no model list of its own; use model, agents.defaults.models or accounts.<name>.models")
		}
		l.config.Agents[agent.ID] = agent
	}
}

// overlay returns the agent with the keys that are set.
func (l *loader) overlay(agent Agent, node *document.Node, keys agentKeys) Agent {
	l.refuseRuntime(keys.Runtime)
	if keys.ModelPolicy.Present() {
		l.Failf(keys.ModelPolicy, "Turnpike does not apply this policy; list the allowed models in agents.defaults.models instead")
	}
	if keys.Workspace != "" {
		agent.Workspace = l.path(node.Get("workspace"), keys.Workspace)
	}
	if keys.Skills != nil {
		agent.Skills = keys.Skills
	}
	think, err := turn.ParseThink(keys.Think)
	if err != nil {
		l.Failf(node.Get("thinkingDefault"), "%w", err)
	}
	agent.Think = cmp.Or(think, agent.Think)
	agent.Chain = l.readChain(keys.Model, agent.Chain)
	agent.Timeout = cmp.Or(l.duration(node.Get("timeoutSeconds"), keys.TimeoutSeconds, time.Second), agent.Timeout)
	agent.FileChars = cmp.Or(keys.FileChars, agent.FileChars)
	agent.TotalChars = cmp.Or(keys.TotalChars, agent.TotalChars)
	return agent
}

func (l *loader) checkPinning(workers *document.Node, agent Agent) {
	if agent.Workers != nil && len(agent.Workers) == 0 || slices.Contains(agent.Workers, "") {
		l.Failf(workers, "name each worker by its TURNPIKE_WORKER_NAME, or remove this key to allow all")
	}
	for _, ref := range agent.Chain {
		if err := l.config.CheckLane(agent, turn.ProviderOf(ref)); err != nil {
			l.Failf(workers, "%w", err)
		}
	}
}

// CheckLane refuses a bounded provider to a pinned agent, whose turns bypass the lane that enforces the bound.
func (c *Config) CheckLane(agent Agent, provider string) error {
	if len(agent.Workers) > 0 && c.Providers[provider].Config.Width() > 0 {
		return turn.Refuse(turn.CodeInvalid, "agent %s is pinned to workers, so it cannot use %s, which is serial or has maxConcurrent; "+
			"choose another model, or give that backend serialize: false and no maxConcurrent", agent.ID, provider)
	}
	return nil
}
