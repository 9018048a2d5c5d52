// Package ollama is the provider for Ollama's own chat API. Ollama's compatible APIs cannot be told the size of the
// context, and drop the oldest messages of a request that does not fit without saying so.
package ollama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// defaultContextWindow is large enough for the longest system prompt that context files can make, and a conversation.
// Ollama's own default, as little as 4,096 tokens, is not. It is no larger, because the server reserves memory for the
// whole window.
const defaultContextWindow = 32_768

// Backend returns a provider with the given id.
func Backend(id string, api backends.API) backends.Backend {
	return hosted.Vendor{URL: "https://ollama.com", Ask: ask}.Backend(id, api)
}

type request struct {
	Model    string    `json:"model"`
	Messages []message `json:"messages"`
	Stream   bool      `json:"stream"`
	// Truncate and Shift are sent as false. If true, the server would drop the oldest text to make room, before and
	// during the answer.
	Truncate bool    `json:"truncate"`
	Shift    bool    `json:"shift"`
	Options  options `json:"options"`
}

type options struct {
	ContextWindow int `json:"num_ctx"`
	MaxTokens     int `json:"num_predict,omitempty"`
}

type message struct {
	Role    string   `json:"role"`
	Content string   `json:"content"`
	Images  [][]byte `json:"images,omitempty"`
}

func messagesOf(call *hosted.Call) (messages []message) {
	if call.System != "" {
		messages = append(messages, message{Role: "system", Content: call.System})
	}
	for _, earlier := range call.Prompt.History {
		messages = append(messages, message{Role: string(earlier.Role), Content: earlier.Content})
	}
	prompt := message{Role: "user", Content: call.Prompt.Text}
	for _, image := range call.Prompt.Images {
		prompt.Images = append(prompt.Images, image.Data)
	}
	return append(messages, prompt)
}

func ask(ctx context.Context, call *hosted.Call) (turn.Usage, error) {
	limits := options{ContextWindow: cmp.Or(call.ContextWindow, defaultContextWindow), MaxTokens: call.MaxTokens}
	reply := reply{stream: call.Stream, limits: limits}
	err := call.ReadLines(ctx, hosted.Request{
		URL: strings.TrimSuffix(call.Root(), "/api"), Path: "api/chat", Headers: call.Bearer(),
		Body: request{Model: call.Model, Messages: messagesOf(call), Stream: true, Options: limits},
	}, reply.read)
	if failure, ok := errors.AsType[*backends.Error](err); ok && failure.Class == turn.ClassContextOverflow {
		failure.Message += fmt.Sprintf("; the window is at most %d tokens, which the model's contextWindow under "+
			"models.providers can raise", limits.ContextWindow)
	}
	return reply.usage, err
}

// reply follows the lines of one answer.
type reply struct {
	stream *backends.Stream
	limits options
	usage  turn.Usage
}

func (r *reply) read(line gjson.Result) error {
	said := line.Get("message")
	if cmp.Or(said.Get("role").Str, "assistant") == "assistant" {
		r.stream.Thinking(said.Get("thinking").Str)
		r.stream.Delta(said.Get("content").Str)
	}
	// Ollama ends a message with "stop" even when it waits for a tool's result.
	if said.Get("tool_calls.0").Exists() {
		return hosted.CheckEnding("tool_calls")
	}
	if !line.Get("done").Bool() {
		return nil
	}
	r.usage = turn.Usage{Input: line.Get("prompt_eval_count").Int(), Output: line.Get("eval_count").Int()}
	r.stream.Usage(r.usage)
	reason := line.Get("done_reason").Str
	// Ollama gives the same reason for a full context window as for the limit on the answer's length.
	if backends.EndsAtLength(reason) && r.usage.Input+r.usage.Output >= int64(r.limits.ContextWindow) {
		return backends.Reported(turn.ClassContextOverflow, "the answer was cut off at the end of the context window")
	}
	return cmp.Or(hosted.CheckEnding(reason), hosted.Done)
}
