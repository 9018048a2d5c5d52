package claude

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
)

// The driver's own hooks, which Claude calls through control requests. Each is named for its event.
const (
	beforeCompaction = "PreCompact"
	afterCompaction  = "PostCompact"
	beforeCommand    = "PreToolUse"
)

// callbacks returns the hooks for the initialize request.
func (c command) callbacks() object {
	hooks := object{}
	add := func(event, matcher string) {
		// Claude goes on without a hook that has timed out.
		const aDay = 24 * 60 * 60
		hooks[event] = []object{{"matcher": matcher, "hookCallbackIds": []string{event}, "timeout": aDay}}
	}
	add(beforeCompaction, "auto")
	add(afterCompaction, "auto")
	if c.hides() && c.setup.Policy == backends.PolicyWorkspace && !c.asks() {
		add(beforeCommand, "Bash")
	}
	return hooks
}

func (s *session) serveHook(ctx context.Context, asked request) error {
	response, body := object{}, s.extraBody
	switch {
	case asked.Callback == beforeCommand:
		event := gjson.ParseBytes(asked.Input)
		reason := s.command.refuseCommand(ctx, event.Get("cwd").Str, event.Get("tool_input.command").Str)
		if reason != "" {
			response["hookSpecificOutput"] = object{
				"hookEventName": beforeCommand, "permissionDecision": "deny", "permissionDecisionReason": reason,
			}
		}
	case asked.Callback == beforeCompaction:
		body = "" // A summary that is forced into a call or a schema would lose the conversation.
	case asked.Callback == afterCompaction && s.run != nil:
		body = s.command.extraBody(s.run.choice)
	}
	if body != s.extraBody {
		// Claude takes its input in order, so this applies before it has the hook's answer.
		if _, err := s.conn.ask(ctx, s.changeExtraBody(body)); err != nil {
			return err
		}
	}
	return s.conn.reply(ctx, asked.ID, response)
}
