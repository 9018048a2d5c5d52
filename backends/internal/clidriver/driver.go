// Package clidriver is the skeleton of a driver that keeps a CLI running in a private home. It finds the CLI, checks
// the login, reads the restrictions, applies sessionMode and systemPromptWhen, and ends the process. A driver adds a
// CLI value, and a Session that speaks the CLI's protocol.
package clidriver

import (
	"context"
	"maps"
	"os"
	"path/filepath"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/turn"
)

// CLI describes a CLI. User is what the driver takes from the user's own home, and Restrictions what the CLI's own
// settings forbid the model.
type CLI[User, Restrictions any] struct {
	Provider string
	// OldestVersion is the oldest one whose protocol and settings were verified.
	OldestVersion string
	// HomeVariable is the variable that gives the CLI another home.
	HomeVariable string
	// Compacts and MaxPromptBytes are as in backends.Traits.
	Compacts       bool
	MaxPromptBytes int
	// Extend, if set, adds the traits that are particular to the CLI.
	Extend func(*backends.Traits)

	// Executable, if set, returns the program to run in place of the command that was found.
	Executable func(command string) string
	// ProbeEnv, if set, returns more variables for the run that asks for the version.
	ProbeEnv func(backends.Host) []string

	ReadUser func(backends.Config, backends.Host) (User, error)
	Login    func(User) backends.Login
	// ReadRestrictions is called before each turn. A result that is not deeply equal to the last replaces the process,
	// since a CLI reads its settings only when it starts.
	ReadRestrictions func(User, backends.Setup) (Restrictions, error)
	// NewSession returns a session that has not started its CLI yet.
	NewSession func(Plan[User, Restrictions]) Session
}

// Plan is all that is known of a process before it starts.
type Plan[User, Restrictions any] struct {
	// Launch is as the pool gave it, but its Setup has no system prompt if the config says never to send one.
	Launch backends.Launch
	// Path is the program to run.
	Path         string
	User         User
	Restrictions Restrictions
	// Home is laid out and empty.
	Home *clihome.Home
	// WorkingDir is the folder in which the model's tools run.
	WorkingDir string
}

// Traits returns the traits that follow from a config, for any CLI that keeps its session in a portable file.
func Traits(config backends.Config) backends.Traits {
	keepsSession := config.SessionMode != backends.SessionNone
	return backends.Traits{
		Warm:        keepsSession && config.LiveSession != backends.LiveOff,
		Portable:    keepsSession,
		Compacts:    keepsSession,
		Confined:    true,
		TakesSystem: config.SystemPromptWhen != backends.SystemNever,
	}
}

// NewDriver serves as Backend.NewDriver. If the user has written args, it leaves the CLI to the generic runner.
func (c CLI[User, Restrictions]) NewDriver(config backends.Config) backends.Driver {
	if config.Args != nil {
		return nil
	}
	return driver[User, Restrictions]{cli: c, config: config}
}

type driver[User, Restrictions any] struct {
	cli    CLI[User, Restrictions]
	config backends.Config
}

func (d driver[User, Restrictions]) Traits() backends.Traits {
	traits := Traits(d.config)
	traits.Compacts = traits.Compacts && d.cli.Compacts
	traits.MaxPromptBytes = d.cli.MaxPromptBytes
	if d.cli.Extend != nil {
		d.cli.Extend(&traits)
	}
	return traits
}

func (d driver[User, Restrictions]) Probe(ctx context.Context, host backends.Host) (backends.Install, error) {
	config := d.config
	err := config.RefuseLoneResumeArgs(d.cli.Provider)
	if err == nil {
		config.Command, err = d.executable(host)
	}
	if err != nil {
		return backends.Install{}, err
	}
	if d.cli.ProbeEnv != nil {
		host.Env = backends.Config{}.Environ(host.Env, d.cli.ProbeEnv(host)...)
	}
	// Even for --version, a CLI writes to its home and tidies it up, so it does not get the user's.
	home := filepath.Join(host.CacheDir, "probe-home")
	if host.CacheDir != "" && os.MkdirAll(home, 0o700) == nil {
		config.Env = map[string]string{}
		maps.Copy(config.Env, d.config.Env)
		config.Env[d.cli.HomeVariable] = home
	}
	return backends.ProbeVersion(ctx, host, d.cli.Provider, config, d.cli.OldestVersion)
}

func (d driver[User, Restrictions]) Login(host backends.Host) backends.Login {
	user, err := d.cli.ReadUser(d.config, host)
	if err != nil {
		return backends.Login{Problem: err.Error()}
	}
	return d.cli.Login(user)
}

func (d driver[User, Restrictions]) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	plan, err := d.plan(launch)
	if err != nil {
		return nil, err
	}
	started := &running[User, Restrictions]{driver: d, plan: plan, session: d.cli.NewSession(plan)}
	if err := started.session.Start(ctx); err != nil {
		started.Close()
		return nil, err
	}
	plan.Home.ReturnLogins()
	return started, nil
}

func (d driver[User, Restrictions]) plan(launch backends.Launch) (plan Plan[User, Restrictions], err error) {
	launch.Setup = d.applySystemPromptWhen(launch.Setup)
	plan.Launch = launch
	if plan.Path, err = d.executable(launch.Host); err != nil {
		return plan, Unavailable(err)
	}
	if plan.User, err = d.cli.ReadUser(d.config, launch.Host); err != nil {
		return plan, Unavailable(err)
	}
	if problem := d.cli.Login(plan.User).Problem; problem != "" {
		return plan, backends.Reported(turn.ClassAuth, "%s", problem)
	}
	if plan.Restrictions, err = d.cli.ReadRestrictions(plan.User, launch.Setup); err != nil {
		return plan, Unavailable(err)
	}
	if plan.Home, err = clihome.New(launch.Dir); err != nil {
		return plan, err
	}
	plan.WorkingDir, err = plan.Home.WorkingDir(launch.Setup)
	return plan, err
}

func (d driver[User, Restrictions]) executable(host backends.Host) (string, error) {
	path, err := d.config.LookPath(d.cli.Provider, host.Env)
	if err != nil || d.cli.Executable == nil {
		return path, err
	}
	return d.cli.Executable(path), nil
}

// applySystemPromptWhen drops the system prompt for "never". "first" is the same as "always", since each process
// needs the prompt again.
func (d driver[User, Restrictions]) applySystemPromptWhen(setup backends.Setup) backends.Setup {
	if !d.Traits().TakesSystem {
		setup.System = ""
	}
	return setup
}

// Unavailable returns the failure of a run that this host cannot serve as it is set up.
func Unavailable(err error) error { return backends.Reported(turn.ClassUnavailable, "%v", err) }
