package claude

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/backends/internal/linepipe"
	"github.com/turnpike/turnpike/backends/process"
)

func (d *driver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	path, err := d.config.LookPath(providerID, launch.Host.Env)
	if err != nil {
		return nil, clidriver.Unavailable(err)
	}
	command, err := d.prepare(launch)
	if err != nil {
		return nil, err
	}
	spec := process.Spec{Path: path, Args: command.args(), Env: command.env(), Dir: launch.Setup.Workspace}
	pipe, err := linepipe.Start(launch.Host.Guard, providerID, spec)
	if err != nil {
		return nil, err
	}
	s := &session{command: command, conn: conn{pipe: pipe}, portable: portableCopy{restored: command.restoredBytes}}
	if err := s.awaitReady(ctx); err != nil {
		s.Close()
		if failure, ok := errors.AsType[*backends.Error](err); ok && ctx.Err() == nil {
			failure.Killed = false // Claude has seen no prompt, so nothing was cut off.
		}
		return nil, s.explain(ctx, err)
	}
	return s, nil
}

// prepare decides how a process is started, and fills its folder.
func (d *driver) prepare(launch backends.Launch) (command, error) {
	user, err := d.readUser(launch.Host)
	if err != nil {
		return command{}, clidriver.Unavailable(err)
	}
	c := command{
		launch:    launch,
		setup:     launch.Setup,
		user:      user,
		login:     user.login(launch.Host),
		folder:    folder(launch.Dir),
		sessionID: uuid.NewString(),
	}
	if launch.Resume != nil {
		c.sessionID = launch.Resume.ID
	}
	c.userArgs = userArgsOf(d.config, launch.Resume != nil, c.sessionID)
	if c.restrictions, err = c.readRestrictions(); err != nil {
		return command{}, err
	}
	if err := c.fillFolder(); err != nil {
		return command{}, err
	}
	if launch.Resume != nil {
		c.restoredBytes, err = c.folder.restore(*launch.Resume)
	}
	return c, err
}

// awaitReady waits until Claude answers a request. Any will do but "initialize", which counts only once and is needed
// later for the system prompt.
func (s *session) awaitReady(ctx context.Context) error {
	if _, err := s.conn.control(ctx, object{"subtype": "mcp_status"}); err != nil {
		return err
	}
	return s.checkRestrictionsApply(ctx)
}
