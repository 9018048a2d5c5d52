package turn

import "slices"

// ToolStatus is how far a tool call has come.
type ToolStatus string

// A call is reported once as started, and once more with one of the other statuses.
const (
	ToolStarted   ToolStatus = "started"
	ToolCompleted ToolStatus = "completed"
	ToolFailed    ToolStatus = "failed"
	ToolDenied    ToolStatus = "denied"
)

// Tool is one tool call by the model.
type Tool struct {
	ID     string     `json:"id,omitempty"`
	Name   string     `json:"name"`
	Status ToolStatus `json:"status"`
	// SideEffects marks a write, exec or MCP tool, other than the bridge's read-only ones.
	SideEffects bool `json:"sideEffects,omitempty"`
	// Input is what the call was asked to do: its command, its path with any diff on the lines below, or its arguments.
	// Output is what a call that has ended gave back. Both lose their middle if they are long.
	Input  string `json:"input,omitempty"`
	Output string `json:"output,omitempty"`
}

// toolsKept is how many tool calls of any kind an attempt records. After those, it records up to as many more that were
// denied or have side effects.
const toolsKept = 16

// RecordTool adds a tool event to an attempt's list of calls, and returns the list. The event that ends a call replaces
// the one that started it.
func RecordTool(calls []Tool, call Tool) []Tool {
	start := slices.IndexFunc(calls, func(kept Tool) bool {
		return kept.ID == call.ID && kept.Name == call.Name && kept.Status == ToolStarted
	})
	important := call.SideEffects || call.Status == ToolDenied
	switch {
	case start >= 0:
		calls[start] = call
	case len(calls) < toolsKept || important && len(calls) < 2*toolsKept:
		calls = append(calls, call)
	}
	return calls
}
