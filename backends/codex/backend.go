// Package codex is the bundled codex-cli backend. It drives `codex app-server`.
package codex

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/turn"
)

const (
	providerID = "codex-cli"
	// oldestVersion is the oldest one whose protocol and settings were verified.
	oldestVersion = "0.177.4"
	// maxPromptBytes is Codex's own bound, which it counts in characters.
	maxPromptBytes = 1 << 20
)

// Backend returns the codex-cli backend.
func Backend() backends.Backend {
	return backends.Backend{
		ID:              providerID,
		Defaults:        backends.Config{Command: "codex", Serialize: new(false), BundleMCP: new(true)},
		NormalizeConfig: completeExec,
		Models:          []string{"gpt-6.2-sol", "gpt-6-luna", "gpt-5.5"},
		EffortArgs: func(level turn.Think) []string {
			if level == "" {
				return nil
			}
			return []string{"-c", `model_reasoning_effort="` + commonEffort(level) + `"`}
		},
		MCP: backends.MCPCodexOverrides,
		NewDriver: func(config backends.Config) backends.Driver {
			if config.Args != nil {
				return nil
			}
			return driver{config}
		},
	}
}

// completeExec supplies what the generic runner needs besides the user's own args for `codex exec`.
func completeExec(config backends.Config) backends.Config {
	if config.Args == nil {
		return config
	}
	if config.ResumeArgs == nil && slices.Contains(config.Args, "exec") {
		// The user's flags, a sandbox among them, are accepted only before the subcommand.
		end := len(config.Args)
		if prompt := slices.IndexFunc(config.Args, func(arg string) bool { return arg == "{prompt}" || arg == "-" || arg == "--" }); prompt >= 0 {
			end = prompt
		}
		config.ResumeArgs = slices.Insert(slices.Clone(config.Args), end, "resume", "{sessionId}")
	}
	config.Output = cmp.Or(config.Output, outputOf(config.Args))
	config.ResumeOutput = cmp.Or(config.ResumeOutput, outputOf(config.ResumeArgs))
	if !slices.Contains(config.Args, "{prompt}") {
		// As an argument, the message "review" would be a subcommand.
		config.Input = cmp.Or(config.Input, backends.InputStdin)
	}
	config.ModelArg = cmp.Or(config.ModelArg, "--model")
	config.ImageArg = cmp.Or(config.ImageArg, "--image")
	config.SessionMode = cmp.Or(config.SessionMode, backends.SessionExisting)
	if config.SessionIDFields == nil {
		config.SessionIDFields = []string{"thread_id"}
	}
	if config.SystemPromptArg == "" && config.SystemPromptFileArg == "" {
		config.SystemPromptFileConfigArg = cmp.Or(config.SystemPromptFileConfigArg, "-c")
		config.SystemPromptFileConfigKey = cmp.Or(config.SystemPromptFileConfigKey, "model_instructions_file")
		// Codex keeps the first prompt with the thread, so a changed one applies only when it is passed again.
		config.SystemPromptWhen = cmp.Or(config.SystemPromptWhen, backends.SystemAlways)
	}
	return config
}

func outputOf(args []string) backends.Output {
	if slices.Contains(args, "--json") {
		return backends.OutputJSONL
	}
	return backends.OutputText
}

// commonEffort maps a thinking level to an effort that every model takes. None of them can stop reasoning.
func commonEffort(level turn.Think) string {
	switch level {
	case turn.ThinkOff, turn.ThinkMinimal:
		return string(turn.ThinkLow)
	case turn.ThinkAdaptive:
		return string(turn.ThinkMedium)
	case turn.ThinkMax:
		return string(turn.ThinkXHigh)
	default:
		return string(level)
	}
}

type driver struct{ config backends.Config }

func (d driver) Traits() backends.Traits {
	keeps := d.keepsSession()
	return backends.Traits{
		Warm: keeps && d.config.LiveSession != backends.LiveOff, Portable: keeps, Compacts: keeps, Confined: true,
		TakesSystem: d.config.SystemPromptWhen != backends.SystemNever, MaxPromptBytes: maxPromptBytes,
	}
}

func (d driver) keepsSession() bool { return d.config.SessionMode != backends.SessionNone }

func (d driver) Probe(ctx context.Context, host backends.Host) (backends.Install, error) {
	if err := d.config.RefuseLoneResumeArgs(providerID); err != nil {
		return backends.Install{}, err
	}
	path, err := d.executable(host)
	if err != nil {
		return backends.Install{}, err
	}
	config := clihome.ForProbe(d.config, host, "CODEX_HOME")
	config.Command = path
	return backends.ProbeVersion(ctx, host, providerID, config, oldestVersion)
}

func (d driver) Login(host backends.Host) backends.Login {
	user, err := readUser(d.config, host)
	if err != nil {
		return backends.Login{Problem: err.Error()}
	}
	return user.login().Login
}
