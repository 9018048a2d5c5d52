// Package gemini is the bundled google-gemini-cli backend. It keeps one `gemini --acp` for a conversation, and
// speaks the Agent Client Protocol (ACP) with it.
package gemini

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
)

const (
	providerID = "google-gemini-cli"

	homeVariable   = "GEMINI_CLI_HOME"
	trustVariable  = "GEMINI_CLI_TRUST_WORKSPACE"
	systemVariable = "GEMINI_SYSTEM_MD"
)

var cli = clidriver.CLI[user, restrictions.Set]{
	Provider:      providerID,
	OldestVersion: "0.72.0",
	HomeVariable:  homeVariable,
	// The probe fills the compile cache for the first turn.
	ProbeEnv: compileCache,
	ReadUser: readUser,
	Login:    user.login,
	ReadRestrictions: func(u user, setup backends.Setup) (restrictions.Set, error) {
		return restrictions.Read(u.dir, u.env, setup)
	},
	NewSession: newSession,
	Extend: func(traits *backends.Traits) {
		traits.Functions, traits.FunctionNames = true, functionNames
		traits.ForcesCalls, traits.TakesSchema, traits.TakesPDF, traits.Asks = true, true, true, true
		traits.Ignores = acp.IgnoredOptions
		// Gemini keeps its file tools in the workspace, but nothing confines its shell.
		traits.Hides = func(policy backends.Policy) bool { return policy != backends.PolicyFull }
	},
}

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
		NewDriver:       cli.NewDriver,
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
	// In a folder that it does not trust, a one-shot Gemini exits without answering.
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
