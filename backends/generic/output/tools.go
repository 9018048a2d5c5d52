package output

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/turn"
)

var (
	callIDPaths = []string{
		"tool_id", "call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "callId", "data.toolCallId",
		"part.callID", "message.toolCallId", "message.tool_call_id", "id",
	}
	toolNamePaths = []string{
		"tool_name", "toolName", "name", "tool", "data.toolName", "part.tool", "toolCall.value.name",
	}
	toolInputPaths = []string{
		"parameters", "input", "args", "arguments", "data.arguments", "part.state.input", "toolCall.value.arguments",
	}
	toolOutputPaths = []string{"result", "output", "response", "stdout", "exit_code", "exitCode", "error"}
	// toolResultPaths lead to what a call gave back, the likeliest first.
	toolResultPaths = []string{
		"output", "result", "response", "stdout", "content", "value", "part.state.output", "part.state.error",
		"data.result", "toolResult.value", "message.content", "error", "data.error",
	}
)

// mcpToolName is how Gemini names an MCP server's tool. Codex's calls are given the same names.
func mcpToolName(server, tool string) string { return "mcp_" + server + "_" + tool }

// toolCalls returns the calls that the record starts or ends. An end may lack the name or the id.
// A start suspends the watchdog, so a call counts as started only if its record shows that an end will follow.
func (r record) toolCalls() []turn.Tool {
	switch {
	case strings.HasPrefix(r.kind, "item."):
		return r.codexCall()
	case r.kind == "tool.shell_output": // Copilot prints a command's output while it runs.
		return nil
	case toolWords.hasAny(r.words) && r.named("update", "updated", "progress", "delta", "partial"):
		if call := r.toolCall(); isOver(r.toolState()) {
			return []turn.Tool{{ID: call.ID, Status: call.Status, Output: call.Output}}
		}
		return nil
	case toolWords.hasAny(r.words):
		return []turn.Tool{r.toolCall()}
	case toolWords.hasAny(wordsOf(r.role())):
		return []turn.Tool{{ID: r.first(callIDPaths...), Status: turn.ToolCompleted, Output: r.toolOutput()}}
	}
	return append(callsInBlocks(r.get("message.content")), callsInBlocks(r.get("content"))...)
}

// callsInBlocks returns the calls in a message's list of blocks.
func callsInBlocks(content gjson.Result) (calls []turn.Tool) {
	if !content.IsArray() {
		return nil
	}
	for _, value := range content.Array() {
		block := newRecord(value)
		switch block.kind {
		case "tool_use", "toolRequest":
			call := block.toolCall()
			if call.ID != "" && !block.has(toolOutputPaths...) && !isOver(block.toolState()) {
				call.Status = turn.ToolStarted
			}
			calls = append(calls, call)
		case "tool_result", "toolResponse":
			calls = append(calls, block.toolCall())
		}
	}
	return calls
}

func (r record) toolCall() turn.Tool {
	call := turn.Tool{ID: r.first(callIDPaths...), Name: r.first(toolNamePaths...), Status: turn.ToolCompleted}
	for _, path := range toolInputPaths {
		call.Input = cmp.Or(call.Input, inputOf(r.get(path)))
	}
	call.Output = r.toolOutput()
	// cursor-agent names the tool by a key, such as shellToolCall.
	for key, value := range r.get("tool_call").ForEach {
		if name, ok := strings.CutSuffix(key.Str, "ToolCall"); ok {
			call.Name = name
			call.Input, call.Output = inputOf(value.Get("args")), outputOf(value.Get("result"))
		}
	}

	state, refusal := r.toolState(), r.first("error.type")
	switch {
	case refusal == "tool_not_registered" || refusal == "policy_violation":
		call.Status = turn.ToolDenied
	case failureWords.has(state) || cutWords.has(state) || r.isTrue("is_error", "isError"):
		call.Status = turn.ToolFailed
	case call.ID != "" && r.startsCall():
		call.Status = turn.ToolStarted
	}
	return call
}

func (r record) toolState() string { return r.first("part.state.status", "status", "state", "subtype") }

// isOver reports whether a call's state says that it has ended, well or badly.
func isOver(state string) bool {
	return successWords.has(state) || failureWords.has(state) || cutWords.has(state) ||
		state == "denied" || state == "rejected" || state == "declined"
}

// startsCall reports whether a tool's record is the start of a call that is still running.
func (r record) startsCall() bool {
	state := r.toolState()
	if isOver(state) || r.has("result") {
		return false
	}
	if state == "started" || state == "running" {
		return true
	}
	geminiStart := r.kind == "tool_use" && r.has("tool_id")
	droidStart := r.kind == "tool_call" && r.has("toolName")
	return (geminiStart || droidStart || r.named("start", "started")) && !r.has(toolOutputPaths...)
}

func (r record) codexCall() []turn.Tool {
	call := turn.Tool{ID: r.first("item.id"), Name: r.first("item.type"), Status: turn.ToolCompleted}
	switch call.Name {
	case "mcp_tool_call":
		call.Name = mcpToolName(r.first("item.server"), r.first("item.tool"))
		call.Input = inputOf(r.get("item.arguments"))
	case "command_execution", "file_change", "web_search", "collab_tool_call":
		call.Input = cmp.Or(r.first("item.command", "item.prompt", "item.query"), r.get("item.changes.#.path").Raw)
	default:
		return nil
	}
	call.Output = cmp.Or(r.first("item.aggregated_output", "item.error.message"), outputOf(r.get("item.result")))
	state := r.first("item.status")
	switch {
	case r.kind == "item.updated" && !isOver(state):
		return nil
	case state == "declined" || strings.Contains(r.first("item.error.message"), "requires approval"):
		call.Status = turn.ToolDenied
	case state == "failed":
		call.Status = turn.ToolFailed
	case r.kind == "item.started" && call.ID != "" && state != "completed":
		call.Status = turn.ToolStarted
	}
	return []turn.Tool{call}
}

// inputOf returns a call's command, or else all its arguments.
func inputOf(arguments gjson.Result) string {
	if arguments.IsObject() {
		return cmp.Or(arguments.Get("command").Str, arguments.Raw)
	}
	return arguments.Str
}

func (r record) toolOutput() string {
	for _, path := range toolResultPaths {
		if output := outputOf(r.get(path)); output != "" {
			return output
		}
	}
	return ""
}

// outputOf returns the text of what a call gave back, or its JSON if that has no text in the usual places.
func outputOf(result gjson.Result) string {
	if result.Type != gjson.JSON {
		return result.Str
	}
	for _, path := range []string{"#.text", "content.#.text", "content", "stdout", "success.stdout", "message"} {
		var texts []string
		for _, text := range result.Get(path).Array() {
			if text.Str != "" {
				texts = append(texts, text.Str)
			}
		}
		if len(texts) > 0 {
			return strings.Join(texts, "\n")
		}
	}
	return result.Raw
}
