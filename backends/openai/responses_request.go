package openai

import (
	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// leastOutputTokens is the lowest limit that the API takes.
const leastOutputTokens = 16

type responsesRequest struct {
	Model        string      `json:"model"`
	Instructions string      `json:"instructions,omitempty"`
	Input        []inputItem `json:"input"`
	Stream       bool        `json:"stream"`
	// Store is sent as false. By default the vendor would keep a copy that forgetting a conversation cannot reach.
	Store           bool                      `json:"store"`
	MaxOutputTokens int                       `json:"max_output_tokens,omitempty"`
	Tools           []responsesTool           `json:"tools,omitempty"`
	Choice          toolChoice[namedFunction] `json:"tool_choice,omitzero"`
	hosted.Sampling
	Reasoning struct {
		Effort string `json:"effort"`
	} `json:"reasoning,omitzero"`
	Text struct {
		Format textFormat `json:"format"`
	} `json:"text,omitzero"`
}

type responsesTool struct {
	Type string `json:"type"`
	turn.Function
	// Strict is sent as false. By default the API would make every optional parameter a required one.
	Strict bool `json:"strict"`
}

type namedFunction struct {
	Type string `json:"type"`
	Name string `json:"name"`
}

type textFormat struct {
	Type string `json:"type"`
	strictSchema
}

// inputItem is a message, a call or a result.
type inputItem struct {
	Type      string              `json:"type,omitempty"`
	Role      turn.Role           `json:"role,omitempty"`
	Content   *content[inputPart] `json:"content,omitempty"`
	CallID    string              `json:"call_id,omitempty"`
	Name      string              `json:"name,omitempty"`
	Arguments string              `json:"arguments,omitempty"`
	Output    *string             `json:"output,omitempty"`
}

type inputPart struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
	inlineFile
}

func newResponsesRequest(call *hosted.Call) responsesRequest {
	setup := call.Setup
	request := responsesRequest{
		Model: call.Model.Name, Instructions: setup.System, Input: inputItems(call.Messages), Stream: true,
		Choice:   newChoice(setup.Choice, namedFunction{Type: "function", Name: setup.Choice.Name}),
		Sampling: hosted.Sampling(setup.Sampling),
	}
	request.Reasoning.Effort = effortOf(call.Model, setup.Think)
	if call.Model.MaxTokens > 0 {
		request.MaxOutputTokens = max(call.Model.MaxTokens, leastOutputTokens)
	}
	for _, function := range setup.Functions {
		function.Parameters = hosted.Parameters(function)
		request.Tools = append(request.Tools, responsesTool{Type: "function", Function: function})
	}
	if setup.Schema != nil {
		request.Text.Format = textFormat{Type: "json_schema", strictSchema: newStrictSchema(setup.Schema)}
	}
	return request
}

func inputItems(messages []hosted.Message) (items []inputItem) {
	for _, said := range messages {
		for _, result := range said.Results {
			output := backends.ResultText(result.ToolResult)
			items = append(items, inputItem{Type: "function_call_output", CallID: result.ID, Output: &output})
		}
		if said.Text != "" || said.HasMedia() {
			items = append(items, inputItem{Role: said.Role, Content: new(inputContent(said))})
		}
		for _, made := range said.Calls {
			items = append(items,
				inputItem{Type: "function_call", CallID: made.ID, Name: made.Name, Arguments: string(made.Arguments)})
		}
	}
	return items
}

func inputContent(said hosted.Message) content[inputPart] {
	var parts []inputPart
	if said.HasMedia() && said.Text != "" {
		parts = append(parts, inputPart{Type: "input_text", Text: said.Text})
	}
	for _, image := range said.Images {
		parts = append(parts,
			inputPart{Type: "input_image", ImageURL: dataURL(image.MimeType, image.Data), Detail: "auto"})
	}
	for _, pdf := range said.PDFs {
		parts = append(parts, inputPart{Type: "input_file", inlineFile: newInlineFile(pdf)})
	}
	return content[inputPart]{text: said.Text, parts: parts}
}
