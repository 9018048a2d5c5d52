// Package anthropic is the provider for Anthropic's Messages API, and for any server that speaks it.
package anthropic

import (
	"cmp"
	"context"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// ID is the provider that needs no config but ANTHROPIC_API_KEY.
const ID = "anthropic"

// Backend returns a provider with the given id.
func Backend(id string, api backends.API) backends.Backend {
	return hosted.Vendor{
		ID: ID, URL: "https://api.anthropic.com", ForcesCalls: true, Supports: supports, Ask: ask,
		KeyVariable: "ANTHROPIC_API_KEY", URLVariable: "ANTHROPIC_BASE_URL",
	}.Backend(id, api)
}

func ask(ctx context.Context, call *hosted.Call) (hosted.Answer, error) {
	reply := reply{stream: call.Stream, calls: map[int64]*pendingCall{}}
	err := call.ReadEvents(ctx, hosted.Request{
		URL: call.Root(), Path: "v1/messages", Body: newRequest(call),
		Headers: map[string]string{"Anthropic-Version": "2023-06-01", "X-Api-Key": call.Key},
	}, reply.read)
	if err != nil || reply.Ending == "" {
		return hosted.Answer{}, cmp.Or(err, hosted.ErrCut)
	}
	for _, call := range reply.calls {
		if call.IsEmpty() {
			call.Write(call.firstInput)
		}
	}
	return reply.Answer, nil
}

// reply follows the events of one message.
type reply struct {
	hosted.Answer
	stream *backends.Stream
	// calls are found by the index of their block.
	calls map[int64]*pendingCall
}

type pendingCall struct {
	*hosted.Draft
	// firstInput is the input at the block's start. Anthropic's is empty, but a gateway may put all of it there.
	firstInput string
}

func (r *reply) read(event gjson.Result) error {
	switch event.Get("type").Str {
	case "message_start":
		// A gateway that retries the request starts the message again.
		r.stream.Discard()
		r.Answer = hosted.Answer{Usage: r.Usage}
		clear(r.calls)
		r.count(event.Get("message.usage"))
	case "content_block_start":
		r.readContent(event.Get("index").Int(), event.Get("content_block"))
	case "content_block_delta":
		r.readContent(event.Get("index").Int(), event.Get("delta"))
	case "message_delta":
		r.count(event.Get("usage"))
		r.End(event.Get("delta.stop_reason").Str)
		r.StopText = cmp.Or(event.Get("delta.stop_sequence").Str, r.StopText)
		if r.EndedBadly() {
			return hosted.Done // Nothing that follows can change the outcome.
		}
	case "message_stop":
		return hosted.Done
	}
	return nil
}

// readContent takes the start of a block, or a delta to one.
func (r *reply) readContent(index int64, content gjson.Result) {
	switch content.Get("type").Str {
	case "text", "text_delta", "":
		r.stream.Delta(content.Get("text").Str)
	case "thinking", "thinking_delta":
		r.stream.Thinking(content.Get("thinking").Str)
	case "tool_use":
		draft := r.StartCall(r.stream, content.Get("id").Str, content.Get("name").Str)
		r.calls[index] = &pendingCall{Draft: draft, firstInput: content.Get("input").Raw}
	case "input_json_delta":
		// A tool that the server runs itself has such deltas too.
		if call := r.calls[index]; call != nil {
			call.Write(content.Get("partial_json").Str)
		}
	}
}

// count records an event's usage. Its numbers are totals so far, and it may leave some of them out.
func (r *reply) count(usage gjson.Result) {
	r.Usage = turn.Usage{
		Input:      cmp.Or(usage.Get("input_tokens").Int(), r.Usage.Input),
		Output:     cmp.Or(usage.Get("output_tokens").Int(), r.Usage.Output),
		CacheRead:  cmp.Or(usage.Get("cache_read_input_tokens").Int(), r.Usage.CacheRead),
		CacheWrite: cmp.Or(usage.Get("cache_creation_input_tokens").Int(), r.Usage.CacheWrite),
	}
	r.stream.Usage(r.Usage)
}
