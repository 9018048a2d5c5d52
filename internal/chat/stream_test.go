package chat

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/turn"
)

// recordingSink keeps what it is given.
type recordingSink struct{ text, reasoning string }

func (*recordingSink) OmittedImages(int) {}
func (*recordingSink) Started(turn.Turn) {}
func (*recordingSink) Attempt(turn.Turn) {}
func (*recordingSink) EventsLost()       {}
func (*recordingSink) KeepAlive() error  { return nil }

func (s *recordingSink) Text(text string) error {
	s.text += text
	return nil
}

func (s *recordingSink) Reasoning(text string) error {
	s.reasoning += text
	return nil
}

func TestStreamNeverSplicesTwoAttempts(t *testing.T) {
	t.Parallel()
	attempt, opens := turn.Event{Type: turn.EventAttempt}, turn.Event{Type: turn.EventMessage}
	says := func(text string) turn.Event { return turn.Event{Type: turn.EventDelta, Text: text} }
	thinks := func(text string) turn.Event { return turn.Event{Type: turn.EventThinking, Text: text} }
	done := func(text string) turn.Event {
		return turn.Event{Type: turn.EventDone, Turn: &turn.Turn{State: turn.Succeeded, Text: text}}
	}
	for name, test := range map[string]struct {
		events          []turn.Event
		text, reasoning string
		voided          bool
	}{
		"a new attempt before text": {
			events: []turn.Event{attempt, attempt, opens, says("b"), done("b")},
			text:   "b",
		},
		"a new attempt after thinking": {
			events: []turn.Event{attempt, thinks("x"), attempt, thinks("y"), thinks("z"), says("b"), done("b")},
			text:   "b", reasoning: "x\n\nyz",
		},
		"a lost tail": {
			events: []turn.Event{attempt, opens, says("a"), done("abc")},
			text:   "abc",
		},
		"two messages": {
			events: []turn.Event{attempt, opens, says("a"), opens, says("b"), done("a\n\nb")},
			text:   "a\n\nb",
		},
		"a new attempt after text": {
			events: []turn.Event{attempt, says("a"), attempt, says("b"), done("b")},
			text:   "a", voided: true,
		},
		"a discarded message": {
			events: []turn.Event{attempt, says("a"), {Type: turn.EventDiscard}, done("b")},
			text:   "a", voided: true,
		},
		"an attempt never seen": {
			events: []turn.Event{attempt, says("a"), done("b")},
			text:   "a", voided: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sink := &recordingSink{}
			reply := &stream{sink: sink, id: "the-turn"}
			var err error
			for _, event := range test.events {
				if err = reply.take(event); err != nil {
					break
				}
			}
			if (err != nil) != test.voided || test.voided && !strings.Contains(err.Error(), "the-turn") {
				t.Errorf("ended with %v, want voided=%t", err, test.voided)
			}
			text, reasoning := sink.text, sink.reasoning
			if text != test.text || reasoning != test.reasoning || reply.sent.String() != text {
				t.Errorf("sent %q with the reasoning %q, and noted %q", text, reasoning, reply.sent.String())
			}
		})
	}
}
