package executor

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/agentcontext"
	"github.com/turnpike/turnpike/worker/bridge"
)

func (p *probed) bundlesMCP() bool { return p.Config.BundleMCP != nil && *p.Config.BundleMCP }

func (r *executor) agentContext(entry lanes.Entry, provider *probed, agent config.Agent, system string) agentcontext.Context {
	return r.assembler.Assemble(agentcontext.Input{
		Agent: agent, Workspace: workspaceOf(r.settings, agent), Account: entry.Turn.Account, System: system,
		Stateless: entry.Plan.Stateless, Traits: provider.Driver.Traits(), BundleMCP: provider.bundlesMCP(),
	})
}

// pluginTools returns the plugins' tools that a turn gets.
func (r *executor) pluginTools(entry lanes.Entry, provider *probed, agent config.Agent) []bridge.Tool {
	if entry.Plan.Stateless || !provider.bundlesMCP() {
		return nil
	}
	granted := policy.Granted(r.config, entry.Turn.Account, agent)
	return slices.DeleteFunc(slices.Clone(r.tools), func(tool bridge.Tool) bool { return !tool.ReadOnly && !granted })
}

// mayAct reports whether an attempt could change anything outside its conversation.
func (r *executor) mayAct(entry lanes.Entry, provider *probed) bool {
	agent, traits := r.config.Agents[entry.Turn.Agent], provider.Driver.Traits()
	switch {
	case provider.Config.SideEffects != nil:
		return *provider.Config.SideEffects
	case !traits.Confined:
		return true
	case entry.Plan.Stateless || traits.TakesHistory:
		return false
	}
	return agent.Policy != backends.PolicyDeny || len(r.agentContext(entry, provider, agent, "").MCP) > 0 ||
		slices.ContainsFunc(r.pluginTools(entry, provider, agent), func(tool bridge.Tool) bool { return !tool.ReadOnly })
}

// permit repeats the dispatcher's checks against the worker's own config, which alone decides what runs here.
func (a *attempt) permit() (config.Agent, error) {
	agent, known := a.config.Agents[a.entry.Turn.Agent]
	name := a.settings.WorkerName
	if !known {
		return agent, backends.Reported(turn.ClassUnavailable, "worker %s has no agent %q; give it the dispatchers' config", name, a.entry.Turn.Agent)
	}
	if len(agent.Workers) > 0 && (a.entry.Pinned != agent.ID || !slices.Contains(agent.Workers, name)) {
		return agent, backends.Reported(turn.ClassUnavailable, "worker %s has agent %q pinned otherwise than the dispatcher; make their configs agree", name, agent.ID)
	}
	if err := policy.Permit(a.config, a.entry.Turn.Account, agent, a.entry.Provider, a.entry.Plan.Stateless); err != nil {
		return agent, backends.Reported(turn.ClassInvalid, "worker %s: %v", name, err)
	}
	return agent, nil
}

// equip gives the job everything but its prompt and its session.
func (a *attempt) equip(job *pool.Job, agent config.Agent) error {
	_, model := turn.SplitModel(a.entry.Turn.Model)
	brief := a.agentContext(a.entry, a.provider, agent, a.request.System)
	job.Setup = backends.Setup{
		Model: a.provider.Config.Model(model), Think: cmp.Or(a.request.Think, a.memory.Think, agent.Think), System: brief.System,
		Workspace: workspaceOf(a.settings, agent), Policy: agent.Policy, Skills: brief.Skills, MCP: brief.MCP, Env: brief.Env,
	}
	if a.entry.Plan.Stateless {
		job.Setup.Policy = backends.PolicyDeny
	}
	job.PrivateSystem = a.request.System != ""
	if err := a.ensureWorkspace(agent); err != nil {
		return err
	}
	if tools := a.bridgeTools(agent, brief.Skills); len(tools) > 0 {
		server, err := a.bridge.Server(tools)
		if err != nil {
			return backends.Reported(turn.ClassUnavailable, "the MCP bridge: %v", err)
		}
		job.Setup.MCP = append(job.Setup.MCP, server)
		slices.SortFunc(job.Setup.MCP, func(a, b backends.MCPServer) int { return cmp.Compare(a.Name, b.Name) })
		running := a.entry.Turn
		scope := bridge.Scope{Account: running.Account, Conversation: running.Conversation, Channel: a.request.Channel, Agent: agent.ID, Turn: running.ID}
		job.Authorize = func(token string) func() { return a.bridge.Authorize(token, scope, tools) }
	}
	if len(job.Setup.MCP) > 0 {
		job.Idle = a.config.MCP.SessionIdle
	}
	return nil
}

func (a *attempt) bridgeTools(agent config.Agent, skills []backends.Skill) []bridge.Tool {
	if a.entry.Plan.Stateless || !a.provider.bundlesMCP() {
		return nil
	}
	tools := a.pluginTools(a.entry, a.provider, agent)
	if len(skills) > 0 && !a.provider.Driver.Traits().LoadsSkills {
		tools = append(tools, bridge.SkillTool(skills))
	}
	if a.config.MCP.ConversationTools {
		tools = append(tools,
			bridge.StatusTool(func() turn.Turn { return a.entry.Turn }),
			bridge.HistoryTool(func(ctx context.Context) ([]turn.Message, error) {
				past, err := a.recall(ctx, math.MaxInt, a.settings.Limits.HistoryBytes)
				return past.History(), err
			}))
	}
	return tools
}
