package claude

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/internal/linepipe"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// session is one running Claude Code.
type session struct {
	// path is the program.
	path     string
	command  command
	conn     conn
	portable portableCopy
	// initialized says that the process has its system prompt and MCP servers, which it gets with its first turn.
	initialized bool
	// announcesTurns says that this process has printed a line when it began on a prompt. Until that line comes again,
	// its output does not belong to the next prompt.
	announcesTurns bool
	// extraBody is what Claude now adds to each request for the caller's sake, and askedSchema the last schema that the
	// model was told in words.
	extraBody, askedSchema string

	// run is nil between runs.
	run *run
	// paused is the turn that the last run left at calls, or nil. Claude waits for their results, unless it has been
	// stopped. saved says that the portable copy holds the turn up to those calls.
	paused *streamjson.Parser
	held   []heldCall
	saved  bool
}

// Adapt changes the model, the effort and the caller's options in place. Before the first turn it also changes the
// system prompt and the functions: afterwards Claude would go on listing the old ones.
func (s *session) Adapt(ctx context.Context, setup backends.Setup) bool {
	before, next := s.command.setup, s.command
	next.setup = setup
	// Claude reads its restrictions only when it starts.
	if current, err := next.readRestrictions(); err != nil || !reflect.DeepEqual(current, s.command.restrictions) {
		return false
	}
	// reachable is as near to the new setup as the running process can get.
	reachable := before
	if setup.Model != "" && s.paused == nil {
		reachable.Model = setup.Model
	}
	// Only a new process goes back to the effort in the user's own args.
	if (effort(setup.Think) != "" || !hasFlag(s.command.userArgs, "--effort")) && s.paused == nil {
		reachable.Think = setup.Think
	}
	if !s.initialized {
		reachable.System = setup.System
	}
	if !s.initialized || reflect.DeepEqual(next.functions(), s.command.functions()) {
		reachable.Options = setup.Options
	}
	if !reflect.DeepEqual(reachable, setup) {
		return false
	}
	s.command.setup = setup

	var err error
	if setup.Model != before.Model {
		_, err = s.conn.control(ctx, object{"subtype": "set_model", "model": setup.Model})
	}
	level := effort(setup.Think)
	if err == nil && level != effort(before.Think) {
		settings := object{"effortLevel": nil}
		if level != "" {
			settings["effortLevel"] = level
		}
		_, err = s.conn.control(ctx, object{"subtype": "apply_flag_settings", "settings": settings})
	}
	return err == nil
}

// getReady does all that comes before a prompt.
func (s *session) getReady(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) error {
	if s.paused != nil && !s.canAnswerHeld(prompt) {
		if err := s.respawn(ctx); err != nil {
			return err
		}
	}
	s.conn.pipe.BeginRequest()
	if !s.initialized {
		if err := s.initialize(ctx, stream); err != nil {
			return err
		}
	}
	body := ""
	if !prompt.Compact {
		body = s.command.extraBody(s.command.setup.Choice)
	}
	if body == s.extraBody {
		return nil
	}
	_, err := s.conn.control(ctx, s.changeExtraBody(body))
	return err
}

// serve implements host.
func (s *session) serve(ctx context.Context, asked request) error {
	switch {
	case asked.Subtype == "mcp_message":
		return s.serveFunctions(ctx, asked)
	case asked.Subtype == "hook_callback":
		return s.serveHook(ctx, asked)
	case asked.Subtype == "can_use_tool" && s.run != nil && s.command.asks():
		return s.run.question(ctx, asked)
	default:
		return s.conn.refuse(ctx, asked.ID)
	}
}

// withdraw implements host.
func (s *session) withdraw(requestID string) {
	if s.run != nil {
		s.run.endQuestion(requestID)
	}
}

// initialize gives the process its system prompt and MCP servers.
func (s *session) initialize(ctx context.Context, stream *backends.Stream) error {
	s.initialized = true
	request := object{"subtype": "initialize", "hooks": s.command.callbacks()}
	config := s.command.user.config
	switch {
	case s.command.setup.System == "" || config.SystemPromptWhen == backends.SystemNever:
	case config.SystemPromptMode == backends.SystemReplace:
		request["systemPrompt"] = []string{s.command.setup.System}
	default:
		// The request replaces the text of the user's own flag, so it has to include that text.
		own, _ := flagValue(s.command.userArgs, "--append-system-prompt")
		request["appendSystemPrompt"] = strings.TrimSpace(own + "\n\n" + s.command.setup.System)
	}
	if _, err := s.conn.control(ctx, request); err != nil {
		return err
	}
	if len(s.command.functions()) > 0 {
		if _, err := s.conn.control(ctx, s.changeExtraBody("")); err != nil {
			return err
		}
	}
	return s.connect(ctx, stream)
}

// explain adds what to do to a failure of the login, and to Claude's refusal to run as root.
func (s *session) explain(ctx context.Context, err error) error {
	failure, ok := errors.AsType[*backends.Error](err)
	if !ok || ctx.Err() != nil {
		return err
	}
	if failure.Class != turn.ClassAuth && strings.Contains(failure.Message, "root/sudo") {
		failure.Message += `; run the worker as another user, or set tools.exec.security to "allowlist"`
	}
	if failure.Class == turn.ClassAuth {
		if s.command.login.public.Source != "" {
			failure.Message += " (the login came from " + s.command.login.public.Source + ")"
		}
		failure.Message += "; " + s.command.user.loginAdvice(s.command.launch.Host)
	}
	return failure
}

func (s *session) Child() *process.Child { return s.conn.pipe.Child() }

func (s *session) Close() {
	if len(s.held) > 0 {
		// When its input ends, Claude fails the calls that it waits for, and could ask the model again.
		ctx, cancel := linepipe.Grace(context.Background())
		defer cancel()
		_, _ = s.conn.ask(ctx, object{"subtype": "interrupt"}) // A process that cannot be told is gone.
		s.held = nil
	}
	s.conn.pipe.Child().Stop()
}
