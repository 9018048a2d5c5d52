package scenarios

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func TestAPIProvidersShareAToolLoopAndSkipWhatTheyCannotRead(t *testing.T) {
	t.Parallel()
	mock := mockapi.Start()
	defer mock.Close()
	f := newFleet(t)
	for id, api := range map[string]string{
		"chat": "openai-completions", "responses": "openai-responses", "messages": "anthropic-messages",
	} {
		f.Config.Set("models.providers."+id, object{"api": api, "baseUrl": mock.URL + "/v1", "apiKey": "k"})
	}
	f.Config.Set("models.providers.chat.compat.maxTokensField", "max_completion_tokens")
	f.Serve()
	caller := f.Caller("web")
	last := func() mockapi.Request { return mock.Requests()[len(mock.Requests())-1] }

	tools := []turn.Function{{Name: "maps.find"}}
	called := caller.Ask(turn.Request{
		Conversation: "c", Model: "chat/deployment", Tools: tools, MaxTokens: 500,
		Message: "go" + mockapi.Call("maps.find", `{"n":1}`) + mockapi.Call("maps.find", `{"n":2}`),
	})
	if len(called.ToolCalls) != 2 || called.ToolCalls[0].Name != "maps.find" ||
		!last().Mentions(`"max_completion_tokens":500`) {
		t.Fatalf("got %s for %s", check.Dump(called), last().Body)
	}
	answered := caller.Ask(turn.Request{
		Conversation: "c", Model: "messages/claude-opus-4-7", Tools: tools,
		Sampling: turn.Sampling{Temperature: new(0.5)},
		ToolResults: []turn.ToolResult{
			{ID: called.ToolCalls[0].ID, Content: "one"}, {ID: called.ToolCalls[1].ID, Content: "two", IsError: true},
		},
	})
	if !strings.HasPrefix(answered.Text, "tool said") || last().Calls[0].Name != last().Tools[0] ||
		!slices.Equal(answered.Ignored, []turn.Option{turn.OptionTemperature}) {
		t.Fatalf("got %s for %s", check.Dump(answered), last().Body)
	}

	pdf := []turn.File{{Name: "a.pdf", Data: []byte("%PDF-1.4")}}
	read := caller.Ask(turn.Request{
		Conversation: "c", Model: "chat/deployment", Fallbacks: []string{"responses/gpt-5.5"}, Files: pdf,
		Message: "read" + mockapi.Say("[1]"), Schema: json.RawMessage(`{"type":"array"}`),
	})
	if read.Model != "responses/gpt-5.5" || read.Text != "[1]" || len(last().Documents) != 1 || last().Orphans > 0 ||
		last().Calls[1].Result != "Error: two" {
		t.Fatalf("got %s for %s", check.Dump(read), last().Body)
	}
	unread := caller.Finish(turn.Request{Model: "chat/deployment", Message: "read", Files: pdf})
	if unread.Error == nil || unread.Error.Class != turn.ClassUnavailable || len(unread.Attempts) != 1 {
		t.Errorf("got %s", check.Dump(unread))
	}

	for _, model := range []string{"chat/deployment", "responses/gpt-5.5", "messages/claude-opus-4-7"} {
		cut := caller.Ask(turn.Request{Model: model, Message: "hi" + mockapi.Say("one END two"), Stop: []string{"END"}})
		if cut.Text != "one " || cut.StopReason != turn.StopSequence || len(cut.Attempts) != 1 {
			t.Errorf("got %s", check.Dump(cut))
		}
	}
}
