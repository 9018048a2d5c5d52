package acp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/cliargs"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// Adopt returns the backend for an entry of the user's that says protocol: "acp". Of a backend that has a driver of its
// own, and does not use the protocol by default, only the command and the models still apply.
func Adopt(backend backends.Backend, user backends.Config) (backends.Backend, error) {
	switch {
	case backend.NewDriver == nil || backend.Defaults.Protocol == backends.ProtocolACP:
		return backend, nil
	case user.Args == nil && user.Command == "":
		return backend, backends.NewFieldError("protocol",
			"%s has a driver of its own; remove this key, or give the args that make the CLI speak ACP", backend.ID)
	}
	defaults := backends.Config{Command: backend.Defaults.Command}
	return backends.Backend{ID: backend.ID, Models: backend.Models, Defaults: defaults}, nil
}

// WithDefaults completes the config of an agent. The protocol carries MCP servers, so they are on unless the config
// says that the agent has no tools.
func WithDefaults(config backends.Config) backends.Config {
	config.BundleMCP = cmp.Or(config.BundleMCP, config.SideEffects, new(true))
	return config
}

// New returns the driver that runs any agent from its final config. An error about one key is a *backends.FieldError.
func New(provider string, config backends.Config) (backends.Driver, error) {
	placeholder := slices.IndexFunc(config.Args, func(arg string) bool {
		return strings.Contains(arg, "{prompt}") || strings.Contains(arg, "{sessionId}")
	})
	switch {
	case placeholder >= 0:
		return nil, backends.NewFieldError(fmt.Sprintf("args[%d]", placeholder),
			"an ACP agent gets its prompt and its session through the protocol; remove this argument")
	case len(config.ResumeArgs) > 0:
		// It may hold a restriction, and so must not be ignored.
		return nil, backends.NewFieldError("resumeArgs", "an ACP agent always starts with args; remove this key")
	}
	return driver{provider: provider, config: config}, nil
}

// Traits returns the traits of a Session with this config. The agent's own settings decide which calls it asks about,
// so it is not Confined.
func Traits(config backends.Config) backends.Traits {
	return backends.Traits{
		Warm:        config.SessionMode != backends.SessionNone && config.LiveSession != backends.LiveOff,
		TakesSystem: config.SystemPromptWhen != backends.SystemNever,
		Asks:        true,
		Ignores:     IgnoredOptions,
	}
}

type driver struct {
	provider string
	config   backends.Config
}

func (d driver) Traits() backends.Traits { return Traits(d.config) }

// Probe only looks for the command. It asks for no version, since an unknown CLI might take --version for a prompt.
func (d driver) Probe(_ context.Context, host backends.Host) (backends.Install, error) {
	path, err := d.config.LookPath(d.provider, host.Env)
	return backends.Install{Path: path}, err
}

// Login shows no identity, so the agent decides for itself whether it may load a session.
func (driver) Login(backends.Host) backends.Login { return backends.Login{} }

func (d driver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	agent, err := d.agent(launch)
	if err != nil {
		return nil, err
	}
	session, err := Start(ctx, agent, d.config, launch)
	if err != nil {
		return nil, err
	}
	return session, nil
}

// agent builds the command.
func (d driver) agent(launch backends.Launch) (Agent, error) {
	config, setup := d.config, launch.Setup
	path, err := config.LookPath(d.provider, launch.Host.Env)
	if err != nil {
		return Agent{}, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	agent := Agent{Name: d.provider, HasModel: config.ModelArg != ""}
	args, env := slices.Clone(config.Args), slices.Clone(setup.Env)
	if agent.HasModel && setup.Model != DefaultModel && setup.Model != "" {
		if strings.HasPrefix(setup.Model, "-") {
			return Agent{}, backends.Reported(turn.ClassInvalid,
				"the model %.80q would be taken for a flag", setup.Model)
		}
		args = append(args, config.ModelArg, setup.Model)
	}
	agent.HasSystem = config.SystemPromptWhen != backends.SystemNever && cmp.Or(config.SystemPromptFileArg,
		config.SystemPromptFileConfigKey, config.SystemPromptFileEnv, config.SystemPromptArg) != ""
	if agent.HasSystem && strings.TrimSpace(setup.System) != "" {
		systemArgs, systemEnv, err := cliargs.SystemPrompt(d.provider, config, launch)
		if err != nil {
			return Agent{}, err
		}
		args, env = append(args, systemArgs...), append(env, systemEnv...)
	}
	env = config.Environ(launch.Host.Env, env...)
	agent.Spec = process.Spec{Path: path, Args: args, Env: env, Dir: cmp.Or(setup.Workspace, launch.Dir)}
	return agent, nil
}

// IgnoredOptions serves as Traits.Ignores. The protocol carries neither a thinking level nor sampling settings.
func IgnoredOptions(setup backends.Setup) []turn.Option {
	if setup.Think == "" {
		return setup.Sampling.Options()
	}
	return append(setup.Sampling.Options(), turn.OptionThink)
}
