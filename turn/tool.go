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
	// Input is the start of what a call with side effects was asked to do: its command, path or arguments.
	Input string `json:"input,omitempty"`
}

// toolsKept is how many calls of any kind an attempt records. It records as many again of those that matter most.
const toolsKept = 16

// RecordTool adds a tool event to an attempt's calls, where an ending replaces its start.
func RecordTool(calls []Tool, call Tool) []Tool {
	start := slices.IndexFunc(calls, func(kept Tool) bool {
		return kept.ID == call.ID && kept.Name == call.Name && kept.Status == ToolStarted
	})
	matters := call.SideEffects || call.Status == ToolDenied
	switch {
	case start >= 0:
		calls[start] = call
	case len(calls) < toolsKept || matters && len(calls) < 2*toolsKept:
		calls = append(calls, call)
	}
	return calls
}
