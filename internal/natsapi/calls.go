package natsapi

import (
	"context"

	"github.com/turnpike/turnpike/turn"
)

// handler is one call, from JSON to JSON.
type handler struct {
	run func(ctx context.Context, account string, body []byte) ([]byte, error)
	// repliesWithPiece says that the reply is itself a piece of a transfer, and so must not be cut again.
	repliesWithPiece bool
}

// handle adapts a method of the dispatcher, which takes the caller's account and a request.
func handle[Request, Reply any](call func(context.Context, string, Request) (Reply, error)) handler {
	return handler{run: func(ctx context.Context, account string, body []byte) ([]byte, error) {
		request, err := turn.Decode[Request](body)
		if err != nil {
			return nil, err
		}
		reply, err := call(ctx, account, request)
		if err != nil {
			return nil, err
		}
		return turn.Marshal(reply)
	}}
}

// handleTarget adapts a call that takes one field of a turn.Target.
func handleTarget[Field, Reply any](
	field func(turn.Target) Field, call func(context.Context, string, Field) (Reply, error),
) handler {
	return handle(func(ctx context.Context, account string, target turn.Target) (Reply, error) {
		return call(ctx, account, field(target))
	})
}

func (s *server) handlers() map[turn.Call]handler {
	service := s.service
	id := func(target turn.Target) turn.ID { return target.ID }
	provider := func(target turn.Target) string { return target.Provider }
	download := handle(s.download)
	download.repliesWithPiece = true
	return map[turn.Call]handler{
		turn.CallSubmit:        handle(service.Submit),
		turn.CallList:          handle(service.List),
		turn.CallReplay:        handle(service.Replay),
		turn.CallGet:           handleTarget(id, service.Describe),
		turn.CallCancel:        handleTarget(id, service.Cancel),
		turn.CallReset:         handle(service.Reset),
		turn.CallForget:        handle(service.Forget),
		turn.CallPause:         handleTarget(provider, service.Pause),
		turn.CallResume:        handleTarget(provider, service.Resume),
		turn.CallDownload:      download,
		turn.CallUpload:        handle(s.upload),
		turn.CallRequest:       handleTarget(id, service.Request),
		turn.CallConversations: handle(service.Conversations),
		turn.CallUsage:         handle(service.Usage),
		turn.CallCancelQueued:  handle(service.CancelQueued),
		turn.CallEndCooldowns:  handle(service.EndCooldowns),
		turn.CallActivity: handle(func(ctx context.Context, account string, _ struct{}) (turn.Activity, error) {
			return service.Activity(ctx, account)
		}),
		turn.CallDecide: handle(service.Decide),
		turn.CallSearch: handle(service.Search),
		turn.CallEvents: handle(func(ctx context.Context, account string, target turn.Target) (turn.Events, error) {
			events, err := service.Events(ctx, account, target.ID, target.Cursor)
			return turn.Events{Events: events}, err
		}),
		turn.CallModels: handle(func(ctx context.Context, account string, _ struct{}) (turn.Catalog, error) {
			return service.Models(ctx, account)
		}),
		turn.CallStatus: handle(func(ctx context.Context, account string, _ struct{}) (turn.Status, error) {
			return service.Status(ctx, account)
		}),
	}
}
