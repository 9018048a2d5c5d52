package openai

import (
	"testing"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestEverySpellingOfAMessageGetsTheSharedForm(t *testing.T) {
	t.Parallel()
	const image = `{"type":"image_url","image_url":{"url":"data:image/png;base64,b2xk"}}`
	for _, test := range []struct {
		given string
		want  chat.Message
	}{
		{`{"role":"system","content":"a\nb"}`, chat.Message{Role: chat.System, Text: "a\nb"}},
		{`{"role":"developer","content":[{"type":"text","text":"a"}]}`, chat.Message{Role: chat.System, Text: "a"}},
		{
			`{"role":"user","content":[` + image + `,{"type":"text","text":"Look"}]}`,
			chat.Message{Role: turn.User, Text: "Look", Images: []string{"data:image/png;base64,b2xk"}},
		},
		{
			`{"role":"assistant","content":null,"tool_calls":[{"function":{"name":"zoom","arguments":"{}"}}]}`,
			chat.Message{Role: turn.Assistant, Text: "(tool call: zoom {})"},
		},
		{`{"role":"tool","content":"a cat"}`, chat.Message{Role: turn.User, Text: "(tool result: a cat)"}},
	} {
		parsed, err := parseRequest([]byte(`{"messages":[` + test.given + `]}`))
		check.Must(t, err)
		got, err := parsed.Messages[0].toChat()
		check.Must(t, err)
		check.Equal(t, got, test.want)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(`{"messages":[{"role":"user","content":"h\u00e9"}],"tool_choice":{"allowed_tools":{"mode":"auto"}}}`)
	f.Add(`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:,"}}]}]}`)
	f.Add(`{"messages":[null,{"role":"tool","content":7}],"function_call":null}`)
	f.Fuzz(func(t *testing.T, body string) {
		parsed, err := parseRequest([]byte(body))
		if err == nil {
			_, err = parsed.toChat()
		}
		if err != nil && turn.AsRefusal(err).Code != turn.CodeInvalid {
			t.Errorf("%v is no refusal of bad input", err)
		}
		for _, given := range parsed.Messages {
			converted, _ := given.toChat()
			if utf8.ValidString(body) && !utf8.ValidString(converted.Text) {
				t.Errorf("the text was broken: %q", converted.Text)
			}
		}
	})
}
