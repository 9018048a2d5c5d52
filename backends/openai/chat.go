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

type chatRequest struct {
	Model         string    `json:"model"`
	Messages      []message `json:"messages"`
	Stream        bool      `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int `json:"max_tokens,omitempty"`
	MaxCompletionTokens int `json:"max_completion_tokens,omitempty"`
}

type chatPart struct {
	Type  string    `json:"type"`
	Text  string    `json:"text,omitempty"`
	Image chatImage `json:"image_url,omitzero"`
}

type chatImage struct {
	URL string `json:"url"`
}

func newChatRequest(call *hosted.Call) chatRequest {
	request := chatRequest{Model: call.Model, Stream: true}
	request.StreamOptions.IncludeUsage = true
	// OpenAI's newer models refuse the old name, and many compatible servers ignore the new one.
	if call.URL == vendorURL {
		request.MaxCompletionTokens = call.MaxTokens
	} else {
		request.MaxTokens = call.MaxTokens
	}
	if call.System != "" {
		request.Messages = []message{{Role: "system", Content: call.System}}
	}
	request.Messages = append(request.Messages, history(call.Prompt)...)
	request.Messages = append(request.Messages, chatPrompt(call.Prompt))
	return request
}

func chatPrompt(prompt backends.Prompt) message {
	if len(prompt.Images) == 0 {
		return message{Role: "user", Content: prompt.Text}
	}
	var parts []chatPart
	if prompt.Text != "" {
		parts = append(parts, chatPart{Type: "text", Text: prompt.Text})
	}
	for _, image := range prompt.Images {
		parts = append(parts, chatPart{Type: "image_url", Image: chatImage{URL: dataURL(image)}})
	}
	return message{Role: "user", Content: parts}
}

func askChat(ctx context.Context, call *hosted.Call) (turn.Usage, error) {
	request := hosted.Request{
		URL: call.URL, Path: "chat/completions", Headers: call.Bearer(), Body: newChatRequest(call),
	}
	reply := chatReply{stream: call.Stream, role: "assistant"}
	err := call.ReadEvents(ctx, request, reply.read)
	// Only the usage follows the finish reason, so a connection that ends after it has cost none of the answer.
	_, reported := errors.AsType[*backends.Error](err)
	switch {
	case len(reply.refusal) > 0:
		return turn.Usage{}, hosted.Refused(string(reply.refusal))
	case reply.badEnding != nil:
		return turn.Usage{}, reply.badEnding
	case reported:
		return turn.Usage{}, err
	case reply.finish == "":
		return turn.Usage{}, cmp.Or(err, hosted.ErrCut)
	case reply.awaitsTool:
		return turn.Usage{}, hosted.CheckEnding("tool_calls")
	}
	return reply.usage, nil
}

// chatReply follows the chunks of one completion.
type chatReply struct {
	stream *backends.Stream
	usage  turn.Usage
	// role is that of the message being streamed. A server that runs tools of its own streams their results too.
	role string
	// finish is the finish reason, if one that means a whole answer has come since the last text.
	finish  string
	refusal []byte
	// awaitsTool says that no text has followed a tool call. Some servers end such a message with "stop".
	awaitsTool bool
	// badEnding is why the finish reason makes the answer unusable.
	badEnding error
}

func (r *chatReply) read(chunk gjson.Result) error {
	usage := chunk.Get("usage")
	input, output := usage.Get("prompt_tokens").Int(), usage.Get("completion_tokens").Int()
	if input+output > 0 {
		r.usage = usageOf(input, usage.Get("prompt_tokens_details.cached_tokens").Int(), output)
		r.stream.Usage(r.usage)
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
			// A bad ending is billed too, and its usage comes in a later chunk.
			r.badEnding = cmp.Or(r.badEnding, hosted.CheckEnding(reason))
			r.finish = reason
		}
	}
	return nil
}

func (r *chatReply) readDelta(delta gjson.Result) error {
	r.role = cmp.Or(delta.Get("role").Str, r.role)
	if r.role != "assistant" {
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
	r.awaitsTool = r.awaitsTool || delta.Get("tool_calls.0").Exists()
	return nil
}

func (r *chatReply) say(text string) {
	if text != "" {
		r.finish = ""
		r.awaitsTool = false
		r.stream.Delta(text)
	}
}

func (r *chatReply) refuse(words string) {
	const enough = 4 << 10
	if len(r.refusal) < enough {
		r.refusal = append(r.refusal, words...)
	}
}
