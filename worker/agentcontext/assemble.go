// Package agentcontext assembles the agent context, which is what a model is given besides the message: the system
// prompt, the skills with their environment variables, and the MCP servers.
package agentcontext

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/turn"
)

const basePrompt = "You are an assistant in a chat. " +
	"Your last message is delivered to the user as your answer, so make it complete. " +
	"No one can approve an action while you work: if a tool is missing or denied, say so and answer without it."

// mostCached bounds the cache of contexts, and the set of problems that have been logged.
const mostCached = 1024

// Input is what a turn's agent context depends on.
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

// Context is a turn's agent context. It is the same for the same input and the same files. The caller may change its
// slices, but not the maps and slices inside their elements, which are shared with the cache.
type Context struct {
	System string
	// Skills is sorted by name. If the backend cannot load skills itself, the system prompt tells the model to read
	// them with the bridge's read_skill tool.
	Skills []backends.Skill
	// Env holds NAME=value pairs from the skills.
	Env []string
	// MCP is sorted by name, and leaves out the bridge. It may hold servers from the workspace's .mcp.json, which
	// Config.HasTools does not know about.
	MCP []backends.MCPServer
	// Problems names each file, skill or server that was left out as broken, with the fix.
	Problems []string
}

// Assembler assembles agent contexts, and caches each for as long as its files are unchanged. It is safe for concurrent
// use.
type Assembler struct {
	config *config.Config
	env    map[string]string
	log    zerolog.Logger

	mutex  sync.Mutex
	cache  map[cacheKey]*builder
	logged map[string]bool
}

// cacheKey is the part of an Input that decides which files are read.
type cacheKey struct {
	agent, workspace                          string
	operator, granted, loadsSkills, bundleMCP bool
}

// builder reads the files for one cacheKey. Once it has done so it is cached, and from then on only read.
type builder struct {
	key    cacheKey
	config *config.Config
	env    map[string]string
	files  *fileTracker

	// result lacks two parts of the system prompt: the request's own, and the catalogue, which comes after that.
	result Context
	// catalogue is the section of the system prompt that lists the skills.
	catalogue string
}

// New returns an Assembler for a worker with this config and environment.
func New(cfg *config.Config, environ []string, log zerolog.Logger) *Assembler {
	env := map[string]string{}
	for _, pair := range cfg.HostEnv(environ) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return &Assembler{config: cfg, env: env, log: log, cache: map[cacheKey]*builder{}, logged: map[string]bool{}}
}

// Assemble returns a turn's agent context. If no file has changed since an earlier call, it costs one stat for each
// file and folder that the context depends on.
func (a *Assembler) Assemble(in Input) Context {
	if in.Stateless {
		return Context{System: paragraphs(basePrompt, in.System)}
	}
	key := cacheKey{
		agent: in.Agent.ID, workspace: in.Workspace,
		operator: in.Account == turn.Operator, granted: policy.Granted(a.config, in.Account, in.Agent),
		loadsSkills: in.Traits.LoadsSkills, bundleMCP: in.BundleMCP,
	}
	a.mutex.Lock()
	b := a.cache[key]
	a.mutex.Unlock()
	if b == nil || !b.files.unchanged() {
		b = a.build(key, in.Agent)
		a.store(b)
	}
	return Context{
		System:   paragraphs(b.result.System, in.System, b.catalogue),
		Skills:   slices.Clone(b.result.Skills),
		Env:      slices.Clone(b.result.Env),
		MCP:      slices.Clone(b.result.MCP),
		Problems: slices.Clone(b.result.Problems),
	}
}

func (a *Assembler) build(key cacheKey, agent config.Agent) *builder {
	b := &builder{key: key, config: a.config, env: a.env, files: newFileTracker()}
	b.files.track(key.workspace)
	b.result.System = paragraphs(basePrompt, b.contextFiles(agent))
	if key.loadsSkills || key.bundleMCP {
		b.addSkills(agent)
	}
	if key.bundleMCP && key.granted {
		b.addServers(agent)
	}
	return b
}

// store caches a finished builder, and logs those of its problems that are new.
func (a *Assembler) store(b *builder) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if len(a.cache) >= mostCached {
		clear(a.cache)
	}
	if len(a.logged) >= mostCached {
		clear(a.logged)
	}
	a.cache[b.key] = b
	for _, problem := range b.result.Problems {
		if !a.logged[problem] {
			a.logged[problem] = true
			a.log.Warn().Str("agent", b.key.agent).Str("problem", problem).Msg("left out of the agent context")
		}
	}
}

// reportf records a problem: what was left out, and how to fix that.
func (b *builder) reportf(format string, args ...any) {
	b.result.Problems = append(b.result.Problems, fmt.Sprintf(format, args...))
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
