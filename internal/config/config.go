// Package config loads and checks the JSON5 config file, which says what Turnpike runs: providers, agents, accounts,
// skills and MCP servers. Package policy decides from the result what a request may do.
package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/shell"
	"github.com/turnpike/turnpike/turn"
)

// Config is the checked config file, merged over the registered backends' defaults.
type Config struct {
	// Path is the file that was read, or empty if there was none.
	Path string
	// Files has Path and the files that it includes.
	Files []string
	// Providers holds every registered backend, cliBackends entry and API provider, by lower-case id.
	Providers map[string]registry.Provider
	// Agents always holds DefaultAgent.
	Agents       map[string]Agent
	DefaultAgent string
	// Models is agents.defaults.models, in the file's order. Unless it is empty, it is the allow-list of each agent
	// that has no modelPolicy.
	Models   []Model
	Accounts map[string]Account
	// Tokens is empty if TokensErr is set.
	Tokens []Token
	// TokensErr says that a token's variable is unset. Only a process that serves HTTP needs the tokens, so it is for
	// that process to refuse the config.
	TokensErr error
	Reset     ResetPolicies
	Skills    Skills
	MCP       MCP
	// Secrets names the environment variables that the file uses as secrets, through ${NAME} or as a provider's usual
	// key. A child process does not inherit them; it gets one only where the file gives it to that child.
	Secrets []string
	// SecretValues has the values of those, and the secrets that stand in the file itself. They serve only to redact.
	SecretValues []string
	// Ignored lists the file's keys that have no effect here: mostly sections that are not Turnpike's.
	Ignored []string
	// Skipped says, for each model in an agent's chain that cannot run, why not.
	Skipped []string

	// unserved says, by id, why an entry of models.providers gave no provider.
	unserved map[string]string
	root     *document.Node
	// toolSources says, by provider, why it may use tools whatever an agent's policy says.
	toolSources map[string]ToolSource
}

// AgentIDs returns the ids of the agents, sorted.
func (c *Config) AgentIDs() []string { return slices.Sorted(maps.Keys(c.Agents)) }

// ProviderIDs returns the ids of the providers, sorted.
func (c *Config) ProviderIDs() []string { return slices.Sorted(maps.Keys(c.Providers)) }

// Truthy reports whether the file gives a dotted key, in any section, a value other than false, 0 or "".
// A skill can make itself depend on such a key.
func (c *Config) Truthy(key string) bool {
	return c.root != nil && c.root.Get(strings.Split(key, ".")...).Truthy()
}

// Agent is a workspace with a policy, with agents.defaults already applied.
type Agent struct {
	ID string
	// Workspace is absolute, or empty for a private folder under the data folder.
	Workspace string
	// Chain is the primary model and its fallbacks, as provider/model. It may be empty, and may hold models that cannot
	// run: see CheckRoute.
	Chain []string
	// ModelPolicy is modelPolicy.allow. Unless it is nil, it takes the place of the allow-list. If empty, it allows
	// every model.
	ModelPolicy []string
	// Policy holds when nobody can be asked. Ask says which calls are put to a person when someone can, and Allow,
	// unless nil, lists the only commands that run unasked. policy.ToolsOf makes a turn's tools of the three.
	Policy backends.Policy
	Ask    backends.Ask
	Allow  []shell.Prefix
	Think  turn.Think
	// Timeout is 0 unless the file sets one.
	Timeout time.Duration
	// Workers, if there are any, pin the agent: they are the names of the only workers that may run it.
	Workers []string
	// Skills, unless nil, names the only skills that the agent may use.
	Skills []string
	// FileChars limits how much of one workspace file goes into the system prompt, and TotalChars how much of all of
	// them together.
	FileChars, TotalChars int

	runtimes runtimes
}

// Model is an entry of the allow-list.
type Model struct {
	// Ref is provider/model, or provider/* for all of a provider's models.
	Ref   string
	Alias string
}

// Account holds what an account other than the operator's was granted.
type Account struct {
	// Agents lists the agents that the account may use even where they have tools.
	Agents []string
	// Models, if any, are the only ones that the account may use, as provider/model.
	Models []string
	// Approve lets the account decide the approvals of its own turns.
	Approve bool
	// MayReadWorkerFiles lets it use its agents even where their tools can read the worker's tokens and store.
	MayReadWorkerFiles bool
	// Weight is the account's share of the fleet beside the others that wait. 0 counts as 1.
	Weight int
	// MaxRunning, MaxWaiting and TokensPerDay are limits over the whole fleet. 0 sets none.
	MaxRunning, MaxWaiting int
	TokensPerDay           int64
}

// Token lets an HTTP caller act as an account.
type Token struct {
	Token   string `json:"token"`
	Account string `json:"account"`
}

// Skills is the file's skills section.
type Skills struct {
	// ExtraDirs are absolute folders of skills.
	ExtraDirs []string
	// Entries holds the settings of single skills, by name.
	Entries map[string]SkillEntry
}

// SkillEntry is the operator's settings for one skill.
type SkillEntry struct {
	Disabled bool
	// APIKey goes into the variable that the skill names as its primaryEnv.
	APIKey string
	Env    map[string]string
}

// MCP is the file's mcp section.
type MCP struct {
	// Servers holds the enabled servers, by name in ascending order.
	Servers []backends.MCPServer
	// ConversationTools gives the model the bridge's history and status tools.
	ConversationTools bool

	// sessionIdle is 0 unless the file sets it.
	sessionIdle time.Duration
}
