package turn

import (
	"encoding/json"
	"errors"
)

// Function is a tool that the caller defines and runs. The model can only ask for a call.
type Function struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Parameters is the JSON Schema of the arguments, which are an object. Without it, any object will do.
	Parameters json.RawMessage `json:"parameters,omitempty"`
}

// ToolCall is the model's request to run a Function.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is a JSON object.
	Arguments json.RawMessage `json:"arguments"`
}

// ToolResult is the caller's answer to the ToolCall with this ID.
type ToolResult struct {
	ID      string `json:"id"`
	Content string `json:"content"`
	IsError bool   `json:"isError,omitempty"`
}

// ChoiceMode says whether the model may, or must, call a function. The empty one is ChoiceAuto.
type ChoiceMode string

// The modes of a ToolChoice.
const (
	ChoiceAuto     ChoiceMode = "auto"
	ChoiceNone     ChoiceMode = "none"
	ChoiceRequired ChoiceMode = "required"
)

// ToolChoice is a mode, or else the name of the one function that the model must call. In JSON it is the mode as a
// string, or {"name": ...}.
type ToolChoice struct {
	Mode ChoiceMode
	Name string
}

// Forced reports whether an answer without a call is a failure.
func (c ToolChoice) Forced() bool { return c.Mode == ChoiceRequired || c.Name != "" }

type namedChoice struct {
	Name string `json:"name"`
}

// MarshalJSON implements json.Marshaler.
func (c ToolChoice) MarshalJSON() ([]byte, error) {
	if c.Name != "" {
		return json.Marshal(namedChoice{Name: c.Name})
	}
	return json.Marshal(c.Mode)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *ToolChoice) UnmarshalJSON(data []byte) error {
	*c = ToolChoice{}
	if json.Unmarshal(data, &c.Mode) == nil {
		return nil
	}
	named, err := Decode[namedChoice](data)
	if err != nil || named.Name == "" {
		return errors.New(`toolChoice must be "auto", "none", "required" or {"name": "a tool's name"}`)
	}
	c.Name = named.Name
	return nil
}
