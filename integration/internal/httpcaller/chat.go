package httpcaller

//nolint:depguard // Only tests import this package, so the SDK is linked into no program.
import (
	"net/http"

	"github.com/openai/openai-go/v3"

	"github.com/turnpike/turnpike/turn"
)

// ChatBody returns a chat request whose messages alternate between the user and the assistant, the user first.
func ChatBody(model string, texts ...string) map[string]any {
	var messages []map[string]any
	for index, text := range texts {
		role := []turn.Role{turn.User, turn.Assistant}[index%2]
		messages = append(messages, map[string]any{"role": role, "content": text})
	}
	return map[string]any{"model": model, "messages": messages}
}

// The headers by which a chat's request is known to be a repeat.
const (
	RetryCount     = "X-Stainless-Retry-Count"
	IdempotencyKey = "Idempotency-Key"
)

// Complete sends a chat that is not streamed.
func (c Caller) Complete(body map[string]any, headers ...string) Reply {
	c.t.Helper()
	return c.Call("POST /v1/chat/completions", body, headers...)
}

// Stream sends a streamed chat, and returns once text has come.
func (c Caller) Stream(body map[string]any, headers ...string) Reply {
	c.t.Helper()
	body["stream"] = true
	reply := c.Complete(body, headers...)
	for chunk := (openai.ChatCompletionChunk{}); len(chunk.Choices) == 0 || chunk.Choices[0].Delta.Content == ""; {
		reply.Decode(reply.Frame()["data"], &chunk)
	}
	return reply
}

// TurnID returns the id of the turn that answers a chat.
func (r Reply) TurnID() turn.ID { return turn.ID(r.Header.Get("X-Request-Id")) }

// AnsweredBy requires an answer, and returns its turn's id.
func (r Reply) AnsweredBy() turn.ID {
	r.t.Helper()
	Body[openai.ChatCompletion](r, http.StatusOK)
	return r.TurnID()
}

// StreamError reads a stream that must end with an error and then [DONE].
func (r Reply) StreamError() Problem {
	r.t.Helper()
	for {
		var chunk struct{ Error *Problem }
		r.Decode(r.Frame()["data"], &chunk)
		if chunk.Error != nil {
			last := r.Frame()
			if last["data"] != "[DONE]" || r.Frame() != nil {
				r.t.Errorf("%v follows the error", last)
			}
			return *chunk.Error
		}
	}
}
