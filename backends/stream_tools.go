package backends

import (
	"cmp"
	"fmt"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/turn"
)

// maxToolTextBytes bounds what is kept of a call's input and of its output, each of which may be a whole file.
const maxToolTextBytes = 2000

// Tool reports a tool call. The watchdog is paused from the status ToolStarted until another status with the same ID.
// So report a call that is already over with its final status alone. Give Input and Output whole: the Stream hides
// their secrets and cuts them.
func (s *Stream) Tool(tool turn.Tool) {
	tool.SideEffects = tool.SideEffects && tool.Status != turn.ToolDenied
	tool.Input, tool.Output = s.excerpt(tool.Input), s.excerpt(tool.Output)
	s.record(0, 0, func() {
		call := cmp.Or(tool.ID, tool.Name)
		if tool.Status == turn.ToolStarted {
			s.openTools[call] = tool
		} else {
			tool.Input = cmp.Or(tool.Input, s.openTools[call].Input)
			delete(s.openTools, call)
		}
		s.watchdog.pause("tool "+call, tool.Status == turn.ToolStarted)
		s.send(turn.Event{Type: turn.EventTool, Tool: &tool})
	})
}

// excerpt returns the start and the end of a text. Secrets are hidden first, since half a secret would no longer be
// recognised.
func (s *Stream) excerpt(text string) string {
	if text == "" {
		return ""
	}
	return validUTF8(clip.Middle(s.redact(text), maxToolTextBytes))
}

// OpenTool returns the call with this ID, if it has started and not ended.
func (s *Stream) OpenTool(id string) (tool turn.Tool, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tool, open = s.openTools[id]
	return tool, open
}

// EndTool gives an open call its final status, and returns it. It does nothing if no such call is open.
func (s *Stream) EndTool(id string, status turn.ToolStatus) (tool turn.Tool, wasOpen bool) {
	tool, wasOpen = s.OpenTool(id)
	if wasOpen {
		tool.Status = status
		s.Tool(tool)
	}
	return tool, wasOpen
}

// AllToolsReported says that the run is ending, and provably made no tool call but those given to Tool.
// Without it, a failed run that had tools counts as having acted, and its turn is not run again.
func (s *Stream) AllToolsReported() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allToolsReported = s.allToolsReported || !s.closed
}

// ToolIsOn reports that the CLI has a tool which the policy turned off. The run is killed, and the worker withdraws
// the backend. Do not call it for a tool call that the CLI refused.
func (s *Stream) ToolIsOn(name string) { s.abort(ToolIsOn(s.provider, name)) }

// LackServer reports that the run goes on without an MCP server, which did not connect. The turn records it as a
// failed tool, and the worker soon replaces the process, so that the server is tried again.
func (s *Stream) LackServer(name, reason string) {
	reason = s.redact(reason)
	s.record(0, 0, func() {
		if _, told := s.lacking[name]; told {
			return
		}
		s.lacking = mapOver(s.lacking, map[string]string{name: reason})
		s.send(turn.Event{Type: turn.EventTool, Tool: &turn.Tool{Name: "mcp:" + name, Status: turn.ToolFailed}})
		s.sendText(turn.EventStatus, fmt.Sprintf("going on without MCP server %s: %.400s; "+
			"repair it, or disable it in mcp.servers or the workspace's .mcp.json", name, validUTF8(reason)))
	})
}

// RunSummary is what a Stream has learnt of a run, besides its answer.
type RunSummary struct {
	// Usage is the last that Stream.Usage was told.
	Usage turn.Usage
	// AllToolsReported says that the driver has called the method of that name.
	AllToolsReported bool
	// LackedServers holds the reason for each MCP server that the run went without.
	LackedServers map[string]string
}

// TakeSummary returns the summary of the Process.Run that has just ended. It clears AllToolsReported, because the
// worker may give the same Stream to a new process, which has to prove that for itself.
func (s *Stream) TakeSummary() RunSummary {
	s.mu.Lock()
	defer s.mu.Unlock()
	summary := RunSummary{AllToolsReported: s.allToolsReported, LackedServers: s.lacking, Usage: s.usage}
	s.allToolsReported = false
	return summary
}
