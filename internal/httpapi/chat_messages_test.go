package httpapi

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

func readDialogue(body string) (dialogue, error) {
	request, err := parseChatRequest([]byte(body))
	if err != nil {
		return dialogue{}, err
	}
	return newDialogue(request.Messages)
}

func mustDialogue(t rapid.TB, messages string) dialogue {
	t.Helper()
	read, err := readDialogue(`{"messages":[` + messages + `]}`)
	if err != nil {
		t.Fatal(err)
	}
	return read
}

func TestMessagesBecomeASeedOrAnExtension(t *testing.T) {
	t.Parallel()
	read := mustDialogue(t, `
		{"role":"system","content":"Be brief."},
		{"role":"user","content":[{"type":"text","text":"Look"},{"type":"image_url","image_url":{"url":"data:image/png;base64,b2xk"}}]},
		{"role":"assistant","content":null,"tool_calls":[{"function":{"name":"zoom","arguments":"{}"}}]},
		{"role":"tool","content":"a cat"},
		{"role":"assistant","content":"A cat."},
		{"role":"developer","content":[{"type":"text","text":"Be kind."}]},
		{"role":"user","content":"And\nthis?"},
		{"role":"assistant","content":""},
		{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/gif;name=x;base64,bmV3IQ=="}},{"type":"text","text":"Well?"}]}`)

	want := turn.Request{System: "Be brief.\n\nBe kind.", Message: "And\nthis?\n\nWell?", Images: []turn.Image{{MimeType: "image/gif", Data: []byte("new!")}}}
	if got, err := read.extend(turn.Request{}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("extend = %+v, %v\nwant     %+v", got, err, want)
	}
	want.Images = []turn.Image{{MimeType: "image/png", Data: []byte("old")}, want.Images[0]}
	want.History = []turn.Message{
		{Role: turn.User, Content: "Look\n(image 1 of those attached to the newest message was shown here)"},
		{Role: turn.Assistant, Content: "(tool call: zoom {})"},
		{Role: turn.User, Content: "(tool result: a cat)"},
		{Role: turn.Assistant, Content: "A cat."},
	}
	if got, _, err := read.seed(turn.Request{}, turn.DefaultLimits()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("seed = %+v, %v\nwant   %+v", got, err, want)
	}
}

func TestASeedTakesTheNewestImagesThatFit(t *testing.T) {
	t.Parallel()
	shows := func(data string) string {
		return `{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + data + `"}}]}`
	}
	read := mustDialogue(t, strings.Join([]string{shows("YWFh"), shows("YmJi"), shows("Y2Nj")}, `,{"role":"assistant","content":"ok"},`))
	for _, limits := range []turn.Limits{{Images: 2, ImageBytes: 99}, {Images: 9, ImageBytes: 8}} {
		got, omitted, err := read.seed(turn.Request{}, limits)
		if err != nil || omitted != 1 || len(got.Images) != 2 || string(got.Images[0].Data) != "bbb" || string(got.Images[1].Data) != "ccc" ||
			got.History[0].Content != omittedImage || !strings.Contains(got.History[2].Content, "image 1 of") {
			t.Errorf("within %+v got %+v, omitting %d: %v", limits, got, omitted, err)
		}
	}
}

func TestAChatStartsAfterItsLastReset(t *testing.T) {
	t.Parallel()
	// The assistant's messages are in upper case.
	for chat, want := range map[string]string{
		"a B /reset": "|/reset", "a B /new OK c": "|c", "a B /reset c": "|c", "/new OK a B /reset OK c D e": "c D|e", "a /RESET b": "a /RESET|b",
	} {
		var messages []chatMessage
		for text := range strings.FieldsSeq(chat) {
			role := map[bool]string{true: "assistant", false: "user"}[text == strings.ToUpper(text)]
			messages = append(messages, chatMessage{Role: role, Content: content{{Type: "text", Text: text}}})
		}
		read, err := newDialogue(messages)
		var past []string
		for _, earlier := range read.past {
			past = append(past, earlier.text)
		}
		if request, _ := read.extend(turn.Request{}); err != nil || strings.Join(past, " ")+"|"+request.Message != want {
			t.Errorf("%q became %+v, want %q: %v", chat, read, want, err)
		}
	}
}

