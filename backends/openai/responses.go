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

func askResponses(ctx context.Context, call *hosted.Call) (hosted.Answer, error) {
	request := hosted.Request{
		URL: call.Model.URL, Path: "responses", Headers: call.Bearer(), Body: newResponsesRequest(call),
	}
	reply := responsesReply{stream: call.Stream}
	if err := call.ReadEvents(ctx, request, reply.read); err != nil || reply.Ending == "" {
		return hosted.Answer{}, cmp.Or(err, hosted.ErrCut)
	}
	return reply.Answer, nil
}

// responsesReply follows the events of one response.
type responsesReply struct {
	hosted.Answer
	stream *backends.Stream
	// begunCalls counts the calls that were announced. Each is read only when it is done, since it then comes whole.
	begunCalls int
	hasCutCall bool
}

func (r *responsesReply) read(event gjson.Result) error {
	switch event.Get("type").Str {
	case "response.output_text.delta":
		r.stream.Delta(event.Get("delta").Str)
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		r.stream.Thinking(event.Get("delta").Str)
	case "response.refusal.done":
		return hosted.Refused(event.Get("refusal").Str)
	case "response.output_item.added":
		if isCall(event.Get("item")) {
			r.begunCalls++
		}
	case "response.output_item.done":
		return r.readItem(event.Get("item"))
	case "response.failed":
		return hosted.Failure(0, cmp.Or(event.Get("response.error").Raw, "the response failed"))
	case "response.completed", "response.incomplete":
		return r.end(event)
	}
	return nil
}

func isCall(item gjson.Result) bool { return item.Get("type").Str == "function_call" }

// readItem takes a finished item, whose text a server may not have sent as deltas.
func (r *responsesReply) readItem(item gjson.Result) error {
	switch item.Get("type").Str {
	case "custom_tool_call":
		return backends.Reported(turn.ClassFormat, "the model called a custom tool, which it was not offered")
	case "function_call":
		r.hasCutCall = r.hasCutCall || item.Get("status").Str == "incomplete"
		r.StartCall(r.stream, item.Get("call_id").Str, item.Get("name").Str).Write(item.Get("arguments").String())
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
	r.Usage = usageOf(tokens("input_tokens"), tokens("input_tokens_details.cached_tokens"), tokens("output_tokens"))
	r.stream.Usage(r.Usage)
	if hosted.IsError(response.Get("error")) {
		return hosted.Failure(0, response.Get("error").Raw)
	}
	status := cmp.Or(response.Get("status").Str, strings.TrimPrefix(event.Get("type").Str, "response."))
	r.End(cmp.Or(response.Get("incomplete_details.reason").Str, status))
	// A server that does not really stream sends its items only here.
	hasText, streamedCalls := r.stream.HasText(), len(r.Calls)
	for _, item := range response.Get("output").Array() {
		switch {
		case isCall(item) && streamedCalls > 0:
			streamedCalls--
		case isCall(item) || !hasText:
			if err := r.readItem(item); err != nil {
				return err
			}
		}
	}
	// An answer that ended at its length loses its calls anyway, and is judged like any other that did.
	if (r.hasCutCall || r.begunCalls > len(r.Calls)) && !backends.EndsAtLength(r.Ending) {
		return backends.Reported(turn.ClassFormat, "the answer ended inside a function call (%.60s)", r.Ending)
	}
	return hosted.Done
}
