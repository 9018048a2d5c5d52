// Package config reads the environment's settings and the JSON5 config file.
package config

import (
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

// Config is the checked config file, merged over the registered backends' defaults.
type Config struct {
	// Path is the file that was read, or empty if there was none.
	Path string
	// Providers holds every registered backend, cliBackends entry and API provider, by lower-case id.
	Providers map[string]registry.Provider
	// Agents always holds DefaultAgent.
	Agents       map[string]Agent
	DefaultAgent string
	// Models is the allow-list, in the file's order. When it is empty, any model of a known provider may be used.
	Models   []Model
	Accounts map[string]Account
	Tokens   []Token
	Reset    ResetPolicies
	Skills   Skills
	MCP      MCP
	// Secrets names the environment variables that the file uses through ${NAME} in a secret's place.
	// A child gets one only where the file gives it to that child.
	Secrets []string
	// Ignored lists the file's keys that have no effect here: mostly sections that are not Turnpike's.
	Ignored []string

	root *document.Node
	// Unconfined says, by provider, why it may use tools whatever an agent's policy says.
	Unconfined map[string]toolSource
}

// Agent is a workspace with a policy, with agents.defaults already applied.
type Agent struct {
	ID string
	// Workspace is absolute, or empty for a private folder under the data folder.
	Workspace string
	// Chain is the primary model and its fallbacks, as provider/model. It may be empty.
	Chain  []string
	Policy backends.Policy
	Think  turn.Think
	// Timeout is 0 unless the file sets one.
	Timeout time.Duration
	// Workers, if any, are the names of the only workers that may run the agent.
	Workers []string
	// Skills, unless nil, names the only skills that the agent may use.
	Skills []string
	// FileChars and TotalChars are the budgets for the workspace's context files.
	FileChars, TotalChars int
}

// Model is an entry of the allow-list.
type Model struct {
	// Ref is provider/model, or provider/* for all of a provider's models.
	Ref   string
	Alias string
}

// Account holds what an account other than the operator's was granted.
type Account struct {
	// Agents may be used even if they have tools.
	Agents []string
	// Models, if any, are the only ones that the account may use, as provider/model.
	Models []string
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
	// SessionIdle is how long an idle process keeps its MCP servers. 0 sets no limit of its own.
	SessionIdle time.Duration
}
