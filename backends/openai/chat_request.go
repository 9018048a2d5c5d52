package openai

import (
	"encoding/json"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// chatRequest has no stop texts. The API would not say whether the answer ended at one, so the Stream applies them.
type chatRequest struct {
	Model         string        `json:"model"`
	Messages      []chatMessage `json:"messages"`
	Stream        bool          `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int                  `json:"max_tokens,omitempty"`
	MaxCompletionTokens int                  `json:"max_completion_tokens,omitempty"`
	Tools               []chatTool           `json:"tools,omitempty"`
	Choice              toolChoice[chatTool] `json:"tool_choice,omitzero"`
	Format              chatFormat           `json:"response_format,omitzero"`
	Effort              string               `json:"reasoning_effort,omitempty"`
	hosted.Sampling
}

type chatTool struct {
	Type     string        `json:"type"`
	Function turn.Function `json:"function"`
}

type chatFormat struct {
	Type   string       `json:"type"`
	Schema strictSchema `json:"json_schema"`
}

type chatMessage struct {
	Role      string            `json:"role"`
	Content   content[chatPart] `json:"content"`
	Calls     []chatCall        `json:"tool_calls,omitempty"`
	CallID    string            `json:"tool_call_id,omitempty"`
	Reasoning string            `json:"reasoning_content,omitempty"`
}

type chatPart struct {
	Type  string     `json:"type"`
	Text  string     `json:"text,omitempty"`
	Image chatImage  `json:"image_url,omitzero"`
	File  inlineFile `json:"file,omitzero"`
}

type chatImage struct {
	URL string `json:"url"`
}

type chatCall struct {
	ID       string          `json:"id"`
	Type     string          `json:"type"`
	Function calledFunction  `json:"function"`
	Extra    json.RawMessage `json:"extra_content,omitempty"`
}

type calledFunction struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// unsignedCall is Google's mark for a call whose reasoning is not at hand.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

func newChatRequest(call *hosted.Call) chatRequest {
	model, setup := call.Model, call.Setup
	chosen := chatTool{Type: "function", Function: turn.Function{Name: setup.Choice.Name}}
	request := chatRequest{
		Model: model.Name, Messages: chatMessages(call), Stream: true, Effort: effortOf(model, setup.Think),
		Choice: newChoice(setup.Choice, chosen), Sampling: hosted.Sampling(setup.Sampling),
	}
	request.StreamOptions.IncludeUsage = true
	// OpenAI's reasoning models refuse the old name, and many compatible servers ignore the new one.
	field := model.Declared.MaxTokensField
	if field == "max_completion_tokens" || field == "" && (model.AtVendor || familyOf(model).efforts != nil) {
		request.MaxCompletionTokens = model.MaxTokens
	} else {
		request.MaxTokens = model.MaxTokens
	}
	for _, function := range setup.Functions {
		function.Parameters = hosted.Parameters(function)
		request.Tools = append(request.Tools, chatTool{Type: "function", Function: function})
	}
	if setup.Schema != nil {
		request.Format = chatFormat{Type: "json_schema", Schema: newStrictSchema(setup.Schema)}
	}
	return request
}

func chatMessages(call *hosted.Call) (messages []chatMessage) {
	server := serverOf(call.Model)
	add := func(role, text, callID string) {
		messages = append(messages, chatMessage{Role: role, Content: content[chatPart]{text: text}, CallID: callID})
	}
	if call.Setup.System != "" {
		add("system", call.Setup.System, "")
	}
	for _, said := range call.Messages {
		for _, result := range said.Results {
			add("tool", backends.ResultText(result.ToolResult), result.ID)
		}
		if said.OnlyResults() {
			continue
		}
		if len(said.Results) > 0 && server.wantsReplyToResults {
			add("assistant", "I have the results.", "")
		}
		messages = append(messages, newChatMessage(said, server))
	}
	return messages
}

func newChatMessage(said hosted.Message, server server) chatMessage {
	message := chatMessage{Role: string(said.Role), Content: chatContent(said)}
	for _, made := range said.Calls {
		call := chatCall{
			ID: made.ID, Type: "function", Function: calledFunction{Name: made.Name, Arguments: string(made.Arguments)},
		}
		if server.wantsSignature {
			call.Extra = []byte(unsignedCall)
		}
		if server.wantsReasoning {
			message.Reasoning = " "
		}
		message.Calls = append(message.Calls, call)
	}
	return message
}

func chatContent(said hosted.Message) content[chatPart] {
	var parts []chatPart
	if said.HasMedia() && said.Text != "" {
		parts = append(parts, chatPart{Type: "text", Text: said.Text})
	}
	for _, image := range said.Images {
		parts = append(parts, chatPart{Type: "image_url", Image: chatImage{URL: dataURL(image.MimeType, image.Data)}})
	}
	for _, pdf := range said.PDFs {
		parts = append(parts, chatPart{Type: "file", File: newInlineFile(pdf)})
	}
	return content[chatPart]{text: said.Text, parts: parts}
}
