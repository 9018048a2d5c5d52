package output

import (
	"cmp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// harmlessTools are Codex's and Gemini's own tools that change nothing.
var harmlessTools = []string{
	"web_search", "read_file", "read_many_files", "list_directory", "glob", "grep_search",
	"google_web_search", "web_fetch",
}

// toolReporter passes tool calls on to the stream, and sees to it that each one that starts also ends.
type toolReporter struct {
	// readOnly names the MCP tools without side effects.
	readOnly []string
	// started holds the ids of the open calls, oldest first.
	started []string
	// ended holds the ids of the calls that have ended, so that a second record of one is not another call.
	ended map[string]bool
}

func (t *toolReporter) report(call turn.Tool, stream *backends.Stream) {
	switch {
	case call.Status == turn.ToolStarted:
		t.started = append(t.started, call.ID)
	case t.endEarlierCall(call, stream):
		return
	default:
		t.noteEnded(call.ID)
	}
	call.Name = cmp.Or(call.Name, "tool")
	call.SideEffects = !slices.Contains(harmlessTools, call.Name) && !slices.Contains(t.readOnly, call.Name)
	stream.Tool(call)
}

// endEarlierCall ends the call that an end belongs to. It returns false if the end is a whole call of its own.
func (t *toolReporter) endEarlierCall(end turn.Tool, stream *backends.Stream) bool {
	if t.end(end.ID, end, stream) || t.ended[end.ID] && end.Name == "" {
		return true
	}
	if end.Name == "" {
		if end.Input == "" && len(t.started) == 1 {
			return t.end(t.started[0], end, stream)
		}
		return end.Input == "" && t.endAll(end.Status, stream)
	}
	if end.ID != "" && end.Input != "" {
		return false
	}
	for _, id := range t.started {
		if open, ok := stream.OpenTool(id); ok && open.Name == end.Name {
			return t.end(id, end, stream)
		}
	}
	return false
}

// end gives an open call the status and the output of its end.
func (t *toolReporter) end(id string, end turn.Tool, stream *backends.Stream) (wasOpen bool) {
	call, wasOpen := stream.OpenTool(id)
	if wasOpen {
		// The stream keeps the input from the call's start.
		call.Status, call.Input, call.Output = end.Status, "", end.Output
		stream.Tool(call)
		t.noteEnded(id)
		t.started = slices.DeleteFunc(t.started, func(started string) bool { return started == id })
	}
	return wasOpen
}

// endAll ends the open calls, and reports whether there were any.
func (t *toolReporter) endAll(status turn.ToolStatus, stream *backends.Stream) (anyOpen bool) {
	started := t.started
	t.started = nil
	for _, id := range started {
		anyOpen = t.end(id, turn.Tool{Status: status}, stream) || anyOpen
	}
	return anyOpen
}

func (t *toolReporter) noteEnded(id string) {
	if t.ended == nil {
		t.ended = map[string]bool{}
	}
	t.ended[id] = id != ""
}
