package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// AnyObject is the schema of an API's JSON mode.
const AnyObject = `{"type":"object"}`

// NewCall returns a call that a caller has sent back. Empty arguments are the empty object.
func NewCall(id, name, arguments string) (turn.ToolCall, error) {
	if arguments = strings.TrimSpace(arguments); arguments == "" || arguments == "null" {
		arguments = "{}"
	}
	call := turn.ToolCall{ID: id, Name: name, Arguments: json.RawMessage(arguments)}
	switch {
	case id == "" || name == "":
		return call, errors.New("has a tool call that lacks its id or its name")
	case arguments[0] != '{' || !json.Valid(call.Arguments):
		return call, fmt.Errorf("has the tool call %.80q, whose arguments are not a JSON object", id)
	default:
		return call, nil
	}
}

// canonical returns JSON in a form that survives being parsed and written again in any language: with sorted keys,
// one spelling of each string, and numbers as precise as JavaScript's.
func canonical(text json.RawMessage) string {
	var value any
	if json.Unmarshal(text, &value) != nil {
		return string(text)
	}
	written, _ := json.Marshal(value) // What was decoded from JSON can be encoded.
	return string(written)
}
