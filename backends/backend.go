// Package backends runs one attempt on one CLI or API. It is also the plugin API: a Backend describes a provider,
// and the bundled ones in the subpackages are written against nothing else.
package backends

import (
	"context"

	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// Backend describes how a provider is run. Only ID is required.
type Backend struct {
	// ID is the provider in a model's provider/model, in lower case.
	ID string
	// Defaults lie under the user's agents.defaults.cliBackends entry.
	Defaults Config
	// NormalizeConfig runs last, on the merged config.
	NormalizeConfig func(Config) Config
	// Models are the names that listings show when the config has no allow-list.
	Models []string
	// EffortArgs maps a thinking level to arguments for the generic runner. Without it, the level is ignored.
	EffortArgs func(turn.Think) []string
	// MCP says how the generic runner hands MCP servers to the CLI when bundleMcp is on.
	MCP MCPMode
	// NewDriver returns the driver for a merged config. If it is nil or returns nil, the generic runner is used.
	NewDriver func(Config) Driver
	// ReadTranscript extracts the conversation from a session file, for a prelude that keeps the CLI's own summary.
	ReadTranscript transcript.Reader
}

// MCPMode is a way of handing MCP servers to a CLI.
type MCPMode string

// The modes that the generic runner knows.
const (
	MCPClaudeFile     MCPMode = "claude-config-file"
	MCPCodexOverrides MCPMode = "codex-config-overrides"
	MCPGeminiSettings MCPMode = "gemini-settings"
)

// Driver speaks one CLI's or API's protocol. Its methods may be called concurrently.
type Driver interface {
	Traits() Traits
	// Probe checks that the host can run the backend. Its error names the setting to fix.
	Probe(ctx context.Context, host Host) (Install, error)
	// Login reports who the backend would run as. It is called for every turn, so it starts no process.
	Login(host Host) Login
	// Start prepares a session, doing as much as it can without a prompt. It connects to no MCP server: Run does.
	// The process outlives ctx.
	Start(ctx context.Context, launch Launch) (Process, error)
}

// Process is one session of one conversation. Its methods are never called concurrently.
type Process interface {
	// Adapt comes before each turn of a process that was started earlier, and applies any change of the setup in
	// place. False means that the process must be replaced.
	Adapt(ctx context.Context, setup Setup) bool
	// Run answers one prompt. When ctx ends it interrupts the CLI in the CLI's own way and returns soon after.
	// After any error, the process is closed.
	Run(ctx context.Context, prompt Prompt, stream *Stream) (Result, error)
	// Child returns the running CLI, or nil if there is none between turns.
	Child() *process.Child
	// Close ends the CLI and its descendants, and removes what the session wrote outside Launch.Dir. After a
	// successful run it may take its time: the answer does not wait for it, but the next turn does.
	Close()
}

// Traits are the facts about a driver that decide how a turn is put together.
type Traits struct {
	// Warm says that a process can serve several turns.
	Warm bool
	// Portable says that Result.SessionFile is an append-only file which is enough to resume on any host.
	Portable bool
	// TakesHistory says that the backend keeps no session, and takes earlier messages in Prompt.History.
	TakesHistory bool
	// Confined says that the driver enforces Setup.Policy. Otherwise any run may use tools.
	Confined bool
	// Compacts says that the backend understands Prompt.Compact.
	Compacts bool
	// LoadsSkills says that the backend takes Setup.Skills itself, and needs no bridge tool to read them.
	LoadsSkills bool
	// TakesSystem says that Setup.System reaches the model.
	TakesSystem bool
	// MaxPromptBytes is the longest Prompt.Text that the backend can take, or 0 if there is no such bound.
	MaxPromptBytes int
}

// Host is what a worker gives every driver.
type Host struct {
	Guard *process.Guard
	// Env is the worker's environment without Turnpike's own settings and the secrets that the config uses.
	// Config.Environ derives a child's from it.
	Env []string
	// CacheDir is a private folder that outlives the worker, for what holds no conversation's data.
	CacheDir string
}

// Install is the CLI that a probe found.
type Install struct {
	Path    string
	Version string
}

// Login is who a backend runs as.
type Login struct {
	// Identity is a hash that changes with the key or account, and not when a token is rotated.
	// It is empty when the backend shows none.
	Identity string
	// Source says where the login comes from, such as a file's or a variable's name.
	Source string
	// Secret is the static key or token, if that is what the login is. It serves only to keep it out of messages.
	Secret Secret `json:"-"`
	// Problem, if set, says that no login was found and how to get one.
	Problem string
}
