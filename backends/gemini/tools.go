package gemini

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// harmlessTools change nothing. The kind that ACP gives a call does not tell this: a subagent's is "think".
var harmlessTools = []string{
	"read_file", "read_many_files", "list_directory", "glob", "grep_search", "google_web_search", "web_fetch",
	"write_todos", "list_background_processes", "read_background_output",
}

// denial matches the failure of a call that the policy, we, or the bounds of the workspace turned down.
var denial = lazyregexp.New(`denied by policy|canceled by the user|Path not in workspace`)

// lookUp returns a call's tool and arguments, which Gemini gives only in the session's file. If the file could not be
// written, the arguments do not exist, and the name is read from the start of the call's id.
func (a *answer) lookUp(call acp.ToolCall) (name string, arguments gjson.Result) {
	name, _, _ = strings.Cut(call.ID, "__")
	if recorded, found := a.recorded.calls[call.ID]; found {
		name, arguments = recorded.Name, gjson.ParseBytes(recorded.Args)
	}
	return restrictions.CanonicalTool(name), arguments
}

// describe gives as a call's input its command, its path with any diff, or else its arguments.
func (a *answer) describe(call acp.ToolCall) acp.Description {
	name, arguments := a.lookUp(call)
	described := acp.Description{
		Name: name, Input: cmp.Or(arguments.Raw, call.Title),
		Harmless: slices.Contains(harmlessTools, name) || slices.Contains(a.readOnly, name),
	}
	switch {
	case name == restrictions.ShellTool:
		if a.runsOnlyItsCommand(arguments) {
			described.Command = arguments.Get("command").Str
			described.Input = described.Command
		}
	case len(call.Locations) == 0:
	case a.reachesHidden(call, arguments):
		described.Input = call.Locations[0].Path // A diff would quote the file.
	default:
		described.Input = cmp.Or(call.Diffs(), call.Locations[0].Path)
	}
	return described
}

// runsOnlyItsCommand reports whether a shell call asks for nothing else, such as another folder or the background.
func (a *answer) runsOnlyItsCommand(arguments gjson.Result) bool {
	for key, value := range arguments.Map() {
		inWorkspace := key == "dir_path" && (value.Str == "." || value.Str == a.setup.Workspace)
		if !inWorkspace && value.Type != gjson.False && key != "command" && key != "description" && key != orderingKey {
			return false
		}
	}
	return arguments.Exists()
}

// reachesHidden reports whether a call of a file tool may name a hidden path that lies in the workspace.
func (a *answer) reachesHidden(call acp.ToolCall, arguments gjson.Result) bool {
	if !a.restricted.ChecksPaths {
		return false
	}
	path := cmp.Or(arguments.Get("file_path").Str, arguments.Get("dir_path").Str)
	call.Locations = append(slices.Clip(call.Locations), acp.Location{Path: path})
	inWorkspace, hidden := acp.Place(a.setup, call)
	// Gemini decodes a path as if it were a URL, and tidies up one with an at sign or quotes.
	return hidden || !inWorkspace || path == "" || strings.ContainsAny(path, "%@:\\\"'`\x00") ||
		path != strings.TrimSpace(path)
}

// judge answers Gemini's question. It asks where the policy file says so, and also about a shell redirection or a build
// file.
func (a *answer) judge(call acp.ToolCall) acp.Verdict {
	name, arguments := a.lookUp(call)
	isFileTool := name != restrictions.ShellTool && !restrictions.IsMCP(name)
	switch {
	case !a.restricted.Permits(a.setup.Policy, name) || a.restricted.Forbids(name, call.Title):
		return acp.Reject
	case name == restrictions.ShellTool && arguments.Exists() && arguments.Get("command").Str != call.Title:
		// The session's file is within reach of the model's tools, so it must agree with what Gemini is about to run.
		return acp.Reject
	case isFileTool && a.reachesHidden(call, arguments):
		return acp.Reject
	case a.restricted.NeedsApproval(name):
		a.asked = call.ID
		return acp.Ask
	}
	return acp.Allow
}
