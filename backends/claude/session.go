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
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// retryWindow is the longest that Claude may wait before it repeats a request. For a longer wait the attempt fails, so
// that the worker can run other turns meanwhile.
const retryWindow = 3 * time.Second

// session is one running Claude Code.
type session struct {
	command  command
	conn     conn
	portable portableCopy
	// initialized says that the process has its system prompt and MCP servers, which it gets with its first turn.
	initialized bool
	// announcesTurns says that this process has printed a line when it began on a prompt. Until that line comes again,
	// its output does not belong to the next prompt.
	announcesTurns bool
}

// Adapt changes the model and the effort in place, and before the first turn also the system prompt.
func (s *session) Adapt(ctx context.Context, setup backends.Setup) bool {
	// Claude reads its restrictions only when it starts.
	if current, err := s.command.readRestrictions(); err != nil || !reflect.DeepEqual(current, s.command.restrictions) {
		return false
	}
	before := s.command.setup
	// reachable is as near to the new setup as the running process can get.
	reachable := before
	if setup.Model != "" {
		reachable.Model = setup.Model
	}
	// Only a new process goes back to the effort in the user's own args.
	if effort(setup.Think) != "" || !hasFlag(s.command.userArgs, "--effort") {
		reachable.Think = setup.Think
	}
	if !s.initialized {
		reachable.System = setup.System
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

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	output := &streamjson.Parser{
		PromptID: uuid.NewString(), AwaitsStart: s.announcesTurns, LongestRetryWait: retryWindow,
		ReadOnly: s.command.setup.ReadOnlyTools(streamjson.ToolName), TurnedOff: s.command.turnedOff,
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
	if !clihome.IsSessionID(result.SessionID) || s.command.user.config.SessionMode == backends.SessionNone {
		result.SessionID = ""
		return result, nil
	}
	entries := output.Entries()
	if !prompt.Compact {
		entries = append(entries, output.PromptID)
	}
	// With no file to commit the answer still stands, and the pool replaces the process.
	path := s.command.folder.portable(result.SessionID)
	if err := s.portable.update(s.command.folder.session(result.SessionID), path, entries); err == nil {
		result.SessionFile = path
	}
	return result, nil
}

// getReady does all that comes before the prompt.
func (s *session) getReady(ctx context.Context, stream *backends.Stream) error {
	s.conn.pipe.BeginRequest()
	if s.initialized {
		return nil
	}
	return s.initialize(ctx, stream)
}

// answer sends the prompt and follows the turn. If it stops before the turn is over, it interrupts the turn.
func (s *session) answer(
	ctx context.Context, message object, output *streamjson.Parser, stream *backends.Stream,
) (backends.Result, error) {
	if err := s.conn.pipe.Send(ctx, message); err != nil {
		return backends.Result{}, err
	}
	for done := false; !done && ctx.Err() == nil; {
		line, err := s.conn.read(ctx)
		if err != nil && ctx.Err() == nil {
			return backends.Result{}, err
		}
		done = output.Feed(line, stream)
	}
	if !output.Over() {
		s.conn.interrupt(ctx, output, stream)
	}
	if ctx.Err() != nil {
		return backends.Result{}, context.Cause(ctx)
	}
	return output.Result()
}

// initialize gives the process its system prompt and MCP servers.
func (s *session) initialize(ctx context.Context, stream *backends.Stream) error {
	s.initialized = true
	request := object{"subtype": "initialize"}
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
	return s.connect(ctx, stream)
}

// userLine returns the line for a prompt. All but /compact is marked client_composed, which makes Claude treat slash
// commands and @files as plain text.
func userLine(id string, prompt backends.Prompt) (object, error) {
	if err := backends.CheckImages(providerID, prompt.Images); err != nil {
		return nil, err
	}
	var content []object
	for _, image := range prompt.Images {
		source := object{"type": "base64", "media_type": image.MimeType, "data": image.Data}
		content = append(content, object{"type": "image", "source": source})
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

func (s *session) Close() { s.conn.pipe.Child().Stop() }
