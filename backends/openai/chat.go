package openai

import (
	"cmp"
	"context"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

func askChat(ctx context.Context, call *hosted.Call) (hosted.Answer, error) {
	request := hosted.Request{
		URL: call.Model.URL, Path: "chat/completions", Headers: call.Bearer(), Body: newChatRequest(call),
	}
	reply := chatReply{
		stream: call.Stream, role: "assistant", hasFunctions: len(call.Setup.Functions) > 0,
		calls: map[int64]*hosted.Draft{},
	}
	err := call.ReadEvents(ctx, request, reply.read)
	// Only the usage follows the finish reason, so a connection that ends after it has cost none of the answer.
	_, reported := errors.AsType[*backends.Error](err)
	switch {
	case len(reply.refusal) > 0:
		return hosted.Answer{}, hosted.Refused(string(reply.refusal))
	case reported:
		return hosted.Answer{}, err
	case reply.Ending == "":
		return hosted.Answer{}, cmp.Or(err, hosted.ErrCut)
	}
	return reply.Answer, nil
}

// chatReply follows the chunks of one completion.
type chatReply struct {
	hosted.Answer
	stream       *backends.Stream
	hasFunctions bool
	// role is that of the message being streamed. A server that runs tools of its own streams their results too.
	role    string
	refusal []byte
	// calls holds the latest call under each index.
	calls map[int64]*hosted.Draft
}

func (r *chatReply) read(chunk gjson.Result) error {
	usage := chunk.Get("usage")
	input, output := usage.Get("prompt_tokens").Int(), usage.Get("completion_tokens").Int()
	if input+output > 0 {
		r.Usage = usageOf(input, usage.Get("prompt_tokens_details.cached_tokens").Int(), output)
		r.stream.Usage(r.Usage)
	}
	for _, choice := range chunk.Get("choices").Array() {
		if choice.Get("index").Int() != 0 {
			continue
		}
		if hosted.IsError(choice.Get("error")) {
			return hosted.Failure(0, choice.Raw)
		}
		if err := r.readDelta(choice.Get("delta")); err != nil {
			return err
		}
		switch reason := choice.Get("finish_reason").String(); reason {
		case "":
		case "error":
			return backends.Reported(turn.ClassServerError, "the server failed in the middle of the answer")
		default:
			r.End(reason) // Reading goes on, since even a bad ending is billed, and the usage comes later.
		}
	}
	return nil
}

func (r *chatReply) readDelta(delta gjson.Result) error {
	r.role = cmp.Or(delta.Get("role").Str, r.role)
	if r.role != "assistant" {
		r.forgetCalls()
		return nil
	}
	// Compatible servers have two names for reasoning; OpenAI sends none.
	r.stream.Thinking(cmp.Or(delta.Get("reasoning_content").Str, delta.Get("reasoning").Str))
	r.refuse(delta.Get("refusal").Str)
	// Content is a string, or from Mistral a list of parts. Array makes a list of one out of a string.
	for _, part := range delta.Get("content").Array() {
		kind := part.Get("type").Str
		switch {
		case part.Type == gjson.String:
			r.say(part.Str)
		case kind == "text" || kind == "output_text":
			r.say(part.Get("text").Str)
		case kind == "thinking":
			for _, thought := range part.Get("thinking").Array() {
				r.stream.Thinking(cmp.Or(thought.Str, thought.Get("text").Str))
			}
		case kind == "reasoning":
			r.stream.Thinking(part.Get("text").Str + part.Get("summary.0.text").Str)
		case kind == "refusal":
			r.refuse(part.Get("refusal").Str)
		case kind == "reference": // A citation's number, with no text.
		default:
			return backends.Reported(turn.ClassFormat, "the answer has a part that is not text: %.80s", part.Raw)
		}
	}
	for _, piece := range delta.Get("tool_calls").Array() {
		r.readCall(piece)
	}
	return nil
}

// readCall takes a piece of a call. OpenAI tells the calls apart by their index. Google gives them all the same one, or
// none, so a piece that has a name and is not known by its id starts a call too.
func (r *chatReply) readCall(piece gjson.Result) {
	r.resume()
	index, id, name := piece.Get("index").Int(), piece.Get("id").Str, piece.Get("function.name").Str
	arguments := piece.Get("function.arguments")
	text := arguments.Str
	if arguments.Type != gjson.String && arguments.Type != gjson.Null {
		text = arguments.Raw // Some servers send the object itself.
	}
	draft := r.calls[index]
	if draft == nil || name != "" && draft.Name != "" && (id != "" && id != draft.ID || text != "" && draft.IsWhole()) {
		draft = r.StartCall(r.stream, id, name)
		r.calls[index] = draft
	}
	draft.ID, draft.Name = cmp.Or(draft.ID, id), cmp.Or(draft.Name, name)
	draft.Write(text)
}

// forgetCalls drops the calls so far, which the server turned out to run itself.
func (r *chatReply) forgetCalls() {
	r.Calls = nil
	clear(r.calls)
}

// resume notes that the answer goes on, so that an earlier reason no longer says that it is whole.
func (r *chatReply) resume() {
	if !r.EndedBadly() {
		r.Ending = ""
	}
}

func (r *chatReply) say(text string) {
	if text == "" {
		return
	}
	if !r.hasFunctions {
		r.forgetCalls()
	}
	r.resume()
	r.stream.Delta(text)
}

func (r *chatReply) refuse(words string) {
	const enough = 4 << 10
	if len(r.refusal) < enough {
		r.refusal = append(r.refusal, words...)
	}
}
