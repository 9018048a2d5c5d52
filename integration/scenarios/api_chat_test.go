package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func TestALongChatOnAnAPIProviderStaysInOneConversation(t *testing.T) {
	t.Parallel()
	mock := mockapi.Start()
	defer mock.Close()
	f := newFleet(t)
	f.Config.Set("models.providers.api", object{"baseUrl": mock.URL + "/v1", "apiKey": "k"})
	chat := asOperator(t, f.Serve()).Chat("stub-cli/m")
	said := []string{"hello"}
	_, first := chat.Say(said[0])
	lastTexts := func() []string { return mock.Requests()[len(mock.Requests())-1].UserTexts }

	chat.Params.Model = "api/m"
	for number := range 5 {
		said = append(said, fmt.Sprint(number, strings.Repeat(" word", 4000), mockapi.Say("noted")))
		_, stored := chat.Say(said[len(said)-1])
		check.Equal(t, stored.Conversation, first.Conversation)
		if !slices.Equal(lastTexts(), said) {
			t.Fatalf("in turn %d, the model got %d of %d messages", number, len(lastTexts()), len(said))
		}
	}

	// No attempt drops messages to fit the model's context, and the chat goes on after the failure.
	before := len(mock.Requests())
	_, err := chat.Read(chat.Open("too much" + mockapi.Fail(mockapi.ContextOverflow)))
	if err == nil || !strings.Contains(err.Error(), "400") || len(mock.Requests()) != before+1 {
		t.Errorf("after %d requests, an overflow gave %v", len(mock.Requests())-before, err)
	}
	_, stored := chat.Say("less")
	check.Equal(t, stored.Conversation, first.Conversation)

	// An edit seeds a conversation, whose seed the later turns find in the store and then in the worker's cache.
	edited, kept := chat.Fork(8), said[:4:4]
	conversations := map[string]bool{}
	for _, text := range []string{"an edit", "more", "yet more"} {
		_, stored := edited.Say(text)
		conversations[stored.Conversation] = true
		if kept = append(kept, text); !slices.Equal(lastTexts(), kept) {
			t.Errorf("with %q, the model got %.20q", text, lastTexts())
		}
	}
	check.Equal(t, len(conversations), 1)

	// A prelude could not hold the chat, so a CLI gets all of it in a new conversation.
	chat.Params.Model = "stub-cli/other"
	chat.Say("back")
	f.Stub.WantNewSession("back", "hello", "0 word", "4 word")
}

func TestAFallbackGetsAllOfALongChatOnAnAPIProvider(t *testing.T) {
	t.Parallel()
	mock := mockapi.Start()
	defer mock.Close()
	f := newFleet(t)
	f.Config.Set("models.providers.api", object{"baseUrl": mock.URL + "/v1", "apiKey": "k"})
	f.Config.SetModels("api/m", "stub-cli/m")
	chat := asOperator(t, f.Serve(func(s *settings.Settings) { s.Limits.PreludeChars = 1000 })).Chat("api/m")
	_, first := chat.Say("the start" + strings.Repeat(" word", 400) + mockapi.Say("noted"))
	chat.Say("the middle" + mockapi.Say("noted"))

	mock.FailVendor(mockapi.OpenAIChat, mockapi.ModelNotFound)
	_, stored := chat.Say("the end")
	check.Equal(t, stored.Conversation, first.Conversation)
	f.Stub.WantNewSession("the end", "the start"+strings.Repeat(" word", 400), "the middle")
}

func TestWholeHistoryFailsBeyondTheLimitOnAHistory(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve(func(s *settings.Settings) { s.Limits.HistoryBytes = 500 })
	request := turn.Request{Conversation: "c", Model: "stub-cli/m", Message: strings.Repeat("word ", 60)}
	f.Operator().Ask(request)
	f.Operator().Ask(request)
	request.Model, request.WholeHistory = "serial-cli/m", true
	if got := f.Operator().Finish(request); got.Error == nil || got.Error.Class != turn.ClassContextOverflow {
		t.Errorf("got %s", check.Dump(got))
	}
}
