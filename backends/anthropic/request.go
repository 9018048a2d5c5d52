package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

type request struct {
	Model       string       `json:"model"`
	MaxTokens   int          `json:"max_tokens"`
	System      []block      `json:"system,omitempty"`
	Messages    []message    `json:"messages"`
	Stream      bool         `json:"stream"`
	Tools       []tool       `json:"tools,omitempty"`
	Choice      toolChoice   `json:"tool_choice,omitzero"`
	Stop        []string     `json:"stop_sequences,omitempty"`
	Temperature *float64     `json:"temperature,omitempty"`
	TopP        *float64     `json:"top_p,omitempty"`
	TopK        *int         `json:"top_k,omitempty"`
	Thinking    thinking     `json:"thinking,omitzero"`
	Output      outputConfig `json:"output_config,omitzero"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema"`
}

type toolChoice struct {
	Type    string `json:"type"`
	Name    string `json:"name,omitempty"`
	OnlyOne bool   `json:"disable_parallel_tool_use,omitempty"`
}

type thinking struct {
	Type    string `json:"type"`
	Budget  int    `json:"budget_tokens,omitempty"`
	Display string `json:"display,omitempty"`
}

type outputConfig struct {
	Effort turn.Think   `json:"effort,omitempty"`
	Format outputFormat `json:"format,omitzero"`
}

type outputFormat struct {
	Type   string          `json:"type"`
	Schema json.RawMessage `json:"schema"`
}

type message struct {
	Role    turn.Role `json:"role"`
	Content []block   `json:"content"`
}

// block has the members of every type of block that is sent.
type block struct {
	Type    string          `json:"type"`
	Text    string          `json:"text,omitempty"`
	Source  source          `json:"source,omitzero"`
	Title   string          `json:"title,omitempty"`
	ID      string          `json:"id,omitempty"`
	Name    string          `json:"name,omitempty"`
	Input   json.RawMessage `json:"input,omitempty"`
	CallID  string          `json:"tool_use_id,omitempty"`
	Content string          `json:"content,omitempty"`
	IsError bool            `json:"is_error,omitempty"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

func newRequest(call *hosted.Call) request {
	setup := call.Setup
	body := request{
		Model: call.Model.Name, MaxTokens: maxTokens(call.Model), System: textBlocks(setup.System), Stream: true,
		Stop:        slices.DeleteFunc(slices.Clone(setup.Stop), isBlank), // The Stream applies the blank ones.
		Temperature: setup.Sampling.Temperature, TopP: setup.Sampling.TopP, TopK: setup.Sampling.TopK,
	}
	for _, said := range call.Messages {
		if blocks := blocksOf(said); blocks != nil {
			body.Messages = append(body.Messages, message{Role: said.Role, Content: blocks})
		}
	}
	body.Tools, body.Choice = toolsOf(call)
	body.Thinking, body.Output.Effort = thinkingOf(call)
	if setup.Schema != nil {
		body.Output.Format = outputFormat{Type: "json_schema", Schema: setup.Schema}
	}
	return body
}

func blocksOf(said hosted.Message) (blocks []block) {
	for _, result := range said.Results {
		content := result.Content
		if result.IsError && isBlank(content) {
			content = "Error" // The API refuses an error without a text.
		}
		blocks = append(blocks,
			block{Type: "tool_result", CallID: result.ID, Content: content, IsError: result.IsError})
	}
	for _, file := range said.PDFs {
		blocks = append(blocks, block{
			Type: "document", Title: file.Name,
			Source: source{Type: "base64", MediaType: "application/pdf", Data: file.Data},
		})
	}
	for _, image := range said.Images {
		blocks = append(blocks, block{
			Type: "image", Source: source{Type: "base64", MediaType: image.MimeType, Data: image.Data},
		})
	}
	blocks = append(blocks, textBlocks(said.Text)...)
	for _, call := range said.Calls {
		blocks = append(blocks, block{Type: "tool_use", ID: call.ID, Name: call.Name, Input: call.Arguments})
	}
	return blocks
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// textBlocks leaves out blank text, which the API refuses.
func textBlocks(text string) []block {
	if isBlank(text) {
		return nil
	}
	return []block{{Type: "text", Text: text}}
}

func toolsOf(call *hosted.Call) (tools []tool, choice toolChoice) {
	functions, asked := call.Setup.Functions, call.Setup.Choice
	if len(functions) == 0 {
		// Some servers refuse earlier calls in a request that has no tools. So one is named, and ruled out.
		at := slices.IndexFunc(call.Messages, func(said hosted.Message) bool { return len(said.Calls) > 0 })
		if at < 0 {
			return nil, toolChoice{}
		}
		functions, asked.Mode = []turn.Function{{Name: call.Messages[at].Calls[0].Name}}, turn.ChoiceNone
	}
	for _, function := range functions {
		tools = append(tools,
			tool{Name: function.Name, Description: function.Description, Schema: hosted.Parameters(function)})
	}
	choice = toolChoice{Type: string(cmp.Or(asked.Mode, turn.ChoiceAuto)), Name: asked.Name}
	switch {
	case asked.Name != "":
		choice.Type = "tool"
	case asked.Mode == turn.ChoiceRequired:
		choice.Type = "any"
	}
	parallel := call.Setup.Sampling.ParallelToolCalls
	choice.OnlyOne = parallel != nil && !*parallel && asked.Mode != turn.ChoiceNone
	return tools, choice
}
