package ollama

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

type request struct {
	Model    string    `json:"model"`
	Messages []message `json:"messages"`
	Stream   bool      `json:"stream"`
	// Truncate and Shift are sent as false. If true, the server would drop the oldest text to make room, before and
	// during the answer.
	Truncate bool            `json:"truncate"`
	Shift    bool            `json:"shift"`
	Options  options         `json:"options"`
	Tools    []tool          `json:"tools,omitempty"`
	Schema   json.RawMessage `json:"format,omitempty"`
	// Think is true, false or a level.
	Think json.RawMessage `json:"think,omitempty"`
}

type options struct {
	ContextWindow int `json:"num_ctx"`
	MaxTokens     int `json:"num_predict,omitempty"`
	hosted.Sampling
}

type tool struct {
	Type     string        `json:"type"`
	Function turn.Function `json:"function"`
}

type message struct {
	Role     string     `json:"role"`
	Content  string     `json:"content"`
	Images   [][]byte   `json:"images,omitempty"`
	Calls    []toolCall `json:"tool_calls,omitempty"`
	ToolName string     `json:"tool_name,omitempty"`
	CallID   string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string         `json:"id"`
	Function calledFunction `json:"function"`
}

type calledFunction struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func newRequest(call *hosted.Call) request {
	body := request{
		Model: call.Model.Name, Messages: messagesOf(call), Stream: true, Schema: call.Setup.Schema,
		Options: options{
			ContextWindow: cmp.Or(call.Model.ContextWindow, defaultContextWindow), MaxTokens: call.Model.MaxTokens,
			Sampling: hosted.Sampling(call.Setup.Sampling),
		},
	}
	if call.Setup.Choice.Mode != turn.ChoiceNone {
		for _, function := range call.Setup.Functions {
			function.Parameters = hosted.Parameters(function)
			body.Tools = append(body.Tools, tool{Type: "function", Function: function})
		}
	}
	switch level := call.Setup.Think; {
	case level == "":
	case hasLevels(call.Model):
		level = hosted.NearestLevel(level, turn.ThinkLow, turn.ThinkMedium, turn.ThinkHigh)
		body.Think = strconv.AppendQuote(nil, string(level))
	default:
		body.Think = strconv.AppendBool(nil, level != turn.ThinkOff)
	}
	return body
}

func messagesOf(call *hosted.Call) (messages []message) {
	if call.Setup.System != "" {
		messages = append(messages, message{Role: "system", Content: call.Setup.System})
	}
	for _, said := range call.Messages {
		for _, result := range said.Results {
			text := backends.ResultText(result.ToolResult)
			messages = append(messages, message{Role: "tool", Content: text, ToolName: result.Name, CallID: result.ID})
		}
		if said.OnlyResults() {
			continue
		}
		next := message{Role: string(said.Role), Content: said.Text}
		for _, image := range said.Images {
			next.Images = append(next.Images, image.Data)
		}
		for _, made := range said.Calls {
			next.Calls = append(next.Calls,
				toolCall{ID: made.ID, Function: calledFunction{Name: made.Name, Arguments: made.Arguments}})
		}
		messages = append(messages, next)
	}
	return messages
}
