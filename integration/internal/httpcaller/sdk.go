package httpcaller

//nolint:depguard // Only tests import this package, so the SDK is linked into no program.
import (
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// Chat is a chat held through the official Go client.
type Chat struct {
	api     Caller
	service openai.ChatCompletionService
	// Params holds the model and the messages so far.
	Params openai.ChatCompletionNewParams
}

// Chat starts an empty chat with a model. The client does not retry unless an option says so.
func (c Caller) Chat(model string, options ...option.RequestOption) *Chat {
	chat := &Chat{}
	chat.Params.Model = model
	chat.Params.StreamOptions.IncludeUsage = openai.Bool(true)
	chat.Use(c, options...)
	return chat
}

// Use sends the chat's later requests through another caller.
func (c *Chat) Use(api Caller, options ...option.RequestOption) {
	defaults := []option.RequestOption{
		option.WithBaseURL(api.URL + "/v1"), option.WithAPIKey(api.token), option.WithMaxRetries(0),
	}
	c.api = api
	// Unlike a whole client, a service takes nothing from the environment.
	c.service = openai.NewChatCompletionService(append(defaults, options...)...)
}

// Fork returns the chat as it was with that many messages.
func (c Chat) Fork(messages int) *Chat {
	c.Params.Messages = slices.Clone(c.Params.Messages[:messages])
	return &c
}

// Open sends the chat with one more message, without adding that to the chat, and returns the stream of the answer.
func (c *Chat) Open(text string, options ...option.RequestOption) *ssestream.Stream[openai.ChatCompletionChunk] {
	params := c.Params
	params.Messages = append(slices.Clone(c.Params.Messages), openai.UserMessage(text))
	return c.service.NewStreaming(check.Context(c.api.t), params, options...)
}

// Read reads a stream to its end, and returns the answer that its chunks add up to.
func (c *Chat) Read(stream *ssestream.Stream[openai.ChatCompletionChunk]) (openai.ChatCompletion, error) {
	c.api.t.Helper()
	defer stream.Close()
	var whole openai.ChatCompletionAccumulator
	for stream.Next() {
		if !whole.AddChunk(stream.Current()) {
			c.api.t.Errorf("the client cannot take %s", stream.Current().RawJSON())
		}
	}
	return whole.ChatCompletion, stream.Err()
}

// Say streams one turn, adds it to the chat, and returns the answer with its stored turn.
func (c *Chat) Say(text string, options ...option.RequestOption) (openai.ChatCompletion, turn.Turn) {
	c.api.t.Helper()
	answer, err := c.Read(c.Open(text, options...))
	check.Must(c.api.t, err)
	c.Params.Messages = append(c.Params.Messages, openai.UserMessage(text), answer.Choices[0].Message.ToParam())
	stored := c.api.Get(turn.ID(strings.TrimPrefix(answer.ID, "chatcmpl-")))
	choice := answer.Choices[0]
	if choice.Message.Content != stored.Text || choice.FinishReason != "stop" || answer.Model != stored.Model {
		c.api.t.Errorf("streamed %s for %s", check.Dump(answer), check.Dump(stored))
	}
	return answer, stored
}
