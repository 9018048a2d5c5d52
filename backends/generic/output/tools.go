package output

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// harmlessTools are Codex's and Gemini's own tools that change nothing.
var harmlessTools = []string{
	"web_search", "read_file", "read_many_files", "list_directory", "glob", "grep_search",
	"google_web_search", "web_fetch",
}

var callIDPaths = []string{
	"tool_id", "call_id", "tool_call_id", "tool_use_id", "toolCallId", "data.toolCallId", "part.callID", "id",
}

// toolCalls returns the calls that the record starts or ends. An end may lack the name.
// Only a shape that is known to report the end of a call reports its start, which suspends the watchdog.
func (r record) toolCalls() []turn.Tool {
	switch {
	case r.kind == "item.started" || r.kind == "item.completed":
		return r.codexCall()
	case r.named("tool") && !r.named("update", "progress", "delta", "partial"):
		return []turn.Tool{r.toolCall()}
	}
	var calls []turn.Tool
	if content := r.get("message.content"); content.IsArray() {
		for _, value := range content.Array() {
			switch block := newRecord(value); block.kind {
			case "tool_use", "toolRequest":
				call := block.toolCall()
				if call.ID != "" {
					call.Status = turn.ToolStarted
				}
				calls = append(calls, call)
			case "tool_result", "toolResponse":
				calls = append(calls, block.toolCall())
			}
		}
	}
	return calls
}

func (r record) toolCall() turn.Tool {
	call := turn.Tool{
		ID:     r.first(callIDPaths...),
		Name:   r.first("tool_name", "toolName", "name", "tool", "data.toolName", "part.tool", "toolCall.value.name"),
		Status: turn.ToolCompleted,
	}
	for _, path := range []string{
		"parameters", "input", "args", "arguments", "data.arguments", "part.state.input", "toolCall.value.arguments",
	} {
		call.Input = cmp.Or(call.Input, inputOf(r.get(path)))
	}
	// cursor-agent names the tool by a key, such as shellToolCall.
	for key, value := range r.get("tool_call").ForEach {
		if name, found := strings.CutSuffix(key.Str, "ToolCall"); found {
			call.Name, call.Input = name, inputOf(value.Get("args"))
		}
	}

	state, refusal := r.first("part.state.status", "status", "subtype"), r.first("error.type")
	geminiStart, droidStart := r.kind == "tool_use" && r.has("tool_id"), r.kind == "tool_call" && r.has("toolName")
	switch {
	case refusal == "tool_not_registered" || refusal == "policy_violation":
		call.Status = turn.ToolDenied
	case state == "error" || state == "failed" || r.get("is_error").Bool() || r.get("isError").Bool():
		call.Status = turn.ToolFailed
	case call.ID == "" || isGoodStatus(state):
	case geminiStart || droidStart || r.named("start", "started") || state == "started" || state == "running":
		call.Status = turn.ToolStarted
	}
	return call
}

func (r record) codexCall() []turn.Tool {
	call := turn.Tool{ID: r.first("item.id"), Name: r.first("item.type"), Status: turn.ToolCompleted}
	switch call.Name {
	case "mcp_tool_call":
		call.Name, call.Input = "mcp_"+r.first("item.server")+"_"+r.first("item.tool"), inputOf(r.get("item.arguments"))
	case "command_execution", "file_change", "web_search", "collab_tool_call":
		call.Input = cmp.Or(r.first("item.command", "item.prompt"), r.get("item.changes.#.path").Raw)
	default:
		return nil
	}
	switch state := r.first("item.status"); {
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

// toolReporter passes calls on to the stream, and sees to it that each one ends.
type toolReporter struct {
	// readOnly names the MCP tools without side effects, as mcp_server_tool.
	readOnly []string
	// started holds the ids of the calls since the model last went on.
	started []string
	// over holds the ids of the calls that have ended, so that a second record of one is not another call.
	over map[string]bool
}

func (t *toolReporter) report(call turn.Tool, stream *backends.Stream) {
	if call.Status != turn.ToolStarted {
		if _, wasOpen := stream.EndTool(call.ID, call.Status); wasOpen || t.over[call.ID] && call.Name == "" {
			t.noteOver(call.ID)
			return
		}
		// An end that names no call of its own is that of whichever is open.
		if call.Name == "" && call.Input == "" && t.endAll(call.Status, stream) {
			return
		}
		t.noteOver(call.ID)
	} else {
		t.started = append(t.started, call.ID)
	}
	call.Name = cmp.Or(call.Name, "tool")
	call.SideEffects = !slices.Contains(harmlessTools, call.Name) && !slices.Contains(t.readOnly, call.Name)
	stream.Tool(call)
}

func (t *toolReporter) noteOver(id string) {
	if t.over == nil {
		t.over = map[string]bool{}
	}
	t.over[id] = id != ""
}

// endAll ends the open calls, and reports whether there were any.
func (t *toolReporter) endAll(status turn.ToolStatus, stream *backends.Stream) (anyOpen bool) {
	for _, id := range t.started {
		if _, wasOpen := stream.EndTool(id, status); wasOpen {
			anyOpen = true
			t.noteOver(id)
		}
	}
	t.started = t.started[:0]
	return anyOpen
}
