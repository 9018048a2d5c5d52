package httpapi

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// recorder is a ResponseRecorder that takes write deadlines.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetWriteDeadline(time.Time) error { return nil }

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
		"a new attempt before text": {events: []turn.Event{attempt, attempt, opens, says("b"), done("b")}, text: "b"},
		"a new attempt after thinking": {
			events: []turn.Event{attempt, thinks("x"), attempt, thinks("y"), thinks("z"), says("b"), done("b")}, text: "b", reasoning: "x\n\nyz",
		},
		"a lost tail":              {events: []turn.Event{attempt, opens, says("a"), done("abc")}, text: "abc"},
		"two messages":             {events: []turn.Event{attempt, opens, says("a"), opens, says("b"), done("a\n\nb")}, text: "a\n\nb"},
		"a new attempt after text": {events: []turn.Event{attempt, says("a"), attempt, says("b"), done("b")}, text: "a", voided: true},
		"a discarded message":      {events: []turn.Event{attempt, says("a"), {Type: turn.EventDiscard}, done("b")}, text: "a", voided: true},
		"an attempt never seen":    {events: []turn.Event{attempt, says("a"), done("b")}, text: "a", voided: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			written := recorder{httptest.NewRecorder()}
			reply := &streamedReply{stream: eventStream{response: newResponse(written)}, id: "the-turn"}
			var err error
			for _, event := range test.events {
				if err = reply.take(event); err != nil {
					break
				}
			}
			if (err != nil) != test.voided || test.voided && !strings.Contains(err.Error(), "the-turn") {
				t.Errorf("ended with %v, want voided=%t", err, test.voided)
			}
			var text, reasoning string
			for data := range strings.SplitSeq(strings.TrimSpace(written.Body.String()), "\n\n") {
				var chunk completion
				if err := json.Unmarshal([]byte(strings.TrimPrefix(data, "data: ")), &chunk); err != nil {
					t.Fatal(err)
				}
				text, reasoning = text+chunk.Choices[0].Delta.Content, reasoning+chunk.Choices[0].Delta.Reasoning
			}
			if text != test.text || reasoning != test.reasoning || reply.sent.String() != text {
				t.Errorf("sent %q with the reasoning %q, and noted %q", text, reasoning, reply.sent.String())
			}
		})
	}
}

func TestAFailedTurnGetsAStatusThatClientsActOn(t *testing.T) {
	t.Parallel()
	soon := time.Now().Add(time.Hour)
	for _, test := range []struct {
		failure turn.Failure
		attempt turn.Attempt
		status  int
		final   bool
	}{
		{turn.Failure{Class: turn.ClassRateLimit, RetryAt: soon}, turn.Attempt{Worker: "w"}, http.StatusTooManyRequests, false},
		{turn.Failure{Class: turn.ClassOverloaded, RetryAt: soon}, turn.Attempt{Worker: "w"}, http.StatusServiceUnavailable, false},
		{turn.Failure{Class: turn.ClassBilling, RetryAt: soon}, turn.Attempt{}, http.StatusTooManyRequests, false},
		{turn.Failure{Class: turn.ClassAuth, RetryAt: soon}, turn.Attempt{}, http.StatusBadGateway, false},
		{turn.Failure{Class: turn.ClassUnavailable}, turn.Attempt{}, http.StatusServiceUnavailable, false},
		{turn.Failure{Class: turn.ClassContextOverflow}, turn.Attempt{Worker: "w"}, http.StatusBadRequest, true},
		{turn.Failure{Class: turn.ClassInterrupted}, turn.Attempt{Worker: "w", SideEffects: true}, http.StatusBadGateway, true},
	} {
		written := recorder{httptest.NewRecorder()}
		test.attempt.Error = &test.failure
		newResponse(written).fail(unanswered(turn.Turn{State: turn.Failed, Error: &test.failure, Attempts: []turn.Attempt{test.attempt}}))
		header := written.Header()
		if written.Code != test.status || (header.Get("X-Should-Retry") == "false") != test.final || (header.Get("Retry-After") == "") != test.failure.RetryAt.IsZero() {
			t.Errorf("%+v on %q got %d %v", test.failure, test.attempt.Worker, written.Code, header)
		}
	}
}
