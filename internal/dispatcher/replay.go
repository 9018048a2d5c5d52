package dispatcher

import (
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
		return turn.Replayed{}, err
	}
	request.Key, request.Conversation, request.Agent = key, original.Turn.Conversation, original.Turn.Agent
	request.After, request.Attended, request.RetrySeconds = "", false, nil
	// The original's history stays the start of its conversation. A stateless turn has no conversation to rely on.
	if !request.Stateless {
		request.History = nil
	}
	if replay.Model != "" {
		request.Model, request.Fallbacks = replay.Model, nil
	}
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
	replayed, err := s.present(ctx, entry)
	if !created {
		return turn.Replayed{Turn: &replayed, Skipped: turn.SkipReplayed}, err
	}
	return turn.Replayed{Turn: &replayed}, err
}

func (s *Service) reasonToSkip(ctx context.Context, failed lanes.Entry) (turn.Skip, error) {
	if failed.Class == turn.ClassInterrupted {
		return turn.SkipInterrupted, nil
	}
	if failed.Plan.Attended {
		return turn.SkipCallerGone, nil
	}
	conversation := failed.Turn.ID.Conversation()
	memory, err := persist(ctx, s, func(ctx context.Context) (lanes.Memory, error) {
		if err := s.releaser.Settle(ctx, conversation); err != nil {
			return lanes.Memory{}, err
		}
		return s.store.Memory(ctx, conversation)
	})
	// Replays keep their originals' order, so the replay of an earlier failure does not count as moving on.
	if memory.Order > failed.Turn.Order {
		return turn.SkipSuperseded, err
	}
	return "", err
}
