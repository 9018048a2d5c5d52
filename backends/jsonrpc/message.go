package jsonrpc

import (
	"bytes"
	"encoding/json"
)

// Message is one line from the CLI: a request, a notification, a response, or junk, which has only Line.
type Message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
	Line   []byte          `json:"-"`
}

// Parse reads one line of output.
func Parse(line []byte) Message {
	var message Message
	if err := json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &message); err != nil {
		message = Message{}
	}
	if string(message.ID) == "null" {
		message.ID = nil
	}
	message.Line = line
	return message
}

// IsRequest reports whether the CLI waits for a reply.
func (m Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether the message ends a request of ours.
func (m Message) IsResponse() bool {
	return m.Method == "" && m.ID != nil && (m.Result != nil || m.Error != nil)
}

// Error is the refusal of a request.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Empty encodes as an object without members, for params and results that must be present.
type Empty struct{}

type outgoing struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Result  any             `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}
