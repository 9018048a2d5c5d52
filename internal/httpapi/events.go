package httpapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

func (s *server) events(x *httpio.Exchange) error {
	given := cmp.Or(x.Request.Header.Get("Last-Event-ID"), x.Request.URL.Query().Get("cursor"))
	cursor, err := turn.ParseCursor(given)
	if err != nil {
		return err
	}
	if err := x.Admit(); err != nil {
		return err
	}
	ctx := x.Request.Context()
	watcher, err := s.service.Watch(ctx, x.Account, turnID(x), cursor)
	if err != nil {
		return err
	}
	defer watcher.Close()

	stream := httpio.NewEventStream(x)
	send := func(event turn.Event) error {
		if event.Turn != nil {
			if err := x.CoverTurn(*event.Turn); err != nil {
				return err
			}
		}
		stream.Field("id", event.Cursor.String())
		stream.Field("event", string(event.Type))
		stream.Data(event)
		return stream.Flush()
	}
	keepAlive := func() error {
		stream.Comment("keep-alive")
		return stream.Flush()
	}
	if err = stream.Flush(); err == nil {
		_, err = s.service.Await(ctx, turnID(x), func(ctx context.Context) (turn.Turn, error) {
			return watch.Follow(ctx, watcher, send, keepAlive)
		})
	}
	// The response has begun, so a refusal has to be an event. Any other error means that the reader has gone.
	if refusal, ok := errors.AsType[*turn.Refusal](err); ok {
		stream.Field("event", "error")
		stream.Data(httpio.ProblemBody{Error: httpio.AsProblem(refusal)})
		_ = stream.Flush() // This was the last write anyway.
	}
	return nil
}
