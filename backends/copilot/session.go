package copilot

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// journalFile is the file, in a session's folder, from which Copilot can load it.
const journalFile = "events.jsonl"

// session is one Copilot process.
type session struct {
	plan    clidriver.Plan[user, restrictions]
	agent   *acp.Session
	journal *clihome.Journal
	// effort is the reasoning effort that the process was given.
	effort string
	// run is the latest one.
	run *run
}

func newSession(plan clidriver.Plan[user, restrictions]) clidriver.Session {
	return &session{plan: plan, effort: efforts[plan.Launch.Setup.Think]}
}

func (s *session) folder(id string) string { return s.path(filepath.Join("session-state", id)) }

func (s *session) Start(ctx context.Context) error {
	if resume := s.plan.Launch.Resume; resume != nil {
		if err := s.restore(*resume); err != nil {
			return err
		}
	}
	if err := s.fillHome(); err != nil {
		return err
	}
	return s.launch(ctx)
}

// lowerEffort reports whether Copilot has refused to open the session at this effort, and then picks the next to try.
// It does not tell beforehand which efforts a model has.
func (s *session) lowerEffort(err error) bool {
	refused := err != nil && strings.Contains(strings.ToLower(err.Error()), "reasoning effort")
	if !refused || s.effort == "" || s.run != nil {
		return false
	}
	s.effort = map[string]string{"max": "high", "xhigh": "high"}[s.effort]
	return true
}

func (s *session) launch(ctx context.Context) (err error) {
	launch := s.plan.Launch
	if launch.Resume != nil {
		launch.Resume = &backends.Resume{ID: launch.Resume.ID} // Each process counts its usage from zero.
	}
	s.agent, err = acp.Start(ctx, acp.Agent{
		Name: "copilot", HasModel: true, HasSystem: true, CountsSession: true,
		Spec:       process.Spec{Path: s.plan.Path, Args: s.arguments(), Env: s.environment(), Dir: s.plan.Home.Empty},
		Extensions: subscription, Servers: s.urlServers,
		Dialect: func(setup backends.Setup, stream *backends.Stream) acp.Dialect {
			s.run = newRun(setup, stream, s.plan.Restrictions.DeniedHosts)
			return s.run.dialect()
		},
		Check: func(*backends.Stream) error { return s.run.check() },
	}, backends.Config{}, launch)
	if s.lowerEffort(err) {
		return s.launch(ctx)
	}
	return err
}

func (s *session) restore(resume backends.Resume) (err error) {
	name := func(string) string { return regexp.QuoteMeta(journalFile) }
	if s.journal, err = clihome.Restore(resume, s.folder(resume.ID), name); err != nil {
		return err
	}
	// Copilot passes over the lines that it cannot read, and would go on with a blank session.
	data, err := os.ReadFile(s.journal.Path)
	if err != nil || gjson.GetBytes(data, "data.sessionId").Str != resume.ID {
		return clihome.Lost("the file is not that of Copilot's session %s", resume.ID)
	}
	return nil
}

func (s *session) Adapt(setup backends.Setup) bool {
	return efforts[setup.Think] == efforts[s.plan.Launch.Setup.Think] && s.agent.Adapt(context.Background(), setup)
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	result, err := s.agent.Run(ctx, prompt, stream)
	// With MCP servers, the session is opened only now.
	if s.lowerEffort(err) {
		s.agent.Close()
		if err = s.launch(ctx); err == nil {
			stream.TakeSummary() // The new process has to show for itself that it ran no tool.
			return s.Run(ctx, prompt, stream)
		}
	}
	if err != nil {
		return backends.Result{}, err
	}
	if !clihome.IsSessionID(result.SessionID) {
		return backends.Result{}, backends.Reported(turn.ClassFormat,
			"copilot named its session %.80q", result.SessionID)
	}
	if s.journal == nil {
		s.journal = &clihome.Journal{Path: filepath.Join(s.folder(result.SessionID), journalFile)}
	}
	result.Carry = turn.Usage{}
	if s.awaitJournal(ctx) {
		result.SessionFile, result.SessionBytes = s.journal.Path, s.journal.Seen()
	}
	return result, nil
}

// awaitJournal reports whether the journal holds the whole run. Copilot writes it in the background.
func (s *session) awaitJournal(ctx context.Context) bool {
	const longest, interval = 2 * time.Second, 2 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for whole := false; ; {
		// A file that cannot be read may not have been made yet.
		_ = s.journal.Follow(func(line []byte) error {
			fields := gjson.GetManyBytes(line, "type", "timestamp")
			whole = whole || fields[0].Str == eventStepEnd && fields[1].Str == s.run.endedAt
			return nil
		})
		if whole {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(interval):
		}
	}
}

func (s *session) Child() *process.Child {
	if s.agent == nil {
		return nil
	}
	return s.agent.Child()
}
