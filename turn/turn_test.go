package turn

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyNamesGiveAnIDThatIsSafeInASubject(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		account := rapid.StringMatching(`[a-z0-9][a-z0-9_-]{0,20}`).Draw(t, "account")
		request := Request{Conversation: rapid.String().Draw(t, "conversation"), Key: rapid.String().Draw(t, "key")}
		id := request.ID(account)
		conversation := NewConversationID(account, request.ConversationName())
		if id.Check() != nil || id.Account() != account || id.Conversation() != conversation {
			t.Fatalf("the id is %q", id)
		}
		request.Key += "x"
		if request.ID(account) == id {
			t.Fatal("another key gave the same id")
		}
	})
}

func TestPrinterEndsWithTheRightTextWhateverIsLost(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var events []Event
		messages := []string{""}
		kinds := []EventType{EventAttempt, EventMessage, EventDiscard, EventDelta, EventDelta, EventDelta}
		for _, kind := range rapid.SliceOf(rapid.SampledFrom(kinds)).Draw(t, "kinds") {
			event := Event{Type: kind}
			switch kind {
			case EventDelta:
				event.Text = rapid.StringMatching(`[abé]{1,3}`).Draw(t, "delta")
				messages[len(messages)-1] += event.Text
			case EventMessage:
				messages = append(messages, "")
			case EventDiscard:
				messages[len(messages)-1] = ""
			default:
				messages = []string{""}
			}
			events = append(events, event)
		}
		messages = slices.DeleteFunc(messages, func(message string) bool { return message == "" })
		final := strings.Join(messages, "\n\n") + "."
		arrived := rapid.IntRange(0, len(events)).Draw(t, "arrived")
		var printer Printer
		var screen string
		done := Event{Type: EventDone, Turn: &Turn{State: Succeeded, Text: final}}
		for _, event := range append(events[:arrived], done) {
			text, voided := printer.Print(event)
			if voided {
				screen = ""
			}
			screen += text
		}
		if screen != final {
			t.Fatalf("the screen shows %q, and the answer is %q", screen, final)
		}
	})
}

func TestOnlyOurCommandsAreCommands(t *testing.T) {
	t.Parallel()
	for message, want := range map[string]struct {
		command Command
		rest    string
	}{
		" /Reset\r\n":         {CommandReset, ""},
		"/new":                {CommandReset, ""},
		"/new idea":           {"", "/new idea"},
		"/resetting":          {"", "/resetting"},
		"/think  high\nprove": {CommandThink, "high\nprove"},
		"/compact keep names": {CommandCompact, "keep names"},
		"say /reset":          {"", "say /reset"},
	} {
		if command, rest := ParseCommand(message); command != want.command || rest != want.rest {
			t.Errorf("%q gave %q and %q", message, command, rest)
		}
	}
}

func FuzzCheckedRequestSurvivesTheWire(f *testing.F) {
	f.Add([]byte("\uFEFF" + `{"message":"hi","metadata":{"a":1},"history":[{"role":"user","content":"x"}]}`))
	f.Add([]byte(`{"message":"\ud800","after":"a.b.c","images":[{"data":"AA=="}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		request, err := Decode[Request](body)
		if err != nil || DefaultLimits().Check(request) != nil {
			return
		}
		sent, err := json.Marshal(request)
		again, againErr := Decode[Request](sent)
		if err != nil || againErr != nil || again.Message != request.Message || again.ID("a") != request.ID("a") {
			t.Fatalf("%q came back as %+v: %v, %v", body, again, err, againErr)
		}
	})
}

func FuzzCursorRoundTrips(f *testing.F) {
	f.Add("12-3")
	f.Add("-1-")
	f.Fuzz(func(t *testing.T, text string) {
		if cursor, err := ParseCursor(text); err == nil {
			if again, err := ParseCursor(cursor.String()); err != nil || again != cursor {
				t.Fatalf("%q gave %v, then %v", text, cursor, again)
			}
		}
	})
}
