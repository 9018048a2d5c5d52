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
	// Defaults apply wherever the user's entry in agents.defaults.cliBackends leaves a key unset.
	Defaults Config
	// NormalizeConfig, if set, may change the config after the user's entry and the defaults have been merged.
	NormalizeConfig func(Config) Config
	// Models are the names that listings show when the config has no allow-list.
	Models []string
	// EffortArgs maps a thinking level to arguments for the generic runner. Without it, the level is ignored.
	EffortArgs func(turn.Think) []string
	// MCP says how the generic runner hands MCP servers to the CLI when bundleMcp is on.
	MCP MCPMode
	// NewDriver returns the driver for a merged config. If it is nil or returns nil, the generic runner is used.
	NewDriver func(Config) Driver
	// ReadTranscript, if set, extracts the conversation from a session file. It is used to write a prelude, the
	// account of earlier turns that a new session is given, which can then keep the CLI's own summary of them.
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
	// Traits says what the driver can do.
	Traits() Traits
	// Probe checks that the host can run the backend. Its error names the setting to fix.
	Probe(ctx context.Context, host Host) (Install, error)
	// Login reports who the backend would run as. It is called for every turn, so it must not start a process.
	Login(host Host) Login
	// Start prepares a session, and does as much as it can without a prompt. It must leave connecting to MCP servers
	// to Run, because the bridge accepts Launch.Token only during a turn. The process outlives ctx.
	Start(ctx context.Context, launch Launch) (Process, error)
}

// Process is one session of one conversation. Its methods are never called concurrently.
type Process interface {
	// Adapt is called before each turn of a process that was started earlier, and applies any change of the setup to
	// the running CLI. It returns false if it cannot, and the process is then replaced.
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
	// Confined says that the driver enforces Setup.Policy. Otherwise any run is assumed to have tools.
	Confined bool
	// Compacts says that the backend understands Prompt.Compact.
	Compacts bool
	// LoadsSkills says that the backend takes Setup.Skills itself, and needs no bridge tool to read them.
	LoadsSkills bool
	// TakesSystem says that Setup.System reaches the model.
	TakesSystem bool
	// MaxPromptBytes is the longest Prompt.Text that the backend can take, or 0 if there is no such bound.
	MaxPromptBytes int

	// Functions says that the driver offers Setup.Functions to the model, ends a run at their calls, and takes
	// Prompt.Results. FunctionNames says which names it can offer unchanged; the worker renames the others.
	Functions     bool
	FunctionNames NameRule
	// ForcesCalls says that the driver applies Setup.Choice, and TakesSchema Setup.Schema. Without them, the worker
	// asks for the same in words. It checks the answer in any case.
	ForcesCalls bool
	TakesSchema bool
	// LimitsTokens says that the driver applies Setup.MaxTokens. Otherwise the Stream does, by an estimate.
	LimitsTokens bool
	// TakesPDF says that the driver takes Prompt.Files.
	TakesPDF bool
	// Ignores returns those of a setup's Think and Sampling that do not reach its model. Nil means that Think does, and
	// Sampling does not.
	Ignores func(Setup) []turn.Option

	// Asks says that the driver obeys Setup.Ask.
	Asks bool
	// Hides reports whether, under a policy, the driver keeps every tool of the model away from Setup.Hidden. Nil means
	// that it cannot.
	Hides func(Policy) bool
	// ConfinesCommands says that Hides also holds for a command that Stream.Permit has allowed, as in a sandbox.
	ConfinesCommands bool
}

// Host is what a worker gives every driver.
type Host struct {
	// Guard starts child processes, and kills them if the worker dies.
	Guard *process.Guard
	// Env is the worker's environment without Turnpike's own settings and the secrets that the config uses.
	// Config.Environ derives a child's from it.
	Env []string
	// CacheDir is a private folder that outlives the worker. Keep no conversation's data there.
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
	// Secret is the login's key or token, if it has a fixed one. The worker uses it only to redact messages.
	Secret Secret `json:"-"`
	// Problem, if set, says that no login was found and how to get one.
	Problem string
}
