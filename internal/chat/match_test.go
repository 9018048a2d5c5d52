package chat

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

func TestAChatStartsAnewRatherThanLoseSomething(t *testing.T) {
	t.Parallel()
	now := time.Now()
	short := []Message{user("hi")}
	image := []Message{user("", "data:")}
	resetting := &config.Config{}
	resetting.Reset.Default.Idle = time.Hour
	service := &Service{Limits: turn.DefaultLimits(), Dispatcher: configured{config: resetting}}
	for name, test := range map[string]struct {
		past []Message
		last hint
		cut  bool
	}{
		"a session":                 {image, hint{Session: true, At: now}, false},
		"a short prelude":           {short, hint{At: now}, false},
		"a prelude of many words":   {slices.Repeat(short, 2000), hint{At: now}, true},
		"an image for a new model":  {image, hint{Session: true, Model: "other", At: now}, true},
		"a session due for a reset": {short, hint{Session: true, At: now.Add(-time.Hour)}, true},
	} {
		r := service.newRun(Request{}, nil)
		r.dialogue.past = test.past
		if r.wouldBeCut(test.last) != test.cut {
			t.Errorf("with %s, want cut=%t", name, test.cut)
		}
	}
}

func TestAModelThatTakesHistoryKeepsItsConversationUnlessThatWouldLoseSomething(t *testing.T) {
	t.Parallel()
	service := &Service{Limits: turn.DefaultLimits(), Dispatcher: configured{config: &config.Config{}}}
	long := user(strings.Repeat("word ", 200_000))
	withFile := func(data string) []Message { return []Message{{Role: turn.User, Files: []File{{Data: data}}}} }
	for name, test := range map[string]struct {
		past []Message
		cut  bool
	}{
		"more than a prelude": {[]Message{long}, false},
		"a file":              {withFile("text"), false},
		"an image":            {[]Message{user("", "data:")}, true},
		"more than a history": {slices.Repeat([]Message{long}, 9), true},
		"a huge file":         {withFile(strings.Repeat(long.Text, 9)), true},
	} {
		r := service.newRun(Request{Model: "api"}, nil)
		r.dialogue.past = test.past
		if r.wouldBeCut(hint{At: time.Now()}) != test.cut {
			t.Errorf("with %s, want cut=%t", name, test.cut)
		}
	}
}

func TestNoResetComesBetweenACallAndItsResult(t *testing.T) {
	t.Parallel()
	resetting := &config.Config{}
	resetting.Reset.Default.Idle = time.Hour
	r := (&Service{Dispatcher: configured{config: resetting}}).newRun(Request{}, nil)
	r.dialogue.fresh = []Message{{Role: turn.User, Results: []turn.ToolResult{{ID: "1"}}}}
	if r.wouldBeCut(hint{Session: true, At: time.Now().Add(-2 * time.Hour)}) {
		t.Error("the chat would start anew")
	}
}

func TestManyUnansweredMessagesCostFewLookups(t *testing.T) {
	t.Parallel()
	dialogue := mustDialogue(t, slices.Repeat([]Message{user("hi")}, 1000)...)
	points := (&run{dialogue: dialogue}).candidates()
	if len(points) != maxUnanswered+1 || points[0].fresh != 999 || points[maxUnanswered].fresh != 1000 {
		t.Errorf("got %d points, the first behind message %d", len(points), points[0].fresh)
	}
}

func TestDigestIgnoresOnlyWhatFrontendsRewrite(t *testing.T) {
	t.Parallel()
	of := func(past []Message) digest {
		return digest{}.after(mustDialogue(t, append(past, user("next"))...).past...)
	}
	asked, answer := user("hi"), assistant("a\nb")
	original := of([]Message{asked, answer})
	for _, past := range [][]Message{
		{asked, assistant(" a\r\nb\n")},
		{asked, assistant("<think>hm</think>\na\nb")},
		{asked, assistant(`<details type="reasoning" done="true">hm</details>` + "a\nb")},
		{{Role: System, Text: "It is Monday."}, asked, answer},
	} {
		if of(past) != original {
			t.Errorf("%+v has another digest", past)
		}
	}
	for _, past := range [][]Message{
		{asked, assistant("a b")},
		{asked, assistant("<think>a\nb")},
		{asked, assistant("a"), assistant("b")},
		{assistant("hi"), answer},
		{user("<think>x</think>hi"), answer},
		{user("hi", "data:,"), answer},
	} {
		if of(past) == original {
			t.Errorf("%+v has the same digest", past)
		}
	}
}

func TestDigestOfCallsIgnoresOnlyWhatSDKsRewrite(t *testing.T) {
	t.Parallel()
	call := func(id, arguments string) Message {
		return Message{Role: turn.Assistant, Calls: []turn.ToolCall{{ID: id, Name: "f", Arguments: []byte(arguments)}}}
	}
	result := func(id, content string) Message {
		return Message{Role: turn.User, Results: []turn.ToolResult{{ID: id, Content: content}}}
	}
	of := func(messages ...Message) digest {
		dialogue := mustDialogue(t, messages...)
		return digest{}.after(dialogue.past...).after(dialogue.fresh...)
	}
	said, first, second := assistant("a\n\nb"), call("1", `{"a":1,"b":"é<"}`), call("2", `{}`)
	results := []Message{result("1", "x"), result("2", "y"), user("go on")}
	original := of(append([]Message{said, first, second}, results...)...)
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SampledFrom([][]Message{
			{said}, {assistant("a"), assistant("b")}, {assistant("a"), assistant(""), assistant("\n\nb")},
		}).Draw(t, "texts")
		calls := rapid.Permutation([]Message{call("1", `{ "b": "\u00e9\u003c", "a": 1.0 }`), second}).Draw(t, "calls")
		if of(slices.Concat(texts, calls, rapid.Permutation(results).Draw(t, "results"))...) != original {
			t.Fatal("the digest differs")
		}
	})
	for _, changed := range [][]Message{
		append([]Message{said, call("1", `{"a":2,"b":"é<"}`), second}, results...),
		{said, first, second, result("1", "y"), result("2", "x"), user("go on")},
		{said, first, second, user("go on")},
	} {
		if of(changed...) == original {
			t.Errorf("%+v has the same digest", changed)
		}
	}
}

func TestAnAnswerSentBackLeadsToItsOwnDigest(t *testing.T) {
	t.Parallel()
	text := rapid.String().Filter(func(text string) bool { return strings.TrimSpace(text) != "" })
	rapid.Check(t, func(t *rapid.T) {
		var messages []Message
		var remembered digest
		for range rapid.IntRange(1, 4).Draw(t, "turns") {
			asked := user(text.Draw(t, "asked"))
			messages = append(messages, asked)
			dialogue := mustDialogue(t, messages...)
			past := digest{}.after(dialogue.past...)
			if past != remembered || dialogue.fresh[0].Text != asked.Text {
				t.Fatalf("%+v does not extend what was remembered", messages)
			}
			answer := assistant(text.Draw(t, "answer"))
			messages = append(messages, answer)
			remembered = remembered.after(dialogue.fresh...).after(answer)
		}
	})
}

// configured is a dispatcher that only knows its config, in which the model "api" takes the whole history.
type configured struct {
	Dispatcher
	config *config.Config
}

func (c configured) Config() *config.Config { return c.config }

func (configured) TakesHistory(_ string, request turn.Request) bool { return request.Model == "api" }
