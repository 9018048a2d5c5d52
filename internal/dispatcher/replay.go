package dispatcher

import (
	"cmp"
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Replay runs a failed or cancelled turn again. The replay's key derives from the original, so there is at most one.
func (s *Service) Replay(ctx context.Context, account string, replay turn.Replay) (turn.Replayed, error) {
	original, err := s.entry(ctx, account, replay.ID)
	if err != nil {
		return turn.Replayed{}, err
	}
	if original.State != turn.Failed && original.State != turn.Cancelled || original.Op.Erases() {
		return turn.Replayed{}, turn.Refuse(turn.CodeConflict, "turn %s is %s; only a failed or cancelled message can be replayed", replay.ID, original.Turn.State)
	}
	if err := s.checkRemembered(ctx, original); err != nil {
		return turn.Replayed{}, err
	}
	key := "replay of " + string(replay.ID)
	earlier, err := s.Get(ctx, account, replay.ID.Conversation().Turn(key))
	if err == nil {
		return turn.Replayed{Turn: &earlier, Skipped: turn.SkipReplayed}, nil
	} else if turn.AsRefusal(err).Code != turn.CodeNotFound {
		return turn.Replayed{}, err
	}
	if replay.Cautious {
		if skip, err := s.reasonToSkip(ctx, original); err != nil || skip != "" {
			return turn.Replayed{Skipped: skip}, err
		}
	}
	request, err := persist(ctx, s, func(ctx context.Context) (turn.Request, error) { return s.store.Request(ctx, original) })
	if err != nil {
		// A forget may have begun meanwhile.
		return turn.Replayed{}, cmp.Or(s.checkRemembered(ctx, original), absentAsForgotten(err, original))
	}
	request = replayOf(request, original.Turn, replay.Model)
	request.Key = key
	// The stored message has had its command read already.
	entry, err := s.draft(original.Turn.Account, &request, func(*turn.Request) (lanes.Op, error) { return original.Op, nil })
	if err != nil || replay.DryRun {
		return turn.Replayed{}, err
	}
	entry.Turn.ReplayOf, entry.Turn.Order, entry.Turn.Preview, entry.Plan.Seeds = replay.ID, original.Turn.Order, original.Turn.Preview, false
	entry, created, err := s.accept(ctx, entry, &request, nil)
	if refusal, refused := errors.AsType[*turn.Refusal](err); err != nil && (!refused || refusal.Code != turn.CodeKeyReused) {
		return turn.Replayed{}, err
	}
	if err := s.withdrawIfForgotten(context.WithoutCancel(ctx), original, entry); err != nil {
		return turn.Replayed{}, err
	}
	replayed, err := s.present(ctx, entry)
	if !created {
		return turn.Replayed{Turn: &replayed, Skipped: turn.SkipReplayed}, err
	}
	return turn.Replayed{Turn: &replayed}, err
}

// replayOf returns the stored request as its replay asks it: on the model, unless that is empty.
func replayOf(request turn.Request, original turn.Turn, model string) turn.Request {
	request.Conversation, request.Agent, request.After = original.Conversation, original.Agent, ""
	// An attended turn's patience was that of its caller, who has gone.
	if request.Attended {
		request.Attended, request.RetrySeconds = false, nil
	}
	// The original's history stays the start of its conversation. A stateless turn has no conversation to rely on.
	if !request.Stateless {
		request.History = nil
	}
	if model != "" {
		request.Model = model
		// A request that chose its own fallbacks, or none, never gets the configured ones.
		if request.Fallbacks != nil {
			request.Fallbacks = []string{}
		}
	}
	return request
}

// checkRemembered refuses a turn that a forget has erased, or is queued to.
func (s *Service) checkRemembered(ctx context.Context, original lanes.Entry) error {
	if err := s.sync(ctx); err != nil {
		return err
	}
	// A forget is open until the turn is gone, so in this order one of the checks finds it.
	if s.releaser.ErasesAfter(original.Turn.ID.Conversation(), original.Turn.Order) {
		return absentAsForgotten(lanes.ErrAbsent, original)
	}
	_, err := persist(ctx, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.CheckStored(ctx, original.Plan.Accepted)
	})
	return absentAsForgotten(err, original)
}

func absentAsForgotten(err error, original lanes.Entry) error {
	if errors.Is(err, lanes.ErrAbsent) {
		return turn.Refuse(turn.CodeNotFound, "the conversation of turn %s was forgotten, or has expired", original.Turn.ID)
	}
	return err
}

// withdrawIfForgotten erases a stored replay if a forget of its original came in while it was being stored.
func (s *Service) withdrawIfForgotten(ctx context.Context, original, replay lanes.Entry) error {
	refusal := s.checkRemembered(ctx, original)
	if refusal == nil || turn.AsRefusal(refusal).Code != turn.CodeNotFound {
		return refusal
	}
	// One that lies ahead of the forget may be running, and the forget sees to it.
	if s.releaser.ErasesAfter(replay.Turn.ID.Conversation(), replay.Plan.Accepted) {
		return refusal
	}
	_, err := persist(ctx, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.EraseReplay(ctx, replay.Turn.ID)
	})
	return cmp.Or(err, refusal)
}

func (s *Service) reasonToSkip(ctx context.Context, failed lanes.Entry) (turn.Skip, error) {
	if failed.Class == turn.ClassInterrupted {
		return turn.SkipInterrupted, nil
	}
	if failed.Plan.Attended {
		return turn.SkipCallerGone, nil
	}
	conversation := failed.Turn.ID.Conversation()
	memory, err := persist(ctx, s, func(ctx context.Context) (lanes.ConversationState, error) {
		if err := s.releaser.Settle(ctx, conversation); err != nil {
			return lanes.ConversationState{}, err
		}
		return s.store.Conversation(ctx, conversation)
	})
	// Replays keep their originals' order, so the replay of an earlier failure does not count as moving on.
	if memory.Order > failed.Turn.Order {
		return turn.SkipSuperseded, err
	}
	return "", err
}
