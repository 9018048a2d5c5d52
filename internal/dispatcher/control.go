package dispatcher

import (
	"cmp"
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

func (s *Service) cancel(ctx context.Context, account string, id turn.ID, patience time.Duration) (lanes.Entry, error) {
	entry, err := s.entry(ctx, account, id)
	if err != nil {
		return entry, err
	}
	ctx, stop := context.WithTimeout(ctx, callWait)
	defer stop()
	return s.releaser.Cancel(ctx, entry, patience)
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
	if earlier, done, err := s.carriedOut(ctx, request.ID(account), lanes.OpForget, ""); err != nil || done {
		earlier.Conversation = target.Conversation
		return earlier, err
	}
	entry, err := s.queueErasure(ctx, request.ID(account), lanes.OpForget, lanes.Plan{})
	if err = cmp.Or(err, s.sync(ctx)); err != nil {
		return turn.Turn{}, err
	}
	// The waiting turns go first, so that none of them starts when the running one stops.
	earlier := s.releaser.OpenBefore(entry.Turn.ID.Conversation(), entry.Plan.Accepted)
	for _, ids := range [][]turn.ID{earlier[min(len(earlier), 1):], earlier[:min(len(earlier), 1)]} {
		var cancels errgroup.Group
		cancels.SetLimit(loadWidth)
		for _, id := range slices.Backward(ids) {
			cancels.Go(func() error {
				if _, err := s.cancel(context.WithoutCancel(ctx), account, id, 0); err != nil && !errors.Is(err, lanes.ErrAbsent) && turn.AsRefusal(err).Code != turn.CodeNotFound {
					return err
				}
				return nil
			})
		}
		if err := cancels.Wait(); err != nil {
			return turn.Turn{}, err
		}
	}
	// The stored turn outlives the conversation, so only the reply has its name.
	entry.Turn.Conversation = target.Conversation
	return s.present(ctx, entry)
}

// controlRequest returns a checked request that resets the target's conversation.
func (s *Service) controlRequest(account string, target turn.Target) (turn.Request, error) {
	request := withKey(turn.Request{Conversation: target.Conversation, Key: target.Key, Message: string(turn.CommandReset)})
	if target.Conversation == "" {
		return request, turn.Refuse(turn.CodeInvalid, "name the conversation")
	}
	return request, cmp.Or(turn.CheckAccount(account), s.options.Settings.Limits.Check(request))
}

func (s *Service) queueErasure(ctx context.Context, id turn.ID, op lanes.Op, plan lanes.Plan) (lanes.Entry, error) {
	erasure := turn.Turn{ID: id, Account: id.Account(), Preview: "(" + string(op) + ")", CreatedAt: time.Now()}
	entry, _, err := s.accept(ctx, lanes.Accept(erasure, plan, op, ""), nil, nil)
	return entry, err
}

// sync returns once this dispatcher has seen everything that was written before the call.
func (s *Service) sync(ctx context.Context) error {
	_, err := persist(ctx, s, func(ctx context.Context) (struct{}, error) { return struct{}{}, s.releaser.Sync(ctx) })
	return err
}

// SetHint keeps a small value for the account, fleet-wide, until newer ones push it out. It is not synced to disk.
func (s *Service) SetHint(ctx context.Context, account, name string, value []byte) error {
	return s.store.SetHint(ctx, account, name, value)
}

// Hint returns what SetHint kept, or nil.
func (s *Service) Hint(ctx context.Context, account, name string) ([]byte, error) {
	return s.store.Hint(ctx, account, name)
}
