// Package anthropic is the provider for Anthropic's Messages API, and for any server that speaks it.
package anthropic

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// ID is the provider that needs no config but ANTHROPIC_API_KEY.
const ID = "anthropic"

// defaultMaxTokens is within every current model's limit. The API has no default of its own.
const defaultMaxTokens = 32_000

// Backend returns a provider with the given id.
func Backend(id string, api backends.API) backends.Backend {
	return hosted.Vendor{
		ID: ID, URL: "https://api.anthropic.com", Ask: ask,
		KeyVariable: "ANTHROPIC_API_KEY", URLVariable: "ANTHROPIC_BASE_URL",
	}.Backend(id, api)
}

type request struct {
	Model     string    `json:"model"`
	MaxTokens int       `json:"max_tokens"`
	System    []block   `json:"system,omitempty"`
	Messages  []message `json:"messages"`
	Stream    bool      `json:"stream"`
}

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

type block struct {
	Type   string      `json:"type"`
	Text   string      `json:"text,omitempty"`
	Source imageSource `json:"source,omitzero"`
}

type imageSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

func newRequest(call *hosted.Call) request {
	var messages []message
	for _, earlier := range call.Prompt.History {
		blocks := textBlocks(earlier.Content)
		if blocks != nil {
			messages = append(messages, message{Role: string(earlier.Role), Content: blocks})
		}
	}
	var blocks []block
	for _, image := range call.Prompt.Images {
		source := imageSource{Type: "base64", MediaType: image.MimeType, Data: image.Data}
		blocks = append(blocks, block{Type: "image", Source: source})
	}
	return request{
		Model: call.Model, MaxTokens: cmp.Or(call.MaxTokens, defaultMaxTokens), System: textBlocks(call.System),
		Messages: append(messages, message{Role: "user", Content: append(blocks, textBlocks(call.Prompt.Text)...)}),
		Stream:   true,
	}
}

// textBlocks leaves out blank text, which the API refuses.
func textBlocks(text string) []block {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return []block{{Type: "text", Text: text}}
}

func ask(ctx context.Context, call *hosted.Call) (turn.Usage, error) {
	reply := reply{stream: call.Stream}
	err := call.ReadEvents(ctx, hosted.Request{
		URL: call.Root(), Path: "v1/messages", Body: newRequest(call),
		Headers: map[string]string{"Anthropic-Version": "2023-06-01", "X-Api-Key": call.Key},
	}, reply.read)
	if err != nil || reply.stopReason == "" {
		return turn.Usage{}, cmp.Or(err, hosted.ErrCut)
	}
	return reply.usage, nil
}

// reply follows the events of one message.
type reply struct {
	stream     *backends.Stream
	usage      turn.Usage
	stopReason string
}

func (r *reply) read(event gjson.Result) error {
	switch event.Get("type").Str {
	case "message_start":
		// A gateway that retries the request starts the message again.
		r.stream.Discard()
		r.stopReason = ""
		r.count(event.Get("message.usage"))
	case "content_block_start":
		r.readContent(event.Get("content_block"))
	case "content_block_delta":
		r.readContent(event.Get("delta"))
	case "message_delta":
		r.count(event.Get("usage"))
		reason := event.Get("delta.stop_reason").Str
		if reason != "" {
			r.stopReason = reason
			return hosted.CheckEnding(reason)
		}
	case "message_stop":
		return hosted.Done
	}
	return nil
}

// readContent takes the start of a block, or a delta to one.
func (r *reply) readContent(content gjson.Result) {
	switch content.Get("type").Str {
	case "text", "text_delta", "":
		r.stream.Delta(content.Get("text").Str)
	case "thinking", "thinking_delta":
		r.stream.Thinking(content.Get("thinking").Str)
	}
}

// count records an event's usage. Its numbers are totals so far, and it may leave some of them out.
func (r *reply) count(usage gjson.Result) {
	r.usage = turn.Usage{
		Input:      cmp.Or(usage.Get("input_tokens").Int(), r.usage.Input),
		Output:     cmp.Or(usage.Get("output_tokens").Int(), r.usage.Output),
		CacheRead:  cmp.Or(usage.Get("cache_read_input_tokens").Int(), r.usage.CacheRead),
		CacheWrite: cmp.Or(usage.Get("cache_creation_input_tokens").Int(), r.usage.CacheWrite),
	}
	r.stream.Usage(r.usage)
}
