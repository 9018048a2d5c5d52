package opencode

import (
	"context"
	"errors"
	"os"
	"regexp"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/backends/process"
)

// session is one OpenCode process. To OpenCode its session is always new, and the plugin fills in the earlier turns.
type session struct {
	plan  clidriver.Plan[user, restrictions]
	setup backends.Setup
	// id names the journal, and stays the same from one process to the next.
	id    string
	agent *acp.Session
	// run is the latest one.
	run *run
}

func newSession(plan clidriver.Plan[user, restrictions]) clidriver.Session {
	return &session{plan: plan, setup: plan.Launch.Setup, id: uuid.NewString()}
}

func (s *session) Start(ctx context.Context) (err error) {
	launch := s.plan.Launch
	if resume := launch.Resume; resume != nil {
		name := func(string) string { return regexp.QuoteMeta(journalFile) }
		if _, err := clihome.Restore(*resume, s.plan.Home.Dir, name); err != nil {
			return err
		}
		s.id = resume.ID
	}
	if err := s.fillHome(); err != nil {
		return err
	}
	launch.Resume, launch.Setup = nil, s.forProtocol(launch.Setup)
	s.agent, err = acp.Start(ctx, acp.Agent{
		Name: "opencode", HasSystem: true, Servers: s.inWorkspace,
		Spec: process.Spec{
			Path: s.plan.Path, Args: []string{"acp", "--hostname=127.0.0.1"},
			Env: s.environment(), Dir: s.plan.WorkingDir,
		},
		Dialect: func(backends.Setup, *backends.Stream) acp.Dialect { return s.run.dialect() },
		Check:   func(*backends.Stream) error { return s.run.check() },
	}, backends.Config{}, launch)
	return err
}

func (s *session) Adapt(setup backends.Setup) bool {
	s.setup = setup
	return s.agent.Adapt(context.Background(), s.forProtocol(setup))
}

// forProtocol returns a setup as the ACP session needs it.
func (s *session) forProtocol(setup backends.Setup) backends.Setup {
	setup.System = "" // It goes through the plugin.
	// Left to choose, OpenCode may pass over the user's model for one of its own hosted service.
	if configured, _ := s.plan.Restrictions.Providers["model"].(string); configured != "" &&
		(setup.Model == acp.DefaultModel || setup.Model == "") {
		setup.Model = s.plan.User.expand(configured)
	}
	return setup
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	if err := s.writeTurn(prompt); err != nil {
		stream.AllToolsReported()
		return backends.Result{}, err
	}
	hasHistory := s.run != nil || s.plan.Launch.Resume != nil
	s.run = newRun(s.setup, stream)
	s.run.mayCompact = hasHistory
	_, err := s.agent.Run(ctx, prompt, stream)
	stream.Usage(s.run.usage) // The protocol's own count covers only the last request.
	if ctx.Err() == nil && s.run.failure != nil {
		err = s.run.failure
	}
	if failure, failed := errors.AsType[*backends.Error](err); failed {
		failure.Message = backends.Redact(failure.Message, s.plan.User.secrets()...)
	}
	if err != nil {
		return backends.Result{}, err
	}
	result := backends.Result{Usage: s.run.usage, SessionID: s.id}
	if _, err := os.Stat(s.path(journalFile)); err == nil && s.run.saved {
		result.SessionFile = s.path(journalFile)
	}
	return result, nil
}

func (s *session) Child() *process.Child {
	if s.agent == nil {
		return nil
	}
	return s.agent.Child()
}
