package openai

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

type responsesRequest struct {
	Model        string    `json:"model"`
	Instructions string    `json:"instructions,omitempty"`
	Input        []message `json:"input"`
	Stream       bool      `json:"stream"`
	// Store is sent as false. By default the vendor would keep a copy that forgetting a conversation cannot reach.
	Store           bool `json:"store"`
	MaxOutputTokens int  `json:"max_output_tokens,omitempty"`
}

type inputPart struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
}

func responsesPrompt(prompt backends.Prompt) message {
	if len(prompt.Images) == 0 {
		return message{Role: "user", Content: prompt.Text}
	}
	var parts []inputPart
	if prompt.Text != "" {
		parts = append(parts, inputPart{Type: "input_text", Text: prompt.Text})
	}
	for _, image := range prompt.Images {
		parts = append(parts, inputPart{Type: "input_image", ImageURL: dataURL(image), Detail: "auto"})
	}
	return message{Role: "user", Content: parts}
}

func askResponses(ctx context.Context, call *hosted.Call) (turn.Usage, error) {
	request := hosted.Request{URL: call.URL, Path: "responses", Headers: call.Bearer(), Body: responsesRequest{
		Model: call.Model, Instructions: call.System, Input: append(history(call.Prompt), responsesPrompt(call.Prompt)),
		Stream: true, MaxOutputTokens: call.MaxTokens,
	}}
	reply := responsesReply{stream: call.Stream}
	if err := call.ReadEvents(ctx, request, reply.read); err != nil {
		return turn.Usage{}, err
	}
	if !reply.completed {
		return turn.Usage{}, hosted.ErrCut
	}
	return reply.usage, nil
}

// responsesReply follows the events of one response.
type responsesReply struct {
	stream    *backends.Stream
	usage     turn.Usage
	completed bool
}

func (r *responsesReply) read(event gjson.Result) error {
	switch event.Get("type").Str {
	case "response.output_text.delta":
		r.stream.Delta(event.Get("delta").Str)
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		r.stream.Thinking(event.Get("delta").Str)
	case "response.refusal.done":
		return hosted.Refused(event.Get("refusal").Str)
	case "response.output_item.done":
		return r.readItem(event.Get("item"))
	case "response.failed":
		return hosted.Failure(0, cmp.Or(event.Get("response.error").Raw, "the response failed"))
	case "response.completed", "response.incomplete":
		return r.end(event)
	}
	return nil
}

// readItem takes a finished item, whose text a server may not have sent as deltas.
func (r *responsesReply) readItem(item gjson.Result) error {
	switch item.Get("type").Str {
	case "function_call", "custom_tool_call":
		return hosted.CheckEnding("tool_calls")
	case "message":
		var text strings.Builder
		for _, part := range item.Get("content").Array() {
			switch part.Get("type").Str {
			case "output_text":
				text.WriteString(part.Get("text").Str)
			case "refusal":
				return hosted.Refused(part.Get("refusal").Str)
			}
		}
		if cmp.Or(item.Get("role").Str, "assistant") != "assistant" {
			r.stream.Discard()
		} else if text.Len() > 0 {
			r.stream.Revise(text.String())
		}
		r.stream.Message()
	}
	return nil
}

func (r *responsesReply) end(event gjson.Result) error {
	response := event.Get("response")
	tokens := func(path string) int64 { return response.Get("usage." + path).Int() }
	r.usage = usageOf(tokens("input_tokens"), tokens("input_tokens_details.cached_tokens"), tokens("output_tokens"))
	r.stream.Usage(r.usage)
	if hosted.IsError(response.Get("error")) {
		return hosted.Failure(0, response.Get("error").Raw)
	}
	status := cmp.Or(response.Get("status").Str, strings.TrimPrefix(event.Get("type").Str, "response."))
	if err := hosted.CheckEnding(cmp.Or(response.Get("incomplete_details.reason").Str, status)); err != nil {
		return err
	}
	// A server that does not really stream sends its items only here.
	if !r.stream.HasText() {
		for _, item := range response.Get("output").Array() {
			if err := r.readItem(item); err != nil {
				return err
			}
		}
	}
	r.completed = true
	return hosted.Done
}
