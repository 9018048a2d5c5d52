// Package gemini is the bundled google-gemini-cli backend. It drives `gemini --acp`.
package gemini

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

const (
	providerID = "google-gemini-cli"
	// oldestVersion is the oldest one whose protocol and settings were verified.
	oldestVersion = "0.72.0"

	trustVariable  = "GEMINI_CLI_TRUST_WORKSPACE"
	systemVariable = "GEMINI_SYSTEM_MD"
)

// Backend returns the google-gemini-cli backend.
func Backend() backends.Backend {
	return backends.Backend{
		ID: providerID,
		Defaults: backends.Config{
			Command: "gemini", Serialize: new(false), BundleMCP: new(true),
			// Otherwise it starts a second Node, only to raise the heap limit.
			Env: map[string]string{"GEMINI_CLI_NO_RELAUNCH": "true"},
		},
		NormalizeConfig: completeHeadless,
		Models:          []string{"gemini-3.8-flash", "gemini-3.1-pro-preview", "gemini-2.5-pro"},
		MCP:             backends.MCPGeminiSettings,
		NewDriver: func(config backends.Config) backends.Driver {
			if config.Args != nil {
				return nil
			}
			return driver{config}
		},
	}
}

// completeHeadless supplies what the generic runner needs besides the user's own args.
func completeHeadless(config backends.Config) backends.Config {
	if config.Args == nil {
		return config
	}
	if config.ResumeArgs == nil {
		config.ResumeArgs = append([]string{"--resume", "{sessionId}"}, config.Args...)
	}
	config.Output = cmp.Or(config.Output, outputOf(config.Args))
	config.ResumeOutput = cmp.Or(config.ResumeOutput, outputOf(config.ResumeArgs))
	if config.Output == backends.OutputJSONL || config.ResumeOutput == backends.OutputJSONL {
		config.JSONLDialect = cmp.Or(config.JSONLDialect, backends.DialectGemini)
	}
	if !slices.Contains(config.Args, "{prompt}") {
		config.Input = cmp.Or(config.Input, backends.InputStdin)
	}
	config.ModelArg = cmp.Or(config.ModelArg, "--model")
	config.ImageArg = cmp.Or(config.ImageArg, "@")
	config.ImagePathScope = cmp.Or(config.ImagePathScope, backends.ImageWorkspace)
	config.SessionMode = cmp.Or(config.SessionMode, backends.SessionExisting)
	if config.SessionIDFields == nil {
		config.SessionIDFields = []string{"session_id", "sessionId"}
	}
	// Gemini does not keep the prompt with the session.
	config.SystemPromptFileEnv = cmp.Or(config.SystemPromptFileEnv, systemVariable)
	config.SystemPromptWhen = cmp.Or(config.SystemPromptWhen, backends.SystemAlways)
	// A headless run in a folder that is not trusted only exits.
	env := map[string]string{trustVariable: "true"}
	maps.Copy(env, config.Env)
	config.Env = env
	return config
}

func outputOf(args []string) backends.Output {
	for at, arg := range args {
		flag, format, joined := strings.Cut(arg, "=")
		if !joined && at+1 < len(args) {
			format = args[at+1]
		}
		switch {
		case flag != "--output-format" && flag != "-o":
		case format == "json":
			return backends.OutputJSON
		case format == "stream-json":
			return backends.OutputJSONL
		}
	}
	return backends.OutputText
}

type driver struct{ config backends.Config }

func (d driver) Traits() backends.Traits {
	keepsSession := d.config.SessionMode != backends.SessionNone
	return backends.Traits{
		Warm: keepsSession && d.config.LiveSession != backends.LiveOff, Portable: keepsSession, Confined: true,
		TakesSystem: d.config.SystemPromptWhen != backends.SystemNever,
	}
}

func (d driver) Probe(ctx context.Context, host backends.Host) (backends.Install, error) {
	if err := d.config.RefuseLoneResumeArgs(providerID); err != nil {
		return backends.Install{}, err
	}
	// The probe fills the compile cache for the first turn.
	host.Env = backends.Config{}.Environ(host.Env, compileCache(host)...)
	return backends.ProbeVersion(ctx, host, providerID, clihome.ForProbe(d.config, host, "GEMINI_CLI_HOME"), oldestVersion)
}

func (d driver) Login(host backends.Host) backends.Login {
	user, err := readUser(d.config, host)
	if err != nil {
		return backends.Login{Problem: err.Error()}
	}
	return user.login()
}
