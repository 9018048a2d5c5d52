package config

import (
	"cmp"
	"slices"
	"strings"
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
	Models      *document.Node `json:"models"`
	ModelPolicy *document.Node `json:"modelPolicy"`
	Runtime     *document.Node `json:"agentRuntime"`
}

// listedAgent is an entry of agents.list or agents.entries.
type listedAgent struct {
	agentKeys
	ID      string         `json:"id"`
	Default bool           `json:"default"`
	Tools   *document.Node `json:"tools"`
	Workers []string       `json:"workers"`

	// node is the entry, and idAt the place that gives its id.
	node, idAt *document.Node
}

// readAgentList reads the agents in either of their forms: a list whose entries have ids, or an object by id. One of
// them comes back as the default.
func (l *loader) readAgentList(list []*document.Node, entries *document.Node) (agents []listedAgent) {
	byID := l.decoder.Members(entries)
	if len(list) > 0 && len(byID) > 0 {
		l.failf(entries, "agents.list names agents too; move them all to one of the two")
	}
	defaultIndex := -1
	for i, node := range slices.Concat(list, byID) {
		entry := listedAgent{node: node, idAt: node.Get("id")}
		l.decoder.Shared(node, &entry)
		if i >= len(list) {
			if entry.ID != "" && !strings.EqualFold(entry.ID, node.Name) {
				l.failf(entry.idAt, "the entry's key is its id; remove this key")
			}
			entry.ID, entry.idAt = node.Name, node
		}
		if entry.Default {
			if defaultIndex >= 0 {
				l.failf(node.Get("default"), "%s is already the default; keep one", agents[defaultIndex].ID)
			}
			defaultIndex = i
		}
		agents = append(agents, entry)
	}
	if defaultIndex < 0 && len(byID) > 0 {
		defaultIndex = slices.IndexFunc(agents, func(agent listedAgent) bool {
			return strings.EqualFold(agent.ID, implicitAgent)
		})
	}
	if len(agents) > 0 {
		agents[max(defaultIndex, 0)].Default = true
	}
	return agents
}

// readAgents builds each agent of the list over the defaults, whose decoded form is keys, and the top-level tools.
func (l *loader) readAgents(defaults *document.Node, keys agentKeys, tools *document.Node, list []listedAgent) {
	base := Agent{ID: implicitAgent, FileChars: defaultFileChars, TotalChars: defaultTotalChars}
	base.runtimes = l.runtimes
	base = l.overlay(base, defaults, keys)
	baseRules := l.readTools(toolRules{}.withSandbox(defaults, keys.Sandbox.Mode), tools)
	l.config.Agents = map[string]Agent{}
	if len(list) == 0 {
		base.Chain = l.routeChain(base)
		base = l.withTools(base, baseRules)
		l.config.Agents[base.ID] = base
		l.config.DefaultAgent = base.ID
		return
	}

	for _, entry := range list {
		node, agent := entry.node, base
		agent.ID = l.checkID(entry.idAt, entry.ID)
		if _, repeated := l.config.Agents[agent.ID]; repeated {
			l.failf(entry.idAt, "another agent has the id %s; choose another", agent.ID)
		}
		if entry.Default {
			l.config.DefaultAgent = agent.ID
		} else {
			// Only the default agent inherits the workspace, as in OpenClaw. Otherwise an agent that is added for other
			// people would open the operator's files unless it named a workspace of its own.
			agent.Workspace = ""
		}
		agent.runtimes = slices.Concat(l.readAgentModels(entry.Models), agent.runtimes)
		agent = l.overlay(agent, node, entry.agentKeys)
		agent.Chain = l.routeChain(agent)
		rules := l.readTools(baseRules.withSandbox(node, entry.Sandbox.Mode), entry.Tools)
		agent = l.withTools(agent, rules)
		agent.Workers = entry.Workers
		l.checkPinning(node.Get("workers"), agent)
		l.config.Agents[agent.ID] = agent
	}
}

// overlay returns the agent with its fields replaced by those of the keys that the file sets.
func (l *loader) overlay(agent Agent, node *document.Node, keys agentKeys) Agent {
	agent.runtimes = agent.runtimes.withDefault(l.readAgentRuntime(keys.Runtime))
	agent.ModelPolicy = l.readModelPolicy(keys.ModelPolicy, agent.ModelPolicy)
	if keys.Workspace != "" {
		agent.Workspace = l.resolvePath(node.Get("workspace"), keys.Workspace)
	}
	if keys.Skills != nil {
		agent.Skills = keys.Skills
	}
	if keys.Think == "ultra" { // OpenClaw has one level above ours.
		keys.Think = string(turn.ThinkMax)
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
		if err := l.config.CheckLane(agent, turn.ProviderOf(ref)); err != nil && l.config.CheckRef(ref) == nil {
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
