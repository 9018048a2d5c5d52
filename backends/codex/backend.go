// Package codex is the bundled codex-cli backend. It keeps one `codex app-server` for a conversation, and
// speaks JSON-RPC with it. Codex calls a session a thread.
package codex

import (
	"cmp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
)

const providerID = "codex-cli"

var cli = clidriver.CLI[user, restrictions.Set]{
	Provider:      providerID,
	OldestVersion: "0.177.4",
	HomeVariable:  restrictions.HomeVariable,
	Compacts:      true,
	// This is Codex's own bound, which it counts in characters.
	MaxPromptBytes: 1 << 20,
	Extend:         addTraits,
	Executable:     nativeBinary,
	ReadUser:       readUser,
	Login:          func(u user) backends.Login { return u.login().public },
	ReadRestrictions: func(u user, setup backends.Setup) (restrictions.Set, error) {
		return restrictions.Read(u.home, u.getenv("HOME"), setup)
	},
	NewSession: newSession,
}

func addTraits(traits *backends.Traits) {
	traits.Functions, traits.FunctionNames = true, backends.NameRule{MaxLength: 64}
	traits.TakesSchema = true
	traits.Asks = true
	// The full policy has no sandbox, which is Codex's one way to hide a path.
	traits.Hides = func(policy backends.Policy) bool { return policy != backends.PolicyFull }
	traits.ConfinesCommands = true
}

// Backend returns the codex-cli backend.
func Backend() backends.Backend {
	return backends.Backend{
		ID:              providerID,
		Defaults:        backends.Config{Command: "codex", Serialize: new(false), BundleMCP: new(true)},
		NormalizeConfig: completeExec,
		Models:          []string{"gpt-6.2-sol", "gpt-6-luna", "gpt-5.5"},
		EffortArgs:      effortArgs,
		MCP:             backends.MCPCodexOverrides,
		NewDriver:       cli.NewDriver,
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
		startsPrompt := func(arg string) bool { return arg == "{prompt}" || arg == "-" || arg == "--" }
		if prompt := slices.IndexFunc(config.Args, startsPrompt); prompt >= 0 {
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
