// Package claude is the bundled claude-cli backend. It keeps one Claude Code process for a conversation,
// and speaks stream-json with it.
package claude

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

const (
	providerID = "claude-cli"
	// oldestVersion is the one that the tests drive. Several of the switches used here are undocumented.
	oldestVersion = "2.1.358"
)

// Backend returns the claude-cli backend.
func Backend() backends.Backend {
	return backends.Backend{
		ID: providerID,
		Defaults: backends.Config{
			Command:      "claude",
			Input:        backends.InputStdin,
			Output:       backends.OutputJSONL,
			LiveSession:  backends.LiveClaudeStdio,
			ModelArg:     "--model",
			ModelAliases: aliases(),
			Serialize:    new(false),
			BundleMCP:    new(true),
			Env:          defaultEnv(),
			ClearEnv:     append([]string{"ANTHROPIC_*"}, foreignVariables...),
		},
		NormalizeConfig: normalize,
		Models:          []string{"opus", "sonnet", "haiku"},
		EffortArgs:      effortArgs,
		MCP:             backends.MCPClaudeFile,
		NewDriver:       newDriver,
		ReadTranscript:  transcript.ReadClaude,
	}
}

// aliases maps OpenClaw's short names for models to the names that Claude takes.
func aliases() map[string]string {
	names := map[string]string{
		"opus-4": "opus", "claude-opus-4": "opus",
		"haiku-3.5": "claude-3-5-haiku-latest", "claude-haiku-3-5": "claude-3-5-haiku-latest",
	}
	for _, name := range []string{
		"opus-4.5", "opus-4.6", "opus-4.7", "sonnet-4.0", "sonnet-4.1", "sonnet-4.5", "sonnet-4.6",
	} {
		names[name] = "claude-" + strings.ReplaceAll(name, ".", "-")
	}
	return names
}

// needsGenericRunner reports whether the user's own args ask for another transport than stream-json on stdin.
func needsGenericRunner(config backends.Config) bool {
	streamsJSON := config.Input == backends.InputStdin && config.Output == backends.OutputJSONL
	return config.Args != nil && (!streamsJSON || slices.Contains(config.Args, "{prompt}"))
}

// normalize tells the generic runner about Claude's flags, when it is the one to run the CLI.
func normalize(config backends.Config) backends.Config {
	if config.Output == backends.OutputJSONL {
		config.JSONLDialect = backends.DialectClaude
	}
	if !needsGenericRunner(config) {
		return config
	}
	config.LiveSession = backends.LiveOff
	if slices.Contains(config.Args, "{prompt}") {
		config.Input = backends.InputArg
	}
	config.SessionArg = cmp.Or(config.SessionArg, "--session-id")
	if config.ResumeArgs == nil {
		config.ResumeArgs = append([]string{"--resume", "{sessionId}"}, config.Args...)
	}
	if config.SystemPromptArg == "" {
		config.SystemPromptFileArg = cmp.Or(config.SystemPromptFileArg, "--append-system-prompt-file")
	}
	return config
}

// effort returns Claude's effort for a thinking level, or "" to leave it to Claude.
func effort(level turn.Think) string {
	switch level {
	case turn.ThinkMinimal, turn.ThinkLow:
		return "low"
	case turn.ThinkAdaptive, turn.ThinkMedium:
		return "medium"
	case turn.ThinkHigh, turn.ThinkXHigh, turn.ThinkMax:
		return string(level)
	default:
		return ""
	}
}

func effortArgs(level turn.Think) []string {
	if effort(level) == "" {
		return nil
	}
	return []string{"--effort", effort(level)}
}

// driver does not use the skeleton of clidriver, because Claude also runs warm with the user's own args, and reads the
// login in place instead of through a private home.
type driver struct {
	config backends.Config
	// state remembers .claude.json, which can be megabytes long.
	state jsonCache[userState]
}

func newDriver(config backends.Config) backends.Driver {
	if needsGenericRunner(config) {
		return nil
	}
	return &driver{config: config}
}

func (d *driver) Traits() backends.Traits {
	traits := clidriver.Traits(d.config)
	traits.LoadsSkills = true
	// The user's own args may turn on any tool.
	traits.Confined = d.config.Args == nil && d.config.ResumeArgs == nil
	traits.Functions, traits.FunctionNames = true, backends.NameRule{Extra: "-", MaxLength: 64}
	traits.ForcesCalls, traits.TakesSchema, traits.TakesPDF = true, true, true
	// They may also replace the settings that make Claude ask, and that hide files.
	traits.Asks = traits.Confined
	if traits.Confined {
		// No rule of Claude's binds a program that its shell has started, and under PolicyFull that is any program.
		traits.Hides = func(policy backends.Policy) bool { return policy != backends.PolicyFull }
	}
	return traits
}

func (d *driver) Probe(ctx context.Context, host backends.Host) (backends.Install, error) {
	return backends.ProbeVersion(ctx, host, providerID, d.config, oldestVersion)
}
