package dispatcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// cancelWait is how long a cancel waits to see a running turn stop.
const cancelWait = 2 * time.Second

// Cancel stops a waiting or running turn. A finished one is returned as it is.
func (s *Service) Cancel(ctx context.Context, account string, id turn.ID) (turn.Turn, error) {
	entry, err := s.cancel(ctx, account, id, cancelWait)
	if err != nil {
		return turn.Turn{}, err
	}
	return s.present(ctx, entry)
}

func (s *Service) cancel(ctx context.Context, account string, id turn.ID, wait time.Duration) (lanes.Entry, error) {
	entry, err := s.lastEntry(ctx, account, id)
	if err != nil {
		return entry, err
	}
	ctx, stop := context.WithTimeout(ctx, callWait)
	defer stop()
	return s.scheduler.Cancel(ctx, entry, wait)
}

// Reset queues a turn after which the target's conversation starts blank.
func (s *Service) Reset(ctx context.Context, account string, target turn.Target) (turn.Turn, error) {
	request, err := s.controlRequest(account, target)
	if err != nil {
		return turn.Turn{}, err
	}
	return s.Submit(ctx, account, request)
}

// Forget queues a turn that erases the target's conversation, and cancels the open turns before it.
func (s *Service) Forget(ctx context.Context, account string, target turn.Target) (turn.Turn, error) {
	request, err := s.controlRequest(account, target)
	if err != nil {
		return turn.Turn{}, err
	}
	earlier, done, err := s.alreadyDone(ctx, request.ID(account), lanes.OpForget, "")
	if err != nil || done {
		earlier.Conversation = target.Conversation
		return earlier, err
	}
	entry, err := s.queueErasure(ctx, request.ID(account), lanes.OpForget, lanes.Plan{})
	if err != nil {
		return turn.Turn{}, err
	}
	if err := s.cancelTurnsBefore(ctx, account, entry); err != nil {
		return turn.Turn{}, err
	}
	// The stored turn outlives the conversation, so it must not hold its name. Only the reply does.
	entry.Turn.Conversation = target.Conversation
	return s.present(ctx, entry)
}

// cancelTurnsBefore cancels the open turns that are ahead of entry in its conversation.
func (s *Service) cancelTurnsBefore(ctx context.Context, account string, entry lanes.Entry) error {
	if err := s.sync(ctx); err != nil {
		return err
	}
	open := s.scheduler.OpenBefore(entry.Turn.ID.Conversation(), entry.Plan.Accepted)
	if len(open) == 0 {
		return nil
	}
	// Only the first can be running. The others go before it, so that none of them starts when it stops.
	ctx = context.WithoutCancel(ctx)
	if err := s.cancelAll(ctx, account, open[1:]); err != nil {
		return err
	}
	return s.cancelAll(ctx, account, open[:1])
}

// cancelAll cancels turns, the last first, and does not wait for them to stop. A turn that has gone is no error.
func (s *Service) cancelAll(ctx context.Context, account string, ids []turn.ID) error {
	var cancels errgroup.Group
	cancels.SetLimit(callsAtOnce)
	for _, id := range slices.Backward(ids) {
		cancels.Go(func() error {
			_, err := s.cancel(ctx, account, id, 0)
			if errors.Is(err, lanes.ErrAbsent) || hasCode(err, turn.CodeNotFound) {
				return nil
			}
			return err
		})
	}
	return cancels.Wait()
}

// controlRequest checks the target of a reset or a forget, and returns it as a request. The request's message is the
// reset command; a forget uses only its id.
func (s *Service) controlRequest(account string, target turn.Target) (turn.Request, error) {
	request := turn.Request{
		Conversation: target.Conversation, Key: target.Key, Message: string(turn.CommandReset),
	}.WithKey()
	if target.Conversation == "" {
		return request, turn.Refuse(turn.CodeInvalid, "name the conversation")
	}
	return request, s.checkRequest(account, request)
}

// queueErasure stores the turn of a forget or an expiry.
func (s *Service) queueErasure(ctx context.Context, id turn.ID, op lanes.Op, plan lanes.Plan) (lanes.Entry, error) {
	erasure := turn.Turn{ID: id, Account: id.Account(), Preview: "(" + string(op) + ")", CreatedAt: s.fleet.Now()}
	entry, _, err := s.accept(ctx, lanes.Accept(erasure, plan, op, ""), &lanes.Payload{}, nil)
	return entry, err
}
