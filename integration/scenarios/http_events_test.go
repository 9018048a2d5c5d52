package scenarios

import (
	"net/http"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestAStalledReaderHoldsUpNoOne(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("long-cli", func(c *backends.Config) {
		c.Reliability.OutputLimits.MaxTurnRawChars = 64 << 20
	})
	api := asOperator(t, f.Serve())

	// The answer is more than the sockets' buffers take.
	chat := httpcaller.ChatBody("long-cli/m", "GATE:stall BYTES:9000000")
	chat["stream"] = true
	stalledChat := api.Call("POST /v1/chat/completions", chat)
	id := turn.ID(stalledChat.Header.Get("X-Request-Id"))
	stalledEvents, lively := api.Watch(id), api.Watch(id)
	f.Stub.Open("stall")

	_, done := lively.Deltas(nil)
	if done.Turn.State != turn.Succeeded || len(done.Turn.Text) < 9_000_000 {
		t.Fatalf("got %s", check.Dump(done.Turn))
	}
	next := api.Finish(turn.Request{Model: "long-cli/m", Message: "next"})
	if next.State != turn.Succeeded {
		t.Fatalf("got %s", check.Dump(next))
	}
	stalledChat.HangUp()
	stalledEvents.HangUp()
}

func TestLongWaitsGetKeepAlives(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	server := f.Serve()
	api := asOperator(t, server)
	api.Submit(turn.Request{Model: "serial-cli/m", Message: "GATE:wait"})
	f.Stub.Started("GATE:wait", 1)
	events := api.Watch(api.Submit(turn.Request{Model: "serial-cli/m", Message: "behind"}).ID)

	// The SDK's call returns with the response's head, which goes out with the first keep-alive.
	chat := asOperator(t, server).Chat("serial-cli/m")
	stream := chat.Open("patient")
	if !stream.Next() || stream.Current().Choices[0].Delta.Content != "" {
		t.Fatalf("got %s, %v", stream.Current().RawJSON(), stream.Err())
	}
	for frame := events.Frame(); frame[""] != "keep-alive"; frame = events.Frame() {
		if frame["event"] != string(turn.EventStatus) {
			t.Fatalf("got %v", frame)
		}
	}
	f.Stub.Open("wait")
	answer, err := chat.Read(stream)
	if err != nil || answer.Choices[0].Message.Content != "echo: patient" {
		t.Errorf("got %s, %v", check.Dump(answer), err)
	}
	if events.StatusCode != http.StatusOK || events.Header.Get("Content-Type") != "text/event-stream" {
		t.Errorf("the events came as %s in %s", events.Status, events.Header.Get("Content-Type"))
	}
}