func TestAChatStartsAnewRatherThanLoseSomething(t *testing.T) {
	t.Parallel()
	short, now := []message{{text: "hi"}}, time.Now()
	for name, test := range map[string]struct {
		past []message
		last hint
		cut  bool
	}{
		"a session":                 {[]message{{images: []string{"data:"}}}, hint{Session: true, At: now}, false},
		"a short prelude":           {short, hint{At: now}, false},
		"a prelude of many words":   {slices.Repeat(short, 2000), hint{At: now}, true},
		"an image for a new model":  {[]message{{images: []string{"data:"}}}, hint{Session: true, Model: "other", At: now}, true},
		"a session due for a reset": {short, hint{Session: true, At: now.Add(-time.Hour)}, true},
	} {
		options := Options{Limits: turn.DefaultLimits(), Config: &config.Config{}}
		options.Config.Reset.Default.Idle = time.Hour
		if c := (chat{server: &server{Options: options}, dialogue: dialogue{past: test.past}}); c.wouldBeCut(test.last) != test.cut {
			t.Errorf("with %s, want cut=%t", name, test.cut)
		}
	}
}

func TestDigestIgnoresOnlyWhatFrontendsRewrite(t *testing.T) {
	t.Parallel()
	const asked = `{"role":"user","content":"hi"},`
	of := func(past string) digest {
		return digest{}.after(mustDialogue(t, past+`,{"role":"user","content":"next"}`).past...)
	}
	held := of(asked + `{"role":"assistant","content":"a\nb"}`)
	for past, same := range map[string]bool{
		asked + `{"role":"assistant","content":[{"type":"text","text":"a\nb"}]}`:                              true,
		asked + `{"role":"assistant","content":" a\r\nb\n"}`:                                                  true,
		asked + `{"role":"assistant","content":"<think>hm</think>\na\nb"}`:                                    true,
		asked + `{"role":"assistant","content":"<details type=\"reasoning\" done=\"true\">hm</details>a\nb"}`: true,
		`{"role":"system","content":"It is Monday."},` + asked + `{"role":"assistant","content":"a\nb"}`:      true,

		asked + `{"role":"assistant","content":"a b"}`:                                                                                                    false,
		asked + `{"role":"assistant","content":"<think>a\nb"}`:                                                                                            false,
		asked + `{"role":"assistant","content":"a"},{"role":"assistant","content":"b"}`:                                                                   false,
		`{"role":"assistant","content":"hi"},{"role":"assistant","content":"a\nb"}`:                                                                       false,
		`{"role":"user","content":"<think>x</think>hi"},{"role":"assistant","content":"a\nb"}`:                                                            false,
		`{"role":"user","content":[{"type":"text","text":"hi"},{"type":"image_url","image_url":{"url":"data:,"}}]},{"role":"assistant","content":"a\nb"}`: false,
	} {
		if (of(past) == held) != same {
			t.Errorf("want same=%t for %s", same, past)
		}
	}
}

func TestAnAnswerSentBackLeadsToItsOwnDigest(t *testing.T) {
	t.Parallel()
	text := rapid.String().Filter(func(text string) bool { return strings.TrimSpace(text) != "" })
	rapid.Check(t, func(t *rapid.T) {
		var messages []string
		say := func(role turn.Role) string {
			said := text.Draw(t, string(role))
			encoded, _ := json.Marshal(turn.Message{Role: role, Content: said})
			messages = append(messages, string(encoded))
			return said
		}
		var remembered digest
		for range rapid.IntRange(1, 4).Draw(t, "turns") {
			asked := say(turn.User)
			read := mustDialogue(t, strings.Join(messages, ","))
			if before := (digest{}).after(read.past...); before != remembered || read.fresh[0].text != asked {
				t.Fatalf("%q does not extend what was remembered", messages)
			}
			remembered = remembered.after(read.fresh...).after(message{role: turn.Assistant, text: say(turn.Assistant)})
		}
	})
}

func FuzzChatRequest(f *testing.F) {
	f.Add(`{"messages":[{"role":"user","content":"h\u00e9"}],"tool_choice":{"allowed_tools":{"mode":"auto"}}}`)
	f.Add(`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AA=="}}]}],"function_call":null}`)
	f.Add(`{"messages":[null,{"role":"tool","content":7}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		read, err := readDialogue(body)
		var request turn.Request
		if err == nil {
			request, _, err = read.seed(request, turn.DefaultLimits())
		}
		switch {
		case err != nil && turn.AsRefusal(err).Code != turn.CodeInvalid:
			t.Errorf("%v is no refusal of bad input", err)
		case err == nil && strings.TrimSpace(request.Message) == "" && len(request.Images) == 0:
			t.Error("an empty message was accepted")
		case utf8.ValidString(body) && request.CheckText() != nil:
			t.Errorf("the text was broken: %+v", request)
		}
	})
}
