package chat

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func user(text string, images ...string) Message {
	return Message{Role: turn.User, Text: text, Images: images}
}

func assistant(text string) Message { return Message{Role: turn.Assistant, Text: text} }

func mustDialogue(t rapid.TB, messages ...Message) Dialogue {
	t.Helper()
	dialogue, err := NewDialogue(messages)
	if err != nil {
		t.Fatal(err)
	}
	return dialogue
}

func TestMessagesBecomeASeedOrAnExtension(t *testing.T) {
	t.Parallel()
	dialogue := mustDialogue(t,
		Message{Role: System, Text: "Be brief."},
		user("Look", "data:image/png;base64,b2xk"),
		assistant("A cat."),
		Message{Role: System, Text: "Be kind."},
		user("And\nthis?"),
		assistant(""),
		user("Well?", "data:image/gif;name=x;base64,bmV3IQ=="),
	)
	want := turn.Request{
		System: "Be brief.\n\nBe kind.", Message: "And\nthis?\n\nWell?",
		Images: []turn.Image{{MimeType: "image/gif", Data: []byte("new!")}},
	}
	got, err := dialogue.extend(turn.Request{})
	check.Must(t, err)
	check.Equal(t, got, want)

	want.Images = []turn.Image{{MimeType: "image/png", Data: []byte("old")}, want.Images[0]}
	want.History = []turn.Message{
		{Role: turn.User, Content: "Look\n(image 1 of those attached to the newest message was shown here)"},
		{Role: turn.Assistant, Content: "A cat."},
	}
	got, _, err = dialogue.seed(turn.Request{}, turn.DefaultLimits())
	check.Must(t, err)
	check.Equal(t, got, want)
}

func TestAMessageThatWasToldGivesOnlyItsImagesAgain(t *testing.T) {
	t.Parallel()
	dialogue := mustDialogue(t, user("Crop it", "data:image/png;base64,b2xk"), user("Well?"))
	dialogue.told = 1
	got, err := dialogue.extend(turn.Request{})
	check.Must(t, err)
	check.Equal(t, got.Message, "Well?")
	check.Equal(t, got.Images, []turn.Image{{MimeType: "image/png", Data: []byte("old")}})
}

func TestASeedTakesTheNewestImagesThatFit(t *testing.T) {
	t.Parallel()
	shows := func(data string) Message { return user("", "data:image/png;base64,"+data) }
	dialogue := mustDialogue(t, shows("YWFh"), assistant("ok"), shows("YmJi"), assistant("ok"), shows("Y2Nj"))
	for _, limits := range []turn.Limits{{Images: 2, ImageBytes: 99}, {Images: 9, ImageBytes: 8}} {
		got, omitted, err := dialogue.seed(turn.Request{}, limits)
		check.Must(t, err)
		check.Equal(t, omitted, 1)
		check.Equal(t, got.Images, []turn.Image{
			{MimeType: "image/png", Data: []byte("bbb")}, {MimeType: "image/png", Data: []byte("ccc")},
		})
		if got.History[0].Content != omittedImage || !strings.Contains(got.History[2].Content, "image 1 of") {
			t.Errorf("within %+v the history is %+v", limits, got.History)
		}
	}
}

func TestAChatStartsAfterItsLastReset(t *testing.T) {
	t.Parallel()
	// The assistant's messages are in upper case, and a bar parts the past from the new message.
	for chat, want := range map[string]string{
		"a B /reset":                  "|/reset",
		"a B /new OK c":               "|c",
		"a B /reset c":                "|c",
		"/new OK a B /reset OK c D e": "c D|e",
		"a /RESET b":                  "a /RESET|b",
	} {
		var messages []Message
		for text := range strings.FieldsSeq(chat) {
			next := user(text)
			if text == strings.ToUpper(text) {
				next = assistant(text)
			}
			messages = append(messages, next)
		}
		dialogue := mustDialogue(t, messages...)
		var past []string
		for _, earlier := range dialogue.past {
			past = append(past, earlier.Text)
		}
		request, err := dialogue.extend(turn.Request{})
		check.Must(t, err)
		check.Equal(t, strings.Join(past, " ")+"|"+request.Message, want)
	}
}

func FuzzDialogue(f *testing.F) {
	f.Add("hé", "/reset", "data:image/png;base64,AA==")
	f.Add(" ", "<think>", "data:,")
	f.Fuzz(func(t *testing.T, first, second, image string) {
		dialogue, err := NewDialogue([]Message{user(first, image), user(second), assistant(first), user(second)})
		var request turn.Request
		if err == nil {
			request, _, err = dialogue.seed(request, turn.DefaultLimits())
		}
		switch {
		case err != nil && turn.AsRefusal(err).Code != turn.CodeInvalid:
			t.Errorf("%v is no refusal of bad input", err)
		case err == nil && strings.TrimSpace(request.Message) == "" && len(request.Images) == 0:
			t.Error("an empty message was accepted")
		case utf8.ValidString(first) && utf8.ValidString(second) && request.CheckText() != nil:
			t.Errorf("the text was broken: %+v", request)
		}
	})
}
