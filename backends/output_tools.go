package backends

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/turn"
)

// harmlessTools are Codex's and Gemini's own tools that change nothing.
var harmlessTools = []string{
	"web_search", "read_file", "read_many_files", "list_directory", "glob", "grep_search", "google_web_search", "web_fetch",
}

// readTool reports the tool call or reasoning in a record of Codex or Gemini, and whether there was any.
func (o *jsonOutput) readTool(kind string, record gjson.Result, stream *Stream) bool {
	switch kind {
	case "tool_use":
		o.reportTool(record.Get("tool_id").Str, record.Get("tool_name").Str, turn.ToolStarted, stream)
	case "tool_result":
		status := turn.ToolCompleted
		if reason := record.Get("error.type").Str; reason == "tool_not_registered" || reason == "policy_violation" {
			status = turn.ToolDenied
		} else if record.Get("status").Str == "error" {
			status = turn.ToolFailed
		}
		o.reportTool(record.Get("tool_id").Str, "", status, stream)
	case "item.started", "item.completed":
		return o.readItem(record.Get("item"), kind == "item.completed", stream)
	default:
		return false
	}
	return true
}

func (o *jsonOutput) readItem(item gjson.Result, completed bool, stream *Stream) bool {
	name := item.Get("type").Str
	switch name {
	case "reasoning":
		stream.Thinking(item.Get("text").Str)
		return true
	case "mcp_tool_call":
		name = "mcp_" + item.Get("server").Str + "_" + item.Get("tool").Str
	case "command_execution", "file_change", "web_search", "collab_tool_call":
	default:
		return false
	}
	id := item.Get("id").Str
	if _, started := o.tools[id]; !started {
		o.reportTool(id, name, turn.ToolStarted, stream)
	}
	switch state := item.Get("status").Str; {
	case !completed:
	case state == "declined" || strings.Contains(item.Get("error.message").Str, "requires approval"):
		o.reportTool(id, name, turn.ToolDenied, stream)
	case state == "failed":
		o.reportTool(id, name, turn.ToolFailed, stream)
	default:
		o.reportTool(id, name, turn.ToolCompleted, stream)
	}
	return true
}

// reportTool needs the name only when a call starts.
func (o *jsonOutput) reportTool(id, name string, status turn.ToolStatus, stream *Stream) {
	tool, running := o.tools[id]
	switch {
	case status == turn.ToolStarted:
		tool = turn.Tool{ID: id, Name: name, SideEffects: !slices.Contains(harmlessTools, name) && !slices.Contains(o.readOnly, name)}
		if o.tools == nil {
			o.tools = map[string]turn.Tool{}
		}
		o.tools[id] = tool
	case running:
		delete(o.tools, id)
	default:
		return
	}
	tool.Status = status
	tool.SideEffects = tool.SideEffects && status != turn.ToolDenied
	stream.Tool(tool)
}
