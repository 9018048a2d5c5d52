package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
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
