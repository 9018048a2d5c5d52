package codex

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// ownTools maps the types of items that are calls of Codex's own tools.
var ownTools = map[string]turn.Tool{
	"commandExecution":    {Name: "shell", SideEffects: true},
	"fileChange":          {Name: "apply_patch", SideEffects: true},
	"collabAgentToolCall": {Name: "agent", SideEffects: true},
	"webSearch":           {Name: "web_search"},
	"imageView":           {Name: "view_image"},
	"sleep":               {Name: "sleep"},
}

func mcpToolName(server, tool string) string { return "mcp__" + server + "__" + tool }

// reportTool reports an item if it is a tool call.
func (a *answer) reportTool(item item, started bool) {
	tool, isTool := ownTools[item.Type]
	if item.Type == "mcpToolCall" {
		tool.Name, isTool = mcpToolName(item.Server, item.Tool), true
		tool.SideEffects = !slices.Contains(a.readOnly, tool.Name)
	}
	if !isTool {
		return
	}
	tool.ID, tool.Status = item.ID, turn.ToolStarted
	if !a.calls[item.ID] {
		a.calls[item.ID], a.provisional = true, false
		a.stream.Tool(tool)
	}
	switch {
	case started:
		return
	case item.Status == "declined":
		tool.Status = turn.ToolDenied
	case item.Status == "failed":
		tool.Status = turn.ToolFailed
	default:
		tool.Status = turn.ToolCompleted
	}
	a.stream.Tool(tool)
}

// refusal matches what the model is told when it calls a tool that it lacks, directly or from a script, or one that
// the sandbox forbids.
var refusal = regexp.MustCompile(`unsupported (?:custom tool )?call|No execution environment|patch rejected|tools\.\w+ is not a function`)

// reportRefusedCalls finds, in the lines that the session file gained, the calls that Codex turned down before they
// became items. The protocol does not mention those.
func (a *answer) reportRefusedCalls(gained []byte) {
	names := map[string]string{}
	for line := range bytes.Lines(gained) {
		var record struct {
			Payload struct {
				Type, Name string
				CallID     string `json:"call_id"`
				Output     json.RawMessage
			}
		}
		if !bytes.Contains(line, []byte(`"call_id"`)) || json.Unmarshal(line, &record) != nil || a.calls[record.Payload.CallID] {
			continue
		}
		switch call := record.Payload; {
		case strings.HasSuffix(call.Type, "_call"):
			names[call.CallID] = call.Name
		case names[call.CallID] != "" && refusal.Match(call.Output):
			a.calls[call.CallID] = true
			a.stream.Tool(turn.Tool{ID: call.CallID, Name: names[call.CallID], Status: turn.ToolStarted})
			a.stream.Tool(turn.Tool{ID: call.CallID, Name: names[call.CallID], Status: turn.ToolDenied})
		}
	}
}
