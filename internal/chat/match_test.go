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
		r := service.newRun(Request{Dialogue: Dialogue{past: test.past}}, nil)
		if r.wouldBeCut(test.last) != test.cut {
			t.Errorf("with %s, want cut=%t", name, test.cut)
		}
	}
}

func TestManyUnansweredMessagesCostFewLookups(t *testing.T) {
	t.Parallel()
	dialogue := mustDialogue(t, slices.Repeat([]Message{user("hi")}, 1000)...)
	points := new(Service).newRun(Request{Dialogue: dialogue}, nil).candidates()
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
			t.Errorf("%q has another digest", past)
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
			t.Errorf("%q has the same digest", past)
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
				t.Fatalf("%q does not extend what was remembered", messages)
			}
			answer := assistant(text.Draw(t, "answer"))
			messages = append(messages, answer)
			remembered = remembered.after(dialogue.fresh...).after(answer)
		}
	})
}

// configured is a dispatcher that only knows its config.
type configured struct {
	Dispatcher
	config *config.Config
}

func (c configured) Config() *config.Config { return c.config }
