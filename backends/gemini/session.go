package gemini

import (
	"context"
	"os"
	"path/filepath"
	"reflect"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// plan is what is known of a process before it starts.
type plan = clidriver.Plan[user, restrictions.Set]

// session is one Gemini process with one ACP session.
type session struct {
	plan    plan
	client  *acp.Client
	id      string
	journal *clihome.Journal

	// setup is that of the current turn.
	setup backends.Setup
	// loaded says that Gemini has the session, with the system prompt and the MCP servers of the setup.
	loaded bool
	// model is the one that Gemini would use now.
	model string
	// serversChecked says that the MCP servers that failed in the last load have been reported.
	serversChecked bool
}

func newSession(plan plan) clidriver.Session { return &session{plan: plan, setup: plan.Launch.Setup} }

func (s *session) Child() *process.Child { return s.client.Child() }

// Adapt takes any model, system prompt and set of MCP servers. The last two apply by loading the session again.
func (s *session) Adapt(setup backends.Setup) bool {
	// Whether Gemini trusts its folder is fixed when it starts.
	if s.trusted() != (len(setup.MCP) > 0) {
		return false
	}
	old := s.setup
	if setup.System != old.System || !reflect.DeepEqual(setup.MCP, old.MCP) {
		s.loaded = false
	}
	s.setup = setup
	return true
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	if err := s.catchUp(ctx); err != nil {
		stream.AllToolsReported() // Gemini has not seen the prompt.
		return backends.Result{}, failureOf(err)
	}
	answer := newAnswer(s.id, s.setup, s.plan.Restrictions.Guards, stream)
	answer.responding = func() { s.checkServers(stream) }
	ending, err := s.client.Prompt(ctx, blocksOf(prompt), answer.Answer)
	if ctx.Err() != nil {
		return backends.Result{}, context.Cause(ctx)
	}
	gained, _ := s.journal.Gained() // A file that cannot be read has not gained the turn.
	recorded := readRecorded(gained)
	for _, call := range recorded.refused {
		stream.Tool(turn.Tool{ID: call.ID, Name: call.Name, Status: turn.ToolStarted})
		stream.Tool(turn.Tool{ID: call.ID, Name: call.Name, Status: turn.ToolDenied})
	}
	saved := err == nil && recorded.endsWith(answer.lastTool, stream.MessageText())
	result, err := answer.result(ending, err)
	if err != nil {
		return result, err
	}
	result.SessionID = s.id
	if saved {
		result.SessionFile = s.journal.Path
	}
	// A limit on model calls is meant for each turn, but Gemini counts from the last load, so each turn loads again.
	s.loaded = s.plan.Restrictions.MaxModelCalls == 0
	return result, nil
}

// catchUp brings Gemini in line with the setup.
func (s *session) catchUp(ctx context.Context) error {
	if !s.loaded {
		if err := s.load(ctx); err != nil {
			return err
		}
	}
	if s.model == s.setup.Model {
		return nil
	}
	s.model = s.setup.Model
	return s.client.SetModel(ctx, s.model)
}

// checkServers reports the MCP servers that failed, once after each load. It is called when the model responds,
// because by then Gemini has tried them all.
func (s *session) checkServers(stream *backends.Stream) {
	if s.serversChecked || !s.trusted() {
		return
	}
	s.serversChecked = true
	// Without the log, no server is known to have failed.
	log, _ := os.ReadFile(filepath.Join(s.plan.Home.Dir, logFile))
	reportFailedServers(log, stream)
}
