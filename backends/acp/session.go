package acp

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/mcpsse"
	"github.com/turnpike/turnpike/turn"
)

// Agent says how to run an agent whose session stays on its host.
type Agent struct {
	// Name is what errors call it.
	Name string
	// Spec is its command. The session's tools run in Spec.Dir.
	Spec process.Spec
	// HasModel and HasSystem say that Spec gives the agent the model and the system prompt, so that another one takes a
	// new process. Otherwise the model is chosen in the session, and the system prompt goes before a message.
	HasModel, HasSystem bool
	// CountsSession says that the usage in a prompt's response is that of the whole session.
	CountsSession bool
	// Extensions is as in Client.
	Extensions json.RawMessage
	// Servers, if set, returns what to hand over in the protocol in place of Setup.MCP.
	Servers func([]backends.MCPServer) []backends.MCPServer
	// Dialect, if set, is called for each run.
	Dialect func(backends.Setup, *backends.Stream) Dialect
	// Check, if set, may fail a run that the agent has ended as a success.
	Check func(*backends.Stream) error
}

// Session is a running Agent, as a backends.Process.
type Session struct {
	agent  Agent
	config backends.Config
	launch backends.Launch
	client *Client
	setup  backends.Setup
	// systemIsNew says that the session has not seen setup.System.
	systemIsNew bool
	// carry is the session's usage so far, for an agent that CountsSession.
	carry turn.Usage
	// idle says that the last run succeeded.
	idle bool
}

// Start runs an agent. It also opens the session, unless that would connect to MCP servers.
func Start(ctx context.Context, agent Agent, config backends.Config, launch backends.Launch) (*Session, error) {
	client, err := Connect(launch.Host.Guard, agent.Name, agent.Spec)
	if err != nil {
		return nil, err
	}
	client.Extensions = agent.Extensions
	if config.SessionMode == backends.SessionNone {
		launch.Resume = nil
	}
	s := &Session{agent: agent, config: config, launch: launch, client: client, setup: launch.Setup, systemIsNew: true}
	if resume := launch.Resume; resume != nil {
		s.systemIsNew, s.carry = resume.SystemChanged, resume.Carry
	}
	err = client.Initialize(ctx)
	if err == nil && len(s.setup.MCP) == 0 {
		err = s.open(ctx)
	}
	if err != nil {
		s.Close()
		return nil, client.Explain(err)
	}
	return s, nil
}

// replayPause is the silence that ends a replay. The protocol has an agent replay a session before it responds to
// session/load, but nothing marks the history of one that does so afterwards.
const replayPause = 100 * time.Millisecond

// open makes a new session, or loads the one to resume.
func (s *Session) open(ctx context.Context) error {
	var servers []backends.MCPServer
	for _, server := range s.setup.MCP {
		if !s.client.Capabilities.reaches(server) {
			server = mcpsse.Relayed(server, s.launch.Host.Env)
		}
		if s.client.Capabilities.reaches(server) {
			server.Headers = server.HeadersWith(s.launch.Token)
			servers = append(servers, server)
		}
	}
	if s.agent.Servers != nil {
		servers = s.agent.Servers(servers)
	}
	resume := s.launch.Resume
	if resume == nil {
		return s.client.NewSession(ctx, s.agent.Spec.Dir, servers)
	}
	if !s.client.Capabilities.CanLoad() {
		return clihome.Lost("%s cannot load a session", s.agent.Name)
	}
	err := s.client.LoadSession(ctx, resume.ID, s.agent.Spec.Dir, servers)
	if err == nil {
		return s.client.drain(ctx, replayPause)
	}
	// Each agent has its own words for an unknown session. If the cause is another, a new session meets it too.
	if failure, _ := errors.AsType[*backends.Error](s.client.Explain(err)); IsRefusal(err) &&
		failure.Class != turn.ClassAuth {
		return clihome.Lost("%s cannot load the session: %s", s.agent.Name, failure.Message)
	}
	return err
}

// Adapt implements backends.Process.
func (s *Session) Adapt(_ context.Context, setup backends.Setup) bool {
	old := s.setup
	fits := setup.Policy == old.Policy && setup.Ask == old.Ask && setup.Workspace == old.Workspace &&
		slices.Equal(setup.Env, old.Env) && slices.Equal(setup.Hidden, old.Hidden) &&
		reflect.DeepEqual(setup.MCP, old.MCP) && s.client.models.canName(setup.Model) &&
		(!s.agent.HasModel || setup.Model == old.Model) && (!s.agent.HasSystem || setup.System == old.System)
	if fits {
		s.systemIsNew = s.systemIsNew || setup.System != old.System
		s.setup = setup
	}
	return fits
}

