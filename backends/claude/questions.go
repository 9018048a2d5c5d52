package claude

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

var (
	shellTools = []string{"Bash", "Monitor", "PowerShell"}
	editTools  = []string{"Edit", "Write", "NotebookEdit"}
	// dialogTools come on once Claude has someone to ask. They need more than a yes or a no, or change the mode.
	dialogTools = []string{"AskUserQuestion", "EnterPlanMode", "ExitPlanMode"}
)

// asks reports whether Claude puts its questions for permission to the driver.
func (c command) asks() bool {
	return c.setup.Ask != backends.AskNever && c.userArgs == nil && !c.textOnly()
}

// askRules returns the rules that make Claude ask where its mode would not. They outrank every mode and allow rule.
func (c command) askRules() []string {
	switch {
	case !c.asks():
		return nil
	case c.setup.Ask == backends.AskAlways:
		return slices.Concat(shellTools, editTools)
	default:
		return shellTools
	}
}

// question puts a call to the worker. The answer goes to Claude from another goroutine, as Claude may go on printing.
func (r *run) question(ctx context.Context, asked request) error {
	if reason := r.command.refuseOutright(asked); reason != "" {
		return r.conn.reply(ctx, asked.ID, object{"behavior": "deny", "message": reason})
	}
	action := r.command.action(asked)
	child := r.Child()
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	r.questions[asked.ID] = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		response := object{"behavior": "allow"}
		if decision := r.stream.Permit(ctx, action); !decision.Allow {
			response = object{"behavior": "deny", "message": decision.Reason}
			// This is certain now, whatever Claude makes of an interrupt.
			if tool, open := r.stream.OpenTool(action.ID); open {
				tool.Status, tool.Output = turn.ToolDenied, decision.Reason
				r.stream.Tool(tool)
			}
		}
		line, _ := json.Marshal(replyLine(asked.ID, response)) // It holds only texts.
		_ = child.Write(ctx, append(line, '\n'))               // The run's own reading meets a dead process.
	}()
	return nil
}

// endQuestion returns once a question can no longer be answered.
func (r *run) endQuestion(requestID string) {
	if end, open := r.questions[requestID]; open {
		end()
		delete(r.questions, requestID)
	}
}

// refuseOutright returns why no approval may let a call run, or "" if one may.
func (c command) refuseOutright(asked request) string {
	path := gjson.GetBytes(asked.Input, "[file_path,notebook_path,path].0").Str
	switch {
	case c.restrictions.Permissions.DefaultMode == planMode:
		return "Claude Code's settings put it in plan mode, in which this call is not allowed."
	case asked.Tool == "SandboxNetworkAccess":
		// Claude would remember a yes for the rest of the session.
		return "The sandbox does not allow this host."
	case path != "" && !strings.HasPrefix(asked.Tool, "mcp__") && c.touchesHidden(path):
		return "This path is hidden from tools."
	default:
		return ""
	}
}

func (c command) action(asked request) backends.Action {
	input := streamjson.DescribeInput(asked.Tool, asked.Input)
	action := backends.Action{ID: asked.CallID, Name: asked.Tool, Input: input}
	command := gjson.GetBytes(asked.Input, "command").Str
	if asked.Tool == "Bash" && action.Input == command && !c.userWantsAsking(command) {
		action.Command = command
	}
	return action
}

var (
	shellRule    = lazyregexp.New(`(?s)^\s*(?:Bash|\*)\s*(?:\((.*)\))?\s*$`)
	ruleWildcard = lazyregexp.New(`:?\*|\s+`)
	unquote      = strings.NewReplacer(`"`, "", "'", "", `\`, "")
)

// userWantsAsking reports whether Claude's own settings may want a say in a command, which then must not run unasked.
// Claude does not tell which rule made it ask, so one counts if all its words occur in the command.
func (c command) userWantsAsking(command string) bool {
	command = unquote.Replace(command)
	isAbsent := func(word string) bool { return !strings.Contains(command, word) }
	mayMatch := func(rule string) bool {
		match := shellRule().FindStringSubmatch(rule)
		return match != nil && !slices.ContainsFunc(ruleWildcard().Split(unquote.Replace(match[1]), -1), isAbsent)
	}
	// Such a hook runs while the question is open, so an answer that came at once would outrun its denial.
	shell := clisettings.Offer{Tools: []string{"Bash"}}
	guardsShell := func(group hookGroup) bool { return shell.MayMatch(group.Matcher) }
	return slices.ContainsFunc(c.restrictions.Permissions.Ask, mayMatch) ||
		slices.ContainsFunc(c.restrictions.Hooks.PermissionRequest, guardsShell)
}
