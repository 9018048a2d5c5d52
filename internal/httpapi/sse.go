package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// keepAlive is well below the minute of silence after which proxies commonly hang up.
const keepAlive = 10 * time.Second

// errReaderGone means that a write failed: the reader hung up or stalled.
var errReaderGone = errors.New("the reader has gone")

// eventStream writes server-sent events. The status line goes out with the first flush, so until then the request can
// still be answered with an error.
type eventStream struct {
	response
	pending bytes.Buffer
	begun   bool
}

// data ends the pending event with value as its data.
func (e *eventStream) data(value any) {
	e.pending.WriteString("data: ")
	_ = encode(&e.pending, value) // Events hold only what was itself decoded from JSON.
	e.pending.WriteByte('\n')
}

func (e *eventStream) flush() error {
	if !e.begun {
		e.begun = true
		e.writer.Header().Set("X-Accel-Buffering", "no") // Or nginx holds the stream back.
		e.begin(http.StatusOK, "text/event-stream")
	}
	defer e.pending.Reset()
	if e.write(e.pending.Bytes()) != nil || e.control.Flush() != nil {
		return errReaderGone
	}
	return nil
}

// follow hands each event to take, calls tick at every keepAlive, and returns the finished turn.
func follow(ctx context.Context, watcher *watch.Watcher, take func(turn.Event) error, tick func() error) (turn.Turn, error) {
	for {
		finished, ticked, err := followUntilTick(ctx, watcher, take)
		if !ticked {
			return finished, err
		}
		if err := tick(); err != nil {
			return turn.Turn{}, err
		}
	}
}

func followUntilTick(ctx context.Context, watcher *watch.Watcher, take func(turn.Event) error) (finished turn.Turn, ticked bool, err error) {
	interval, stop := context.WithTimeout(ctx, keepAlive)
	defer stop()
	for {
		event, err := watcher.Next(interval)
		if err != nil {
			return turn.Turn{}, interval.Err() != nil && ctx.Err() == nil, err
		}
		if err := take(event); err != nil {
			return turn.Turn{}, false, err
		}
		if event.Type == turn.EventDone {
			return *event.Turn, false, nil
		}
	}
}

func (s *server) events(x *exchange) error {
	cursor, err := turn.ParseCursor(cmp.Or(x.request.Header.Get("Last-Event-ID"), x.request.URL.Query().Get("cursor")))
	if err != nil {
		return err
	}
	ctx := x.request.Context()
	watcher, err := s.Service.Watch(ctx, x.account, x.turnID(), cursor)
	if err != nil {
		return err
	}
	defer watcher.Close()

	stream := eventStream{response: x.response}
	send := func(event turn.Event) error {
		fmt.Fprintf(&stream.pending, "id: %s\nevent: %s\n", event.Cursor, event.Type)
		stream.data(event)
		return stream.flush()
	}
	tick := func() error {
		stream.pending.WriteString(": keep-alive\n\n")
		return stream.flush()
	}
	if err = stream.flush(); err == nil {
		_, err = follow(ctx, watcher, send, tick)
	}
	if refusal, refused := errors.AsType[*turn.Refusal](err); refused {
		stream.pending.WriteString("event: error\n")
		stream.data(problemBody{asProblem(refusal)})
		_ = stream.flush() // This was the last write anyway.
	}
	return nil
}
