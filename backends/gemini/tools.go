package gemini

import (
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

const mcpPrefix = "mcp_"

func mcpToolName(server, tool string) string { return mcpPrefix + server + "_" + tool }

// harmlessKinds are ACP's kinds of tools that change nothing.
var harmlessKinds = []string{"read", "search", "think", "fetch"}

// denial matches the failure of a call that the policy, we, or the bounds of the workspace turned down.
var denial = regexp.MustCompile(`denied by policy|canceled by the user|Path not in workspace`)

// toolName reads the name from the start of a call's id; ACP has no field for it.
func (u update) toolName() string {
	name, _, _ := strings.Cut(u.ToolCallID, "__")
	return name
}

func (a *answer) reportTool(call update) {
	tool, known := a.calls[call.ToolCallID]
	ended := call.Status == "completed" || call.Status == "failed"
	if !known {
		tool = turn.Tool{ID: call.ToolCallID, Name: call.toolName(), Status: turn.ToolStarted}
		// Whatever kind an MCP server claims for its tool, only the bridge's word counts.
		harmless := slices.Contains(a.readOnly, tool.Name) || slices.Contains(harmlessKinds, call.Kind) && !strings.HasPrefix(tool.Name, mcpPrefix)
		// A call that fails without having started did nothing.
		tool.SideEffects = !harmless && call.Status != "failed"
		a.calls[tool.ID] = tool
		a.stream.Tool(tool)
	}
	switch {
	case !ended:
		return
	case call.Status == "completed":
		tool.Status = turn.ToolCompleted
	case denial.Match(call.Content):
		tool.Status = turn.ToolDenied
	default:
		tool.Status = turn.ToolFailed
	}
	delete(a.calls, tool.ID)
	a.stream.Tool(tool)
}

// reportRefused reports the calls of hidden tools, which Gemini answers without an update.
func (a *answer) reportRefused(calls []functionResponse) {
	for _, call := range calls {
		for _, status := range []turn.ToolStatus{turn.ToolStarted, turn.ToolDenied} {
			a.stream.Tool(turn.Tool{ID: call.ID, Name: call.Name, Status: status})
		}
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
	name, option := call.toolName(), "cancel"
	if a.policy == backends.PolicyFull || strings.HasPrefix(name, mcpPrefix) ||
		a.policy == backends.PolicyWorkspace && slices.Contains(workspaceTools, name) {
		option = "proceed_once"
	}
	return permissionReply{Outcome: outcome{Outcome: "selected", Option: option}}
}
