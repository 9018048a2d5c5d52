// Package briefing assembles what a model is given besides the message: system prompt, skills and MCP servers.
package agentcontext

import (
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/turn"
)

const base = "You are an assistant in a chat. Your last message is delivered to the user as your answer, so make it complete. " +
	"No one can approve an action while you work: if a tool is missing or denied, say so and answer without it."

// mostRemembered bounds the cached briefings and the problems known to be logged.
const mostRemembered = 1024

// Input is what a turn's briefing depends on.
type Input struct {
	Agent config.Agent
	// Workspace is the agent's folder on this host.
	Workspace string
	Account   string
	// System is the request's own system prompt.
	System    string
	Stateless bool
	Traits    backends.Traits
	BundleMCP bool
}

// Context is the same for the same input and files. Its slices are the caller's; what they refer to is shared.
type Context struct {
	System string
	// Skills is sorted by name. Without Traits.LoadsSkills, the prompt sends the model to the bridge's read_skill for them.
	Skills []backends.Skill
	// Env holds NAME=value pairs from the skills.
	Env []string
	// MCP is sorted by name, and leaves out the bridge. It may hold the workspace's servers, which Config.HasTools does not see.
	MCP []backends.MCPServer
	// Problems names each file, skill or server that was left out as broken, with the fix.
	Problems []string
}

// Assembler makes briefings, and keeps them while their files are unchanged. It is safe for concurrent use.
type Assembler struct {
	config *config.Config
	env    map[string]string
	log    zerolog.Logger

	mutex  sync.Mutex
	cache  map[audience]*draft
	logged map[string]bool
}

// audience is the part of an input that decides which files count.
type audience struct {
	agent, workspace                          string
	operator, granted, loadsSkills, bundleMCP bool
}

// draft is a briefing without the request's system prompt. Once built, it is only read.
type draft struct {
	audience
	*survey
	config *config.Config
	env    map[string]string
	Context
	catalogue string
}

// New returns a briefer for a worker with this environment.
func New(cfg *config.Config, environ []string, log zerolog.Logger) *Assembler {
	env := map[string]string{}
	for _, pair := range cfg.HostEnv(environ) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return &Assembler{config: cfg, env: env, log: log, cache: map[audience]*draft{}, logged: map[string]bool{}}
}

// Assemble returns a turn's briefing. While nothing has changed, it costs one stat for each file and folder that it draws on.
func (b *Assembler) Assemble(in Input) Context {
	if in.Stateless {
		return Context{System: paragraphs(base, in.System)}
	}
	key := audience{
		agent: in.Agent.ID, workspace: in.Workspace, operator: in.Account == turn.Operator,
		granted: policy.Granted(b.config, in.Account, in.Agent), loadsSkills: in.Traits.LoadsSkills, bundleMCP: in.BundleMCP,
	}
	b.mutex.Lock()
	d := b.cache[key]
	b.mutex.Unlock()
	if d == nil || !d.current() {
		d = b.build(key, in.Agent)
		b.remember(d)
	}
	return Context{
		System: paragraphs(d.System, in.System, d.catalogue),
		Skills: slices.Clone(d.Skills), Env: slices.Clone(d.Env), MCP: slices.Clone(d.MCP), Problems: slices.Clone(d.Problems),
	}
}

func (b *Assembler) build(key audience, agent config.Agent) *draft {
	d := &draft{audience: key, survey: newSurvey(), config: b.config, env: b.env}
	d.watch(d.workspace)
	d.System = paragraphs(base, d.contextFiles(agent))
	if d.loadsSkills || d.bundleMCP {
		d.addSkills(agent)
	}
	if d.bundleMCP && d.granted {
		d.addServers(agent)
	}
	return d
}

func (b *Assembler) remember(d *draft) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.cache) >= mostRemembered {
		clear(b.cache)
	}
	if len(b.logged) >= mostRemembered {
		clear(b.logged)
	}
	b.cache[d.audience] = d
	for _, problem := range d.Problems {
		if !b.logged[problem] {
			b.logged[problem] = true
			b.log.Warn().Str("agent", d.agent).Str("problem", problem).Msg("left out of the briefing")
		}
	}
}

func (d *draft) report(err error) { d.Problems = append(d.Problems, err.Error()) }

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
