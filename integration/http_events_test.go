package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// deltas joins a stream's deltas until it ends or they hold enough, and returns the last event too.
func (r httpReply) deltas(enough func(text string) bool) (string, turn.Event) {
	r.t.Helper()
	var text strings.Builder
	for {
		event := r.event()
		if event.Type == turn.EventDelta {
			text.WriteString(event.Text)
		}
		if event.Type == turn.EventDone || enough != nil && enough(text.String()) {
			return text.String(), event
		}
	}
}

func TestEventsResumeOnAnotherDispatcher(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	first, second := w.dispatcher(), w.dispatcher()
	w.worker("a")

	id := first.httpAs(operatorToken).submit(turn.Request{Model: "stub-cli/m", Message: "GATE:resume DELTAS:20:5"}).ID
	before, last := first.httpAs(operatorToken).watch(id).deltas(func(text string) bool { return text != "" })
	first.kill()
	w.open("resume")

	resumed := second.httpAs(operatorToken).watch(id, "Last-Event-ID", last.Cursor.String())
	after, done := resumed.deltas(nil)
	if want := "echo: GATE:resume DELTAS:20:5" + strings.Repeat(" .", 20); before+after != want || done.Turn.Text != want {
		t.Errorf("read %q and then %q, and the turn is %s", before, after, dump(done.Turn))
	}
	if more := resumed.frame(); more != nil {
		t.Errorf("%v follows the done event", more)
	}
}

func TestAStalledReaderHoldsUpNoOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addStub("long-cli", func(c *backends.Config) {
		c.Reliability.OutputLimits.MaxTurnRawChars = 64 << 20
	})
	api := w.serve().httpAs(operatorToken)

	// The answer is more than the sockets' buffers take.
	chat := chatBody("long-cli/m", "GATE:stall BYTES:9000000")
	chat["stream"] = true
	stalledChat := api.call("POST /v1/chat/completions", chat)
	id := turn.ID(stalledChat.Header.Get("X-Request-Id"))
	stalledEvents, lively := api.watch(id), api.watch(id)
	w.open("stall")

	_, done := lively.deltas(nil)
	if done.Turn.State != turn.Succeeded || len(done.Turn.Text) < 9_000_000 {
		t.Fatalf("got %s", dump(done.Turn))
	}
	if next := api.finish(turn.Request{Model: "long-cli/m", Message: "next"}); next.State != turn.Succeeded {
		t.Fatalf("got %s", dump(next))
	}
	stalledChat.hangUp()
	stalledEvents.hangUp()
}

func TestLongWaitsGetKeepAlives(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.serve()
	api := server.httpAs(operatorToken)
	api.submit(turn.Request{Model: "serial-cli/m", Message: "GATE:wait"})
	w.started("GATE:wait", 1)
	events := api.watch(api.submit(turn.Request{Model: "serial-cli/m", Message: "behind"}).ID)

	// The SDK's call returns with the response's head, which goes out with the first keep-alive.
	chat := server.chatAs(operatorToken, "serial-cli/m")
	stream := chat.open("patient")
	if !stream.Next() || stream.Current().Choices[0].Delta.Content != "" {
		t.Fatalf("got %s, %v", stream.Current().RawJSON(), stream.Err())
	}
	for frame := events.frame(); frame[""] != "keep-alive"; frame = events.frame() {
		if frame["event"] != string(turn.EventStatus) {
			t.Fatalf("got %v", frame)
		}
	}
	w.open("wait")
	if answer, err := chat.read(stream); err != nil || answer.Choices[0].Message.Content != "echo: patient" {
		t.Errorf("got %s, %v", dump(answer), err)
	}
	if events.StatusCode != http.StatusOK || events.Header.Get("Content-Type") != "text/event-stream" {
		t.Errorf("the events came as %s in %s", events.Status, events.Header.Get("Content-Type"))
	}
}