// Run implements backends.Process.
func (s *Session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	s.idle = false
	if err := s.prepare(ctx, prompt, stream); err != nil {
		stream.AllToolsReported() // The agent has not seen the prompt.
		return backends.Result{}, s.client.Explain(err)
	}
	prompt.Text = s.withSystem(prompt.Text)
	usage, err := s.converse(ctx, blocksOf(prompt), stream)
	if err == nil && s.agent.Check != nil {
		err = s.agent.Check(stream)
	}
	if err != nil {
		return backends.Result{}, s.client.Explain(err)
	}
	s.idle, s.systemIsNew = true, false
	result := backends.Result{Usage: usage, Carry: s.carry}
	if s.config.SessionMode != backends.SessionNone {
		result.SessionID = s.client.SessionID
	}
	return result, nil
}

// prepare does all that comes before the prompt is sent.
func (s *Session) prepare(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) error {
	if len(prompt.Images) > 0 && !s.client.Capabilities.PromptCapabilities.Image {
		return backends.Reported(turn.ClassInvalid, "%s takes no images; send them to another model", s.agent.Name)
	}
	for _, server := range s.setup.MCP {
		if !s.client.Capabilities.reaches(server) && !server.SSE {
			stream.LackServer(server.Name, s.agent.Name+" cannot reach an MCP server over HTTP")
		}
	}
	if s.client.SessionID == "" {
		if err := s.open(ctx); err != nil {
			return err
		}
	}
	// What the agent has printed since its last turn is waiting already.
	if err := s.client.drain(ctx, time.Millisecond); err != nil || s.agent.HasModel {
		return err
	}
	return s.client.ChooseModel(ctx, s.setup.Model)
}

// withSystem puts the system prompt before a message when it is due, since the protocol has no place for one.
func (s *Session) withSystem(text string) string {
	when := s.config.SystemPromptWhen
	due := when == backends.SystemAlways || s.systemIsNew && when != backends.SystemNever
	if !due || s.agent.HasSystem || strings.TrimSpace(s.setup.System) == "" {
		return text
	}
	return "<system_instructions>\n" + s.setup.System + "\n</system_instructions>\n\n" + text
}

// mostFollowUps bounds how often one run tells the model of denials, in case it keeps making the same call.
const mostFollowUps = 3

// converse sends a prompt. Many agents end the turn at a denied call, before the model has answered, and the protocol
// cannot carry a denial's reason. So the model is then told of it in another prompt.
func (s *Session) converse(ctx context.Context, blocks []Block, stream *backends.Stream) (turn.Usage, error) {
	var dialect Dialect
	if s.agent.Dialect != nil {
		dialect = s.agent.Dialect(s.setup, stream)
	}
	answer := NewAnswer(s.client.SessionID, s.setup, stream, dialect)
	for followUps := 0; ; followUps++ {
		ending, err := s.client.Prompt(ctx, blocks, answer)
		if ctx.Err() != nil {
			return turn.Usage{}, context.Cause(ctx)
		}
		usage := answer.End(s.ownUsage(ending), false)
		denials := answer.denials
		stoppedAtDenial := len(denials) > 0 && (ending.StopReason == "end_turn" || ending.StopReason == "cancelled")
		if stoppedAtDenial && followUps < mostFollowUps {
			answer.closeDenied()
			const notice = "These tool calls were denied. Go on without them.\n"
			blocks = []Block{TextBlock(notice + strings.Join(denials, "\n"))}
			continue
		}
		if err == nil || IsRefusal(err) {
			stream.AllToolsReported()
		}
		switch {
		case err != nil:
			return usage, err
		case stoppedAtDenial:
			return usage, backends.Reported(turn.ClassFormat,
				"%s stopped at a denied tool call, before the model had answered (%.300s)", s.agent.Name, denials[0])
		}
		return usage, ending.Check(s.agent.Name)
	}
}

// ownUsage returns an ending with the usage of its own prompt alone.
func (s *Session) ownUsage(ending Ending) Ending {
	if total := ending.Usage.tokens(); s.agent.CountsSession && total != (turn.Usage{}) {
		ending.Usage, s.carry = usageOf(Since(s.carry, total)), total
	}
	return ending
}

// Child implements backends.Process.
func (s *Session) Child() *process.Child { return s.client.Child() }

// exitWait is how long an idle agent gets to save its session and exit.
const exitWait = 2 * time.Second

// Close implements backends.Process.
func (s *Session) Close() {
	child := s.Child()
	if s.idle {
		child.CloseStdin()
		select {
		case <-child.Done():
		case <-time.After(exitWait):
		}
	}
	child.Stop()
}
