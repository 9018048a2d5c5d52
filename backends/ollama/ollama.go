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
	return hosted.Vendor{URL: "https://ollama.com", Supports: supports, Ask: ask}.Backend(id, api)
}

func supports(model hosted.Model, setup backends.Setup) hosted.Support {
	return hosted.Support{
		// A model that cannot think refuses any level but off.
		Think: setup.Think == turn.ThinkOff || hosted.Declared(model.Declared.Thinks, hasLevels(model)),
		// The server holds every token to the schema, which leaves no way to call a function. Ollama's cloud does not
		// apply it at all.
		Schema: hosted.Declared(model.Declared.Schema, !model.AtVendor && !strings.HasSuffix(model.Name, "cloud")) &&
			len(setup.Functions) == 0 && backends.IsStrict(setup.Schema),
		Sampling: []turn.Option{
			turn.OptionTemperature, turn.OptionTopP, turn.OptionTopK, turn.OptionSeed, turn.OptionFrequencyPenalty,
			turn.OptionPresencePenalty,
		},
	}
}

// hasLevels reports whether a model takes a level of thinking. The others take only on and off.
func hasLevels(model hosted.Model) bool { return strings.Contains(model.Name, "gpt-oss") }

func ask(ctx context.Context, call *hosted.Call) (hosted.Answer, error) {
	body := newRequest(call)
	reply := reply{stream: call.Stream, contextWindow: body.Options.ContextWindow}
	err := call.ReadLines(ctx, hosted.Request{
		URL: strings.TrimSuffix(call.Root(), "/api"), Path: "api/chat", Headers: call.Bearer(), Body: body,
	}, reply.read)
	if failure, ok := errors.AsType[*backends.Error](err); ok && failure.Class == turn.ClassContextOverflow {
		failure.Message += fmt.Sprintf("; the window is at most %d tokens, which the model's contextWindow under "+
			"models.providers can raise", reply.contextWindow)
	}
	return reply.Answer, err
}

// reply follows the lines of one answer.
type reply struct {
	hosted.Answer
	stream        *backends.Stream
	contextWindow int
}

func (r *reply) read(line gjson.Result) error {
	said := line.Get("message")
	if cmp.Or(said.Get("role").Str, "assistant") == "assistant" {
		r.stream.Thinking(said.Get("thinking").Str)
		r.stream.Delta(said.Get("content").Str)
	}
	for _, call := range said.Get("tool_calls").Array() {
		draft := r.StartCall(r.stream, call.Get("id").Str, call.Get("function.name").Str)
		if arguments := call.Get("function.arguments"); arguments.Type != gjson.Null {
			draft.Write(arguments.Raw)
		}
	}
	if !line.Get("done").Bool() {
		return nil
	}
	r.Usage = turn.Usage{Input: line.Get("prompt_eval_count").Int(), Output: line.Get("eval_count").Int()}
	r.stream.Usage(r.Usage)
	r.Ending = line.Get("done_reason").Str
	// Ollama gives the same reason for a full context window as for the limit on the answer's length.
	if backends.EndsAtLength(r.Ending) && r.Usage.Input+r.Usage.Output >= int64(r.contextWindow) {
		return backends.Reported(turn.ClassContextOverflow, "the answer was cut off at the end of the context window")
	}
	return hosted.Done
}
