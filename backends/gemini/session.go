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
	"github.com/turnpike/turnpike/backends/internal/callerserver"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/backends/process"
)

// plan is what is known of a process before it starts.
type plan = clidriver.Plan[user, restrictions.Set]

// session is one Gemini process with one ACP session.
type session struct {
	plan    plan
	client  *acp.Client
	id      string
	journal *clihome.Journal
	aliases map[string]*alias
	// caller offers the functions. It is nil until there are any.
	caller *callerserver.Server

	// setup is that of the current turn.
	setup backends.Setup
	// loaded says that Gemini has the session, with the system prompt, the MCP servers and the functions of the setup.
	loaded bool
	// model is the model or the alias that Gemini would use now.
	model string
	// serversChecked says that the MCP servers that failed in the last load have been reported.
	serversChecked bool

	// progress is that of the latest prompt, and paused is set while that waits for the results of functions.
	progress progress
	paused   *pause
}

func newSession(plan plan) clidriver.Session {
	return &session{plan: plan, setup: plan.Launch.Setup, aliases: plan.User.aliasesFor(plan.Launch.Setup)}
}

func (s *session) Child() *process.Child { return s.client.Child() }

// Close is called once Gemini is gone.
func (s *session) Close() {
	if s.caller != nil {
		s.caller.Close()
	}
}

// Adapt takes any model, system prompt, MCP servers and functions. All but the first take another load.
func (s *session) Adapt(setup backends.Setup) bool {
	// Whether Gemini trusts its folder is fixed when it starts. Trust does no harm in the empty folder.
	if needsTrust(setup) != s.trusted() && (needsTrust(setup) || clihome.HasTools(setup.Policy)) {
		return false
	}
	if name, needed := s.plan.User.aliasFor(setup); needed != nil && s.aliases[name] == nil {
		return false
	}
	old := s.setup
	s.loaded = s.loaded && systemOf(setup) == systemOf(old) && reflect.DeepEqual(setup.MCP, old.MCP) &&
		reflect.DeepEqual(offered(setup), offered(old))
	s.setup = setup
	return true
}

// chooseModel selects the model or the alias of the setup.
func (s *session) chooseModel(ctx context.Context) error {
	name, needed := s.plan.User.aliasFor(s.setup)
	// An alias lasts for one request.
	if s.model == name && needed == nil {
		return nil
	}
	s.model = name
	return s.client.SetModel(ctx, name)
}

// emptyLog keeps the debug log from filling the disk, since Gemini writes the whole history to it at each tool call.
func (s *session) emptyLog() {
	if s.serversChecked {
		_ = os.Truncate(filepath.Join(s.plan.Home.Dir, logFile), 0) // At worst it stays until the process ends.
	}
}

// checkServers reports the MCP servers that failed, once after each load. It is called when the model responds,
// because by then Gemini has tried them all.
func (s *session) checkServers(stream *backends.Stream) error {
	if s.serversChecked || !s.trusted() {
		return nil
	}
	s.serversChecked = true
	// Without the log, no server is known to have failed.
	log, _ := os.ReadFile(filepath.Join(s.plan.Home.Dir, logFile))
	return reportFailedServers(log, stream)
}
