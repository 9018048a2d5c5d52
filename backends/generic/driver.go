// Package generic is the generic runner: the driver that runs any CLI from its config alone, as one process a turn.
// It builds the command line, starts the CLI and explains its failures. Package output reads what the CLI prints.
package generic

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/cliargs"
	"github.com/turnpike/turnpike/turn"
)

// promptArgumentReserve leaves space in the prompt's argument for a flag before it and image paths after it.
const promptArgumentReserve = 4 << 10

// driver is the generic runner of one backend.
type driver struct {
	backend backends.Backend
	// config has the runner's defaults filled in.
	config backends.Config
	// expandsPrompt says that the CLI acts on a /command or an @file in a prompt.
	expandsPrompt bool
	// declaresOutput says that the user has named the kind of output.
	declaresOutput bool
	// printsJSON says that the config shows the CLI to print JSON records, even if it does not name the output.
	printsJSON bool
	// exitWait is defaultExitWait, except in tests.
	exitWait time.Duration
	// path is the command as last found, so that a turn searches no PATH.
	path atomic.Pointer[string]
}

// New returns the driver for a backend's final config. An error about one key is a *backends.FieldError.
func New(backend backends.Backend, config backends.Config) (backends.Driver, error) {
	if err := checkPlaceholders(config); err != nil {
		return nil, err
	}
	declaresOutput := config.Output != "" || config.JSONLDialect != "" || len(config.TextFields) > 0
	// A CLI whose session id is read from its output must print JSON, since only a record can hold the id.
	readsSessionID := config.SessionMode == backends.SessionExisting || len(config.SessionIDFields) > 0
	config = withDefaults(backend, config)
	if err := checkTextFields(config); err != nil {
		return nil, err
	}
	return &driver{
		backend:        backend,
		config:         config,
		expandsPrompt:  expandsPrompt(config),
		declaresOutput: declaresOutput,
		printsJSON:     declaresOutput || readsSessionID,
		exitWait:       defaultExitWait,
	}, nil
}

func withDefaults(backend backends.Backend, config backends.Config) backends.Config {
	if config.JSONLDialect != "" {
		config.Output = cmp.Or(config.Output, backends.OutputJSONL)
	}
	config.Output = cmp.Or(config.Output, backends.OutputJSON)
	config.ResumeOutput = cmp.Or(config.ResumeOutput, config.Output)
	config.SessionMode = cmp.Or(config.SessionMode, backends.SessionAlways)
	config.SystemPromptWhen = cmp.Or(config.SystemPromptWhen, backends.SystemFirst)
	config.BundleMCPMode = cmp.Or(config.BundleMCPMode, backend.MCP, backends.MCPClaudeFile)
	if config.SessionIDFields == nil {
		config.SessionIDFields = []string{"session_id", "sessionId", "conversation_id", "conversationId", "thread_id"}
	}
	if len(config.SessionArgs) == 0 && config.SessionArg != "" {
		config.SessionArgs = []string{config.SessionArg, sessionPlaceholder}
	}
	if len(config.ResumeArgs) == 0 && len(config.SessionArgs) == 0 && !namesSession(config.Args) {
		config.SessionMode = backends.SessionNone // Nothing could resume a session.
	}
	return config
}

// expandsPrompt returns the config's own setting, or else whether the CLI looks like Claude Code or Gemini CLI.
func expandsPrompt(config backends.Config) bool {
	if config.ExpandsPrompt != nil {
		return *config.ExpandsPrompt
	}
	knownName := slices.Contains([]string{"claude", "gemini"}, filepath.Base(config.Command))
	likeGemini := config.ImageArg == imageMention || config.BundleMCPMode == backends.MCPGeminiSettings
	return knownName || likeGemini || config.JSONLDialect != ""
}

func (d *driver) runsGemini() bool {
	return d.backend.MCP == backends.MCPGeminiSettings || filepath.Base(d.config.Command) == "gemini"
}

func (d *driver) Traits() backends.Traits {
	c := &d.config
	systemKey := cmp.Or(c.SystemPromptArg, c.SystemPromptFileArg, c.SystemPromptFileConfigKey, c.SystemPromptFileEnv)
	traits := backends.Traits{TakesSystem: systemKey != "" && c.SystemPromptWhen != backends.SystemNever}
	if c.Input != backends.InputStdin && c.MaxPromptArgChars == 0 {
		traits.MaxPromptBytes = cliargs.Longest - promptArgumentReserve
	}
	traits.Ignores = d.ignores
	return traits
}

func (d *driver) ignores(setup backends.Setup) []turn.Option {
	ignored := setup.Sampling.Options()
	if setup.Think != "" && d.backend.EffortArgs == nil {
		ignored = append(ignored, turn.OptionThink)
	}
	return ignored
}

// Probe only looks for the command. It asks for no version, since an unknown CLI might take --version for a prompt.
func (d *driver) Probe(_ context.Context, host backends.Host) (backends.Install, error) {
	path, err := d.config.LookPath(d.backend.ID, host.Env)
	if err == nil {
		d.path.Store(&path)
	}
	return backends.Install{Path: path}, err
}

// Login shows no identity, so the CLI decides for itself whether it may resume a session.
func (d *driver) Login(backends.Host) backends.Login { return backends.Login{} }

// Start runs nothing yet, because the prompt may be part of the command line.
func (d *driver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	if d.path.Load() == nil {
		if _, err := d.Probe(ctx, launch.Host); err != nil {
			return nil, backends.Reported(turn.ClassUnavailable, "%v", err)
		}
	}
	if d.config.SessionMode == backends.SessionNone {
		launch.Resume = nil
	}
	return &cliRun{driver: d, launch: launch}, nil
}
