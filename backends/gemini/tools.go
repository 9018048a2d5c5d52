package gemini

import (
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/turn"
)

const (
	mcpPrefix = "mcp_"
	shellTool = "run_shell_command"
)

func mcpToolName(server, tool string) string { return mcpPrefix + server + "_" + tool }

var (
	// workspaceTools are those that Gemini itself confines to the workspace.
	workspaceTools = []string{
		"read_file", "read_many_files", "list_directory", "glob", "grep_search", "write_file", "replace",
	}
	// harmlessTools change nothing. ACP's kind of a call is no guide: a subagent's is "think".
	harmlessTools = []string{
		"read_file", "read_many_files", "list_directory", "glob", "grep_search", "google_web_search", "web_fetch",
		"write_todos", "list_background_processes", "read_background_output",
	}
	// toolAliases holds the other names by which a model or a setting may know a tool.
	toolAliases = map[string]string{
		"search_file_content": "grep_search", "GrepTool": "grep_search", "RipGrepTool": "grep_search",
		"ShellTool": shellTool, "EditTool": "replace", "WriteFileTool": "write_file", "ReadFileTool": "read_file",
		"ReadManyFilesTool": "read_many_files", "LSTool": "list_directory", "GlobTool": "glob",
		"WebFetchTool": "web_fetch", "WebSearchTool": "google_web_search", "WriteTodosTool": "write_todos",
	}
)

func canonicalTool(name string) string {
	if canonical, isAlias := toolAliases[name]; isAlias {
		return canonical
	}
	return name
}

// permits reports whether a policy has a tool on.
func permits(policy backends.Policy, tool string) bool {
	return policy == backends.PolicyFull || strings.HasPrefix(tool, mcpPrefix) ||
		policy == backends.PolicyWorkspace && slices.Contains(workspaceTools, tool)
}

// offerFor returns the tools that the model gets.
func offerFor(setup backends.Setup) clisettings.Offer {
	offer := clisettings.Offer{AllOwnTools: setup.Policy == backends.PolicyFull}
	if setup.Policy == backends.PolicyWorkspace {
		offer.Tools = slices.Clone(workspaceTools)
	}
	offer.AddServers(setup.MCP, mcpToolName)
	return offer
}

// denial matches the failure of a call that the policy, we, or the bounds of the workspace turned down.
var denial = regexp.MustCompile(`denied by policy|canceled by the user|Path not in workspace`)

// toolName reads the name from the start of a call's id; ACP has no field for it.
func (u update) toolName() string {
	name, _, _ := strings.Cut(u.ToolCallID, "__")
	return canonicalTool(name)
}

// input returns the call's path, or else its title, which for the shell is the command.
func (u update) input() string {
	if len(u.Locations) > 0 && u.toolName() != shellTool {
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
		// Its message may be the tool's own output, so no word in it makes this a denial.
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
	if !permits(a.policy, name) {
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
	forbids := func(guard rule) bool { return guard.mayCover(call.toolName(), call.Title) }
	if !permits(a.policy, call.toolName()) || slices.ContainsFunc(a.guards, forbids) {
		return permissionReply{Outcome: outcome{Outcome: "selected", Option: "cancel"}}
	}
	a.startTool(call)
	return permissionReply{Outcome: outcome{Outcome: "selected", Option: "proceed_once"}}
}
