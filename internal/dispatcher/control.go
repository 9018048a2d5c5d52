package dispatcher

import (
	"cmp"
	"context"
	"crypto/rand"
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

// Reset queues a turn after which the conversation starts blank.
func (s *Service) Reset(ctx context.Context, account, conversation string) (turn.Turn, error) {
	if err := s.checkConversation(account, conversation); err != nil {
		return turn.Turn{}, err
	}
	return s.Submit(ctx, account, turn.Request{Conversation: conversation, Message: string(turn.CommandReset)})
}

// Forget cancels a conversation's open turns, and queues a turn that erases it.
func (s *Service) Forget(ctx context.Context, account, conversation string) (turn.Turn, error) {
	if err := s.checkConversation(account, conversation); err != nil {
		return turn.Turn{}, err
	}
	id := turn.NewConversationID(account, conversation)
	if err := s.sync(ctx); err != nil {
		return turn.Turn{}, err
	}
	// The waiting turns go first, so that none of them starts when the running one stops.
	open := s.releaser.OpenIn(id)
	for _, ids := range [][]turn.ID{open[min(len(open), 1):], open[:min(len(open), 1)]} {
		var cancels errgroup.Group
		cancels.SetLimit(loadWidth)
		for _, open := range slices.Backward(ids) {
			cancels.Go(func() error {
				if _, err := s.cancel(ctx, account, open, 0); err != nil && turn.AsRefusal(err).Code != turn.CodeNotFound {
					return err
				}
				return nil
			})
		}
		if err := cancels.Wait(); err != nil {
			return turn.Turn{}, err
		}
	}
	entry, err := s.queueErasure(ctx, id.Turn(rand.Text()), lanes.OpForget, lanes.Plan{})
	if err != nil {
		return turn.Turn{}, err
	}
	// The stored turn outlives the conversation, so only the reply has its name.
	entry.Turn.Conversation = conversation
	return s.present(ctx, entry)
}

func (s *Service) queueErasure(ctx context.Context, id turn.ID, op lanes.Op, plan lanes.Plan) (lanes.Entry, error) {
	erasure := turn.Turn{ID: id, Account: id.Account(), Preview: "(" + string(op) + ")", CreatedAt: time.Now()}
	entry, _, err := s.accept(ctx, lanes.Accept(erasure, plan, op, ""), nil, nil)
	return entry, err
}

func (s *Service) checkConversation(account, conversation string) error {
	if conversation == "" {
		return turn.Refuse(turn.CodeInvalid, "name the conversation")
	}
	return cmp.Or(turn.CheckAccount(account), s.options.Settings.Limits.Check(turn.Request{Conversation: conversation, Message: "-"}))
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
