package executor

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/agentcontext"
	"github.com/turnpike/turnpike/worker/bridge"
)

// permittedAgent returns the turn's agent. It repeats the dispatcher's checks against the worker's own config, because
// that alone decides what runs on this host.
func (e *executor) permittedAgent(cfg *config.Config, entry lanes.Entry) (config.Agent, error) {
	name := e.settings.WorkerName
	agent, known := cfg.Agents[entry.Turn.Agent]
	if !known {
		return agent, backends.Reported(turn.ClassUnavailable,
			"worker %s has no agent %q; give it the dispatchers' config", name, entry.Turn.Agent)
	}
	pinnedHere := entry.Pinned == agent.ID && slices.Contains(agent.Workers, name)
	if len(agent.Workers) > 0 && !pinnedHere {
		return agent, backends.Reported(turn.ClassUnavailable,
			"worker %s has agent %q pinned otherwise than the dispatcher; make their configs agree", name, agent.ID)
	}
	if err := policy.Permit(cfg, entry.Turn.Account, agent, entry.Provider, modeOf(entry)); err != nil {
		return agent, backends.Reported(turn.ClassInvalid, "worker %s: %v", name, err)
	}
	return agent, nil
}

// agentContext returns the system prompt, skills and MCP servers of a turn. system is the request's own system prompt.
func (e *executor) agentContext(
	current *snapshot, entry lanes.Entry, provider *provider, agent config.Agent, system string,
) agentcontext.Context {
	return current.assembler.Assemble(agentcontext.Input{
		Agent: agent, Workspace: workspaceOf(e.settings, agent), Account: entry.Turn.Account, System: system,
		Stateless: entry.Plan.Stateless, Traits: provider.traits(), BundleMCP: provider.bundlesMCP(),
	})
}

// pluginTools returns the plugins' tools that a turn gets.
func (e *executor) pluginTools(
	current *snapshot, entry lanes.Entry, provider *provider, agent config.Agent,
) []bridge.Tool {
	if entry.Plan.Stateless || !provider.bundlesMCP() {
		return nil
	}
	tools := slices.Clone(e.tools)
	if policy.Granted(current.config, entry.Turn.Account, agent) {
		return tools
	}
	return slices.DeleteFunc(tools, hasSideEffects)
}

func hasSideEffects(tool bridge.Tool) bool { return !tool.ReadOnly }

// mayAct reports whether an attempt could change anything outside its conversation.
func (e *executor) mayAct(current *snapshot, entry lanes.Entry, provider *provider) bool {
	agent := current.config.Agents[entry.Turn.Agent]
	traits := provider.traits()
	declared := provider.resolved.Config.SideEffects
	switch {
	case declared != nil:
		return *declared
	case !traits.Confined:
		return true
	case entry.Plan.Stateless || traits.TakesHistory:
		return false
	case policy.ToolsOf(agent, traits, modeOf(entry)).Policy != backends.PolicyDeny:
		return true
	case len(e.agentContext(current, entry, provider, agent, "").MCP) > 0:
		return true
	default:
		return slices.ContainsFunc(e.pluginTools(current, entry, provider, agent), hasSideEffects)
	}
}

// addSetup gives the job its model, system prompt, workspace and tools.
func (a *attempt) addSetup(ctx context.Context, agent config.Agent) error {
	e, job := a.executor, &a.job
	_, model := turn.SplitModel(a.entry.Turn.Model)
	assembled := e.agentContext(a.snapshot, a.entry, a.provider, agent, a.request.System)
	job.Setup = backends.Setup{
		Model: a.provider.resolved.Config.Model(model), Think: cmp.Or(a.request.Think, a.state.Think, agent.Think),
		Workspace: workspaceOf(e.settings, agent),
		System:    assembled.System, Skills: assembled.Skills, Env: assembled.Env,
		MCP: a.snapshot.transports.Resolve(ctx, assembled.MCP),
	}
	if !a.compact {
		job.Setup.Options = a.provider.traits().OptionsFor(a.request)
	}
	job.PrivateSystem = a.request.System != ""
	if err := cmp.Or(e.ensureWorkspace(agent), a.checkWorkspaceHeld(agent)); err != nil {
		return err
	}
	if err := a.addGate(agent); err != nil {
		return err
	}
	a.bridgeTools = a.chooseBridgeTools(agent, assembled.Skills)
	if len(a.bridgeTools) > 0 {
		server, err := e.bridge.Server(a.bridgeTools)
		if err != nil {
			return backends.Reported(turn.ClassUnavailable, "the MCP bridge: %v", err)
		}
		job.Setup.MCP = append(job.Setup.MCP, server)
		slices.SortFunc(job.Setup.MCP, func(a, b backends.MCPServer) int { return cmp.Compare(a.Name, b.Name) })
	}
	if len(job.Setup.MCP) > 0 {
		job.Idle = a.snapshot.config.MCP.SessionIdle(e.settings.WarmIdle)
	}
	return nil
}

func (a *attempt) chooseBridgeTools(agent config.Agent, skills []backends.Skill) []bridge.Tool {
	if a.entry.Plan.Stateless || !a.provider.bundlesMCP() {
		return nil
	}
	tools := a.executor.pluginTools(a.snapshot, a.entry, a.provider, agent)
	if len(skills) > 0 && !a.provider.traits().LoadsSkills {
		tools = append(tools, bridge.SkillTool(skills))
	}
	if a.snapshot.config.MCP.ConversationTools {
		tools = append(tools,
			bridge.StatusTool(func() turn.Turn { return a.entry.Turn }),
			bridge.HistoryTool(func(ctx context.Context) ([]turn.Message, error) {
				past, err := a.history.whole(ctx, a.state, a.request.History, a.executor.settings.Limits.HistoryBytes)
				messages := past.History()
				for index, message := range messages {
					messages[index] = turn.Message{Role: message.Role, Content: transcript.Text(message)}
				}
				return messages, err
			}))
	}
	return tools
}

// bridgeScope is what a tool learns about the turn that calls it.
func (a *attempt) bridgeScope() bridge.Scope {
	running := a.entry.Turn
	return bridge.Scope{
		Account: running.Account, Conversation: running.Conversation, Channel: a.request.Channel,
		Agent: running.Agent, Turn: running.ID,
	}
}
