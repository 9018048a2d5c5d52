package claude

import (
	"context"
	"errors"
	"os"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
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
	s := &session{path: path, command: command}
	if err := s.spawn(ctx); err != nil {
		return nil, s.explain(ctx, err)
	}
	return s, nil
}

// spawn starts the process for the session's command, and waits until it is ready.
func (s *session) spawn(ctx context.Context) error {
	c := s.command
	spec := process.Spec{Path: s.path, Args: c.args(), Env: c.env(), Dir: c.setup.Workspace}
	pipe, err := linepipe.Start(c.launch.Host.Guard, providerID, spec)
	if err != nil {
		return err
	}
	*s = session{
		path: s.path, command: c, conn: conn{pipe: pipe, host: s}, portable: portableCopy{restored: c.restoredBytes},
		askedSchema: s.askedSchema,
	}
	if err = s.awaitReady(ctx); err != nil {
		s.Close()
	}
	if failure, ok := errors.AsType[*backends.Error](err); ok && ctx.Err() == nil {
		failure.Killed = false // Claude has seen no prompt, so nothing was cut off.
	}
	return err
}

// respawn replaces a process that is in the middle of a turn with one that resumes the session as it was saved.
func (s *session) respawn(ctx context.Context) error {
	s.Close()
	c := &s.command
	saved := c.folder.portable(c.sessionID)
	if !s.saved {
		return clihome.Lost("session %s could not be saved at its calls", c.sessionID)
	}
	if err := os.RemoveAll(c.folder.session(c.sessionID)); err != nil {
		return clihome.Unprepared(err)
	}
	c.launch.Resume = &backends.Resume{ID: c.sessionID, File: saved}
	c.userArgs = userArgsOf(c.user.config, true, c.sessionID)
	if err := c.restore(); err != nil {
		return err
	}
	return s.spawn(ctx)
}

// restore puts the session to resume in place.
func (c *command) restore() (err error) {
	if c.restoredBytes, err = c.folder.restore(*c.launch.Resume); err != nil {
		return err
	}
	c.open, err = findOpenBatch(c.folder.session(c.sessionID))
	return clihome.Unprepared(err)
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

		refusesForcing: map[string]bool{},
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
		err = c.restore()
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
