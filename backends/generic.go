package backends

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/turnpike/turnpike/turn"
)

const (
	// longestArgument is Linux's bound on one argument. macOS bounds only their sum, at eight times this.
	longestArgument = 128<<10 - 1
	// promptArgumentReserve leaves room in the prompt's argument for a flag before it and image paths after it.
	promptArgumentReserve = 4 << 10
)

// genericDriver runs any CLI from its config alone, as one process a turn.
type genericDriver struct {
	backend Backend
	// config has the runner's defaults filled in.
	config        Config
	expandsPrompt bool
	// declaresOutput says that the user has named the kind of output.
	declaresOutput bool
	// path is the command as last found, so that a turn searches no PATH.
	path atomic.Pointer[string]
}

// NewGeneric returns the driver for a backend's final config. An error about one key is a *backends.FieldError.
func NewGeneric(backend Backend, config Config) (Driver, error) {
	if err := checkPlaceholders(config); err != nil {
		return nil, err
	}
	if config.JSONLDialect != "" {
		config.Output = cmp.Or(config.Output, OutputJSONL)
	}
	declaresOutput := config.Output != ""
	config.Output = cmp.Or(config.Output, OutputJSON)
	config.ResumeOutput = cmp.Or(config.ResumeOutput, config.Output)
	config.SessionMode = cmp.Or(config.SessionMode, SessionAlways)
	config.SystemPromptWhen = cmp.Or(config.SystemPromptWhen, SystemFirst)
	config.SystemPromptFileConfigArg = cmp.Or(config.SystemPromptFileConfigArg, "-c")
	config.BundleMCPMode = cmp.Or(config.BundleMCPMode, backend.MCP, MCPClaudeFile)
	if config.SessionIDFields == nil {
		config.SessionIDFields = []string{"session_id", "sessionId", "conversation_id", "conversationId", "thread_id"}
	}
	if len(config.SessionArgs) == 0 && config.SessionArg != "" {
		config.SessionArgs = []string{config.SessionArg, sessionPlaceholder}
	}
	if len(config.ResumeArgs) == 0 && len(config.SessionArgs) == 0 && !namesSession(config.Args) {
		config.SessionMode = SessionNone // Nothing could resume a session.
	}

	expands := config.ImageArg == imageMention || config.JSONLDialect != "" || config.BundleMCPMode == MCPGeminiSettings ||
		slices.Contains([]string{"claude", "gemini"}, filepath.Base(config.Command))
	if config.ExpandsPrompt != nil {
		expands = *config.ExpandsPrompt
	}
	return &genericDriver{backend: backend, config: config, expandsPrompt: expands, declaresOutput: declaresOutput}, nil
}

func (d *genericDriver) Traits() Traits {
	c := &d.config
	traits := Traits{
		TakesSystem: c.SystemPromptWhen != SystemNever &&
			cmp.Or(c.SystemPromptArg, c.SystemPromptFileArg, c.SystemPromptFileConfigKey, c.SystemPromptFileEnv) != "",
	}
	if c.Input != InputStdin && c.MaxPromptArgChars == 0 {
		traits.MaxPromptBytes = longestArgument - promptArgumentReserve
	}
	return traits
}

// Probe asks for no version: an unknown CLI might take --version for a prompt.
func (d *genericDriver) Probe(_ context.Context, host Host) (Install, error) {
	path, err := d.config.LookPath(d.backend.ID, host.Env)
	if err == nil {
		d.path.Store(&path)
	}
	return Install{Path: path}, err
}

// Login shows no identity, so the CLI decides for itself whether it may resume a session.
func (d *genericDriver) Login(Host) Login { return Login{} }

// Start runs nothing yet, because the prompt may be part of the command line.
func (d *genericDriver) Start(ctx context.Context, launch Launch) (Process, error) {
	if d.path.Load() == nil {
		if _, err := d.Probe(ctx, launch.Host); err != nil {
			return nil, Reported(turn.ClassUnavailable, "%v", err)
		}
	}
	if d.config.SessionMode == SessionNone {
		launch.Resume = nil
	}
	return &genericRun{genericDriver: d, launch: launch}, nil
}
