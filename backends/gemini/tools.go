package gemini

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
)

// harmlessTools change nothing. The kind that ACP gives a call does not tell this: a subagent's is "think".
var harmlessTools = []string{
	"read_file", "read_many_files", "list_directory", "glob", "grep_search", "google_web_search", "web_fetch",
	"write_todos", "list_background_processes", "read_background_output",
}

// denial matches the failure of a call that the policy, we, or the bounds of the workspace turned down.
var denial = regexp.MustCompile(`denied by policy|canceled by the user|Path not in workspace`)

// toolName reads the name from the start of a call's id; Gemini gives it nowhere else.
func toolName(call acp.ToolCall) string {
	name, _, _ := strings.Cut(call.ID, "__")
	return restrictions.CanonicalTool(name)
}

// describe gives as a call's input its path, or else its title, which for the shell is the command.
func (a *answer) describe(call acp.ToolCall) acp.Description {
	name, input := toolName(call), call.Title
	if len(call.Locations) > 0 && name != restrictions.ShellTool {
		input = cmp.Or(call.Diffs(), call.Locations[0].Path)
	}
	harmless := slices.Contains(harmlessTools, name) || slices.Contains(a.readOnly, name)
	return acp.Description{Name: name, Input: input, Harmless: harmless}
}

// judge answers Gemini when it asks despite the policy file, as it does for a shell redirection or a build file.
func (a *answer) judge(call acp.ToolCall) acp.Verdict {
	name := toolName(call)
	forbids := func(guard restrictions.Rule) bool { return guard.MayCover(name, call.Title) }
	if !restrictions.Permits(a.setup.Policy, name) || slices.ContainsFunc(a.guards, forbids) {
		return acp.Reject
	}
	return acp.Allow
}
