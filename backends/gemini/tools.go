package gemini

import (
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/turn"
)

// harmlessTools change nothing. The kind that ACP gives a call does not tell this: a subagent's is "think".
var harmlessTools = []string{
	"read_file", "read_many_files", "list_directory", "glob", "grep_search", "google_web_search", "web_fetch",
	"write_todos", "list_background_processes", "read_background_output",
}

// denial matches the failure of a call that the policy, we, or the bounds of the workspace turned down.
var denial = regexp.MustCompile(`denied by policy|canceled by the user|Path not in workspace`)

// toolName reads the name from the start of a call's id; ACP has no field for it.
func (u update) toolName() string {
	name, _, _ := strings.Cut(u.ToolCallID, "__")
	return restrictions.CanonicalTool(name)
}

// input returns the call's path, or else its title, which for the shell is the command.
func (u update) input() string {
	if len(u.Locations) > 0 && u.toolName() != restrictions.ShellTool {
		return u.Locations[0].Path
	}
	return u.Title
}

func (a *answer) reportTool(call update) {
	a.lastTool = call.ToolCallID
	_, started := a.stream.OpenTool(call.ToolCallID)
	switch {
	case call.Status == "pending":
		// Gemini is about to ask, and the call starts only if we agree.
	case call.Status == "failed" && started:
		// The call ran, and its message may be the tool's own output. So it is no denial, whatever it says.
		a.stream.EndTool(call.ToolCallID, turn.ToolFailed)
	case call.Status == "failed" && denial.Match(call.Content):
		a.reportUnstarted(call.ToolCallID, call.toolName(), turn.ToolDenied)
	case call.Status == "failed":
		a.reportUnstarted(call.ToolCallID, call.toolName(), turn.ToolFailed)
	default:
		if !started {
			a.startTool(call)
		}
		if call.Status == "completed" {
			a.stream.EndTool(call.ToolCallID, turn.ToolCompleted)
		}
	}
}

func (a *answer) startTool(call update) {
	name := call.toolName()
	harmless := slices.Contains(harmlessTools, name) || slices.Contains(a.readOnly, name)
	a.stream.Tool(turn.Tool{
		ID: call.ToolCallID, Name: name, Status: turn.ToolStarted, SideEffects: !harmless, Input: call.input(),
	})
	if !restrictions.Permits(a.policy, name) {
		a.stream.ToolIsOn(name)
	}
}

// reportUnstarted reports a call that ended without having run.
func (a *answer) reportUnstarted(id, name string, status turn.ToolStatus) {
	for _, status := range []turn.ToolStatus{turn.ToolStarted, status} {
		a.stream.Tool(turn.Tool{ID: id, Name: name, Status: status})
	}
}

type permissionReply struct {
	Outcome outcome `json:"outcome"`
}

type outcome struct {
	Outcome string `json:"outcome"`
	Option  string `json:"optionId,omitempty"`
}

// decide answers Gemini when it asks despite the policy file, as it does for a shell redirection or a build file.
func (a *answer) decide(call update) permissionReply {
	forbids := func(guard restrictions.Rule) bool { return guard.MayCover(call.toolName(), call.Title) }
	if !restrictions.Permits(a.policy, call.toolName()) || slices.ContainsFunc(a.guards, forbids) {
		return permissionReply{Outcome: outcome{Outcome: "selected", Option: "cancel"}}
	}
	a.startTool(call)
	return permissionReply{Outcome: outcome{Outcome: "selected", Option: "proceed_once"}}
}
