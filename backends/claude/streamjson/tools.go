package streamjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

var (
	// claudeReadOnlyTools are the tools of Claude Code that change nothing.
	claudeReadOnlyTools = []string{"Read", "Glob", "Grep", "Skill", "ToolSearch", "TodoWrite", "WebFetch", "WebSearch"}
	cursorReadOnlyTools = []string{"read", "ls", "glob", "grep"}
)

// ToolName returns the name that Claude Code gives an MCP server's tool.
func ToolName(server, tool string) string { return "mcp__" + server + "__" + tool }

// trackTools reports the calls in a line, whether the turn, a sub-agent or a background task made them.
func (p *Parser) trackTools(line *outputLine, stream *backends.Stream) {
	switch {
	case line.Type == "system" && line.Subtype == "init":
		p.takeToolList(line, stream)
	case line.Type == "system" && line.Subtype == "permission_denied":
		p.denied = append(p.denied, line.ToolUseID)
	case line.Type == "tool_call":
		p.cursorTool(line, stream)
	}
	for _, block := range line.Message.Content {
		call := p.batch.find(cmp.Or(block.ID, block.ToolUseID))
		switch {
		case call != nil && call.IsFunction:
			reportIfRefused(*call, block, stream)
		case block.Type == "tool_use":
			sideEffects := !p.harmless && p.mayChange(block.Name)
			p.startTool(turn.Tool{ID: block.ID, Name: block.Name, SideEffects: sideEffects}, block.Input, stream)
		case block.Type == "tool_result":
			p.endTool(line, block, stream)
		}
	}
}

func (p *Parser) endTool(line *outputLine, result contentBlock, stream *backends.Stream) {
	tool, open := stream.OpenTool(result.ToolUseID)
	if !open {
		return
	}
	status, ran := line.toolStatus(result)
	if slices.Contains(p.denied, result.ToolUseID) {
		status, ran = turn.ToolDenied, false
	}
	tool.Status, tool.Output = status, describeOutput(result.Content)
	stream.Tool(tool)
	if ran {
		p.reportIfTurnedOff(tool.Name, stream)
	}
}

// reportIfRefused reports a function's call that Claude has answered by itself, as it does when a hook blocks it.
func reportIfRefused(call Call, block contentBlock, stream *backends.Stream) {
	if block.Type == "tool_result" && !call.Delivered {
		stream.Tool(turn.Tool{
			ID: call.ID, Name: call.Name, Status: turn.ToolDenied,
			Input: string(call.Arguments), Output: describeOutput(block.Content),
		})
	}
}

func (p *Parser) takeToolList(line *outputLine, stream *backends.Stream) {
	p.isClaudeCode = line.Version != ""
	p.hasShell = slices.Contains(line.Tools, "Bash")
	p.harmless = line.Tools != nil && !slices.ContainsFunc(line.Tools, p.mayChange)
	for _, tool := range line.Tools {
		p.reportIfTurnedOff(tool, stream)
	}
	for _, function := range p.Functions {
		if !slices.Contains(line.Tools, function) {
			p.missing = function
		}
	}
	for _, server := range line.Servers {
		if server.Status == "failed" {
			stream.LackServer(server.Name, "it did not connect")
		}
	}
}

func (p *Parser) reportIfTurnedOff(tool string, stream *backends.Stream) {
	if p.TurnedOff != nil && p.TurnedOff(tool) {
		p.mayHaveMissedCall = true
		stream.ToolIsOn(tool)
	}
}

func (p *Parser) mayChange(tool string) bool {
	// Loading a skill runs the shell commands in its text.
	if tool == "Skill" && p.hasShell {
		return true
	}
	return !slices.Contains(claudeReadOnlyTools, tool) && !slices.Contains(p.ReadOnly, tool) &&
		!slices.Contains(p.Functions, tool)
}

func (p *Parser) startTool(tool turn.Tool, input json.RawMessage, stream *backends.Stream) {
	tool.Status = turn.ToolStarted
	tool.Input = DescribeInput(tool.Name, input)
	p.calls = append(p.calls, cmp.Or(tool.ID, tool.Name))
	stream.Tool(tool)
}

// endOpenTools ends the calls whose result never came, since an open call keeps the watchdog paused.
func (p *Parser) endOpenTools(stream *backends.Stream) {
	for _, id := range p.calls {
		if slices.Contains(p.denied, id) {
			stream.EndTool(id, turn.ToolDenied)
		}
		stream.EndTool(id, turn.ToolFailed)
	}
	p.calls, p.denied = nil, nil
}

// toolStatus returns how a call ended, and whether it is known to have run. A call can fail without running.
func (l *outputLine) toolStatus(result contentBlock) (status turn.ToolStatus, ran bool) {
	var decision toolDecision
	at := slices.IndexFunc(l.Decisions, func(other toolDecision) bool { return other.ID == result.ToolUseID })
	if at >= 0 {
		decision = l.Decisions[at]
	}
	switch {
	case !result.IsError:
		return turn.ToolCompleted, true
	case decision.Permission.Decision == "accept" || bytes.HasPrefix(result.Content, []byte(`"Exit code `)):
		return turn.ToolFailed, true
	case decision.Permission.Decision == "reject" || decision.InputInvalid,
		bytes.HasPrefix(result.Content, []byte(`"<tool_use_error>Error: No such tool available`)):
		return turn.ToolDenied, false
	default:
		return turn.ToolFailed, false
	}
}

// cursorTool reads cursor-agent's line, in which a key such as shellToolCall names the tool.
func (p *Parser) cursorTool(line *outputLine, stream *backends.Stream) {
	name := "tool"
	var call cursorCall
	for key, value := range line.Call {
		if kind, isCall := strings.CutSuffix(key, "ToolCall"); isCall {
			name, call = kind, value
		}
	}
	tool := turn.Tool{ID: line.CallID, Name: name, SideEffects: !slices.Contains(cursorReadOnlyTools, name)}
	if line.Subtype == "started" {
		p.startTool(tool, call.Args, stream)
		return
	}
	tool.Status = turn.ToolCompleted
	if len(call.Result) > 0 && call.Result["success"] == nil {
		tool.Status = turn.ToolFailed
	}
	for _, output := range call.Result {
		tool.Output = string(output)
	}
	stream.Tool(tool)
}
