package clidriver

import (
	"context"
	"reflect"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
)

// Session is the part of a backends.Process that depends on the CLI's protocol. If it also has a method Close, that is
// called once the CLI is gone.
type Session interface {
	// Start fills the private home and starts the CLI. It connects to no MCP server.
	Start(ctx context.Context) error
	// Adapt takes a setup with the same policy, workspace, variables and restrictions as before. False means that the
	// process must be replaced all the same.
	Adapt(setup backends.Setup) bool
	// Run answers one prompt. It reports its session whatever sessionMode says.
	Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error)
	// Child returns the CLI's process, or nil if Start did not get that far.
	Child() *process.Child
}

// running makes a backends.Process of a Session.
type running[User, Restrictions any] struct {
	driver  driver[User, Restrictions]
	plan    Plan[User, Restrictions]
	session Session
}

func (r *running[User, Restrictions]) Adapt(_ context.Context, setup backends.Setup) bool {
	first := r.plan.Launch.Setup
	if setup.Policy != first.Policy || setup.Workspace != first.Workspace || !slices.Equal(setup.Env, first.Env) {
		return false
	}
	current, err := r.driver.cli.ReadRestrictions(r.plan.User, setup)
	if err != nil || !reflect.DeepEqual(current, r.plan.Restrictions) {
		return false
	}
	return r.session.Adapt(r.driver.applySystemPromptWhen(setup))
}

func (r *running[User, Restrictions]) Run(
	ctx context.Context, prompt backends.Prompt, stream *backends.Stream,
) (backends.Result, error) {
	defer r.plan.Home.ReturnLogins()
	result, err := r.session.Run(ctx, prompt, stream)
	if !r.driver.Traits().Portable {
		result.SessionID, result.SessionFile = "", ""
	}
	return result, err
}

func (r *running[User, Restrictions]) Child() *process.Child { return r.session.Child() }

func (r *running[User, Restrictions]) Close() {
	if child := r.session.Child(); child != nil {
		child.Stop()
	}
	if closer, holdsMore := r.session.(interface{ Close() }); holdsMore {
		closer.Close()
	}
	r.plan.Home.ReturnLogins()
}
