package claude

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/internal/linepipe"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// patience is the longest that Claude may wait for a retry. Beyond it, the queue has better uses for the slot.
const patience = 3 * time.Second

// session is one running Claude Code.
type session struct {
	command
	wire
	portable portableCopy
	// briefed says that the process has its system prompt and MCP servers, which it gets with its first turn.
	briefed bool
	// announcesTurns says that Claude has shown that it marks the start of a prompt's turn.
	announcesTurns bool
}

func (d *driver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	path, err := d.config.LookPath(providerID, launch.Host.Env)
	if err != nil {
		return nil, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	plan, err := d.prepare(launch)
	if err != nil {
		return nil, err
	}
	spec := process.Spec{Path: path, Args: plan.args(), Env: plan.env(), Dir: launch.Setup.Workspace}
	pipe, err := linepipe.Start(launch.Host.Guard, providerID, spec)
	if err != nil {
		return nil, err
	}
	started := &session{command: plan, wire: wire{pipe: pipe}, portable: portableCopy{restored: plan.restoredBytes}}
	if err := started.awaitReady(ctx); err != nil {
		started.Close()
		if failure, ok := errors.AsType[*backends.Error](err); ok && ctx.Err() == nil {
			failure.Killed = false // It has seen no prompt.
		}
		return nil, started.explain(ctx, err)
	}
	return started, nil
}

func (s *session) awaitReady(ctx context.Context) error {
	// Any reply shows that Claude is ready. Its initialize request counts only once, and is kept for the system prompt.
	if _, err := s.control(ctx, object{"subtype": "mcp_status"}); err != nil {
		return err
	}
	return s.checkRestrictionsApply(ctx)
}

func (d *driver) prepare(launch backends.Launch) (command, error) {
	user, err := d.readHome(launch.Host)
	if err != nil {
		return command{}, backends.Reported(turn.ClassUnavailable, "%v", err)
	}
	plan := command{Launch: launch, home: user, login: user.login(launch.Host), folder: folder(launch.Dir), sessionID: uuid.NewString()}
	if launch.Resume != nil {
		plan.sessionID = launch.Resume.ID
	}
	plan.written = writtenArgs(d.config, launch.Resume != nil, plan.sessionID)
	if plan.restrictions, err = plan.readRestrictions(); err != nil {
		return command{}, err
	}
	if err := plan.furnish(); err != nil {
		return command{}, unwritable(err)
	}
	if launch.Resume != nil {
		plan.restoredBytes, err = plan.folder.restore(*launch.Resume)
	}
	return plan, err
}

// Adapt changes the model and the effort in place, and before the first turn also the system prompt.
func (s *session) Adapt(ctx context.Context, setup backends.Setup) bool {
	// Claude reads its restrictions only when it starts.
	if current, err := s.readRestrictions(); err != nil || !reflect.DeepEqual(current, s.restrictions) {
		return false
	}
	before, reachable := s.Setup, s.Setup
	if setup.Model != "" {
		reachable.Model = setup.Model
	}
	// Only a new process goes back to the effort in the user's own args.
	if effort(setup.Think) != "" || !hasFlag(s.written, "--effort") {
		reachable.Think = setup.Think
	}
	if !s.briefed {
		reachable.System = setup.System
	}
	if !reflect.DeepEqual(reachable, setup) {
		return false
	}
	s.Setup = setup

	var err error
	if setup.Model != before.Model {
		_, err = s.control(ctx, object{"subtype": "set_model", "model": setup.Model})
	}
	if level := effort(setup.Think); err == nil && level != effort(before.Think) {
		settings := object{"effortLevel": nil}
		if level != "" {
			settings["effortLevel"] = level
		}
		_, err = s.control(ctx, object{"subtype": "apply_flag_settings", "settings": settings})
	}
	return err == nil
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	output := &streamjson.Parser{
		PromptID: uuid.NewString(), AwaitsStart: s.announcesTurns, Patience: patience,
		ReadOnly: s.Setup.ReadOnlyTools(streamjson.ToolName), TurnedOff: s.turnedOff,
	}
	message, err := userLine(output.PromptID, prompt)
	if err == nil {
		err = s.getReady(ctx, stream)
	}
	if err != nil {
		stream.AllToolsReported() // Claude has seen no prompt.
		return backends.Result{}, s.explain(ctx, err)
	}
	result, err := s.answer(ctx, message, output, stream)
	if err != nil {
		return backends.Result{}, s.explain(ctx, err)
	}
	s.announcesTurns = output.Started()
	if !sessionIDPattern.MatchString(result.SessionID) || s.home.config.SessionMode == backends.SessionNone {
		result.SessionID = ""
		return result, nil
	}
	entries := output.Entries()
	if !prompt.Compact {
		entries = append(entries, output.PromptID)
	}
	// With no file to commit the answer still stands, and the pool replaces the process.
	path := s.folder.portable(result.SessionID)
	if s.portable.update(s.folder.session(result.SessionID), path, entries) == nil {
		result.SessionFile = path
	}
	return result, nil
}

// getReady does all that comes before the prompt.
func (s *session) getReady(ctx context.Context, stream *backends.Stream) error {
	s.pipe.BeginRequest()
	if s.briefed {
		return nil
	}
	return s.brief(ctx, stream)
}

func (s *session) answer(
	ctx context.Context, message object, output *streamjson.Parser, stream *backends.Stream,
) (backends.Result, error) {
	if err := s.pipe.Send(ctx, message); err != nil {
		return backends.Result{}, err
	}
	for done := false; !done && ctx.Err() == nil; {
		line, err := s.read(ctx)
		if err != nil && ctx.Err() == nil {
			return backends.Result{}, err
		}
		done = output.Feed(line, stream)
	}
	if !output.Over() {
		s.interrupt(ctx, output, stream)
	}
	if ctx.Err() != nil {
		return backends.Result{}, context.Cause(ctx)
	}
	return output.Result()
}

func (s *session) brief(ctx context.Context, stream *backends.Stream) error {
	s.briefed = true
	request := object{"subtype": "initialize"}
	switch config := s.home.config; {
	case s.Setup.System == "" || config.SystemPromptWhen == backends.SystemNever:
	case config.SystemPromptMode == backends.SystemReplace:
		request["systemPrompt"] = []string{s.Setup.System}
	default:
		// The request would replace what the user's own flag appends.
		own, _ := flagValue(s.written, "--append-system-prompt")
		request["appendSystemPrompt"] = strings.TrimSpace(own + "\n\n" + s.Setup.System)
	}
	if _, err := s.control(ctx, request); err != nil {
		return err
	}
	return s.connect(ctx, stream)
}

// userLine sends everything but /compact as client_composed, which makes Claude take slash commands and @files for text.
func userLine(id string, prompt backends.Prompt) (object, error) {
	if err := backends.CheckImages(providerID, prompt.Images); err != nil {
		return nil, err
	}
	var content []object
	for _, image := range prompt.Images {
		content = append(content, object{"type": "image", "source": object{"type": "base64", "media_type": image.MimeType, "data": image.Data}})
	}
	if prompt.Text != "" {
		content = append(content, object{"type": "text", "text": prompt.Text})
	}
	message := object{"role": "user", "content": content}
	if prompt.Compact {
		message["content"] = strings.TrimSpace("/compact " + prompt.Text)
	}
	return object{"type": "user", "uuid": id, "client_composed": !prompt.Compact, "message": message}, nil
}

// explain adds the fix to a login failure.
func (s *session) explain(ctx context.Context, err error) error {
	failure, ok := errors.AsType[*backends.Error](err)
	if !ok || ctx.Err() != nil {
		return err
	}
	if failure.Class != turn.ClassAuth && strings.Contains(failure.Message, "root/sudo") {
		failure.Message += `; run the worker as another user, or set tools.exec.security to "allowlist"`
	}
	if failure.Class == turn.ClassAuth {
		if s.login.Source != "" {
			failure.Message += " (the login came from " + s.login.Source + ")"
		}
		failure.Message += "; " + s.home.loginAdvice(s.Host)
	}
	return failure
}

func (s *session) Child() *process.Child { return s.pipe.Child() }

func (s *session) Close() { s.pipe.Child().Stop() }
