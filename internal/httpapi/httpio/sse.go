package httpio

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/turnpike/turnpike/turn"
)

// EventStream writes server-sent events. Its methods queue text, and Flush sends it. The status line goes out with the
// first Flush, so until then the request can still be answered with an error.
type EventStream struct {
	exchange *Exchange
	pending  bytes.Buffer
	begun    bool
}

// NewEventStream returns a stream that writes the exchange's response.
func NewEventStream(x *Exchange) *EventStream { return &EventStream{exchange: x} }

// Begun reports whether the status line has been sent.
func (e *EventStream) Begun() bool { return e.begun }

// Field adds a line such as "id" or "event" to the next event. The value must not hold a line break.
func (e *EventStream) Field(name, value string) { fmt.Fprintf(&e.pending, "%s: %s\n", name, value) }

// Data ends the event, with value as its data in JSON.
func (e *EventStream) Data(value any) {
	data, _ := turn.Marshal(value) // Events hold only what was itself decoded from JSON.
	e.pending.Grow(len("data: \n\n") + len(data))
	e.pending.WriteString("data: ")
	e.pending.Write(data)
	e.pending.WriteString("\n\n")
}

// RawData ends the event, with one line of text as its data.
func (e *EventStream) RawData(text string) { fmt.Fprintf(&e.pending, "data: %s\n\n", text) }

// Comment adds a line that clients ignore.
func (e *EventStream) Comment(text string) { fmt.Fprintf(&e.pending, ": %s\n\n", text) }

// Flush sends what is queued. It fails if the reader has hung up or stalled.
func (e *EventStream) Flush() error {
	if !e.begun {
		e.begun = true
		e.exchange.Writer.Header().Set("X-Accel-Buffering", "no") // Otherwise nginx holds the stream back.
		e.exchange.begin(http.StatusOK, "text/event-stream")
	}
	defer func() {
		e.pending.Reset()
		if e.pending.Cap() > writeBytes {
			e.pending = bytes.Buffer{} // One large event must not cost its size for as long as the stream lasts.
		}
	}()
	if err := e.exchange.write(e.pending.Bytes()); err != nil {
		return err
	}
	return e.exchange.control.Flush()
}
