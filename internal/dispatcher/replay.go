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
	original, err := s.lastEntry(ctx, account, replay.ID)
	if err != nil {
		return turn.Replayed{}, err
	}
	unanswered := original.State == turn.Failed || original.State == turn.Cancelled
	if !unanswered || original.Op.Erases() {
		return turn.Replayed{}, turn.Refuse(turn.CodeConflict,
			"turn %s is %s; only a failed or cancelled message can be replayed", replay.ID, original.Turn.State)
	}
	if err := s.checkNotForgotten(ctx, original); err != nil {
		return turn.Replayed{}, err
	}
	key := replayKey(replay.ID)
	earlier, err := s.Describe(ctx, account, replay.ID.Conversation().Turn(key))
	if err == nil {
		return turn.Replayed{Turn: &earlier, Skipped: turn.SkipReplayed}, nil
	}
	if !hasCode(err, turn.CodeNotFound) {
		return turn.Replayed{}, err
	}
	if replay.Cautious {
		skip, err := s.reasonToSkip(ctx, original)
		if err != nil || skip != "" {
			return turn.Replayed{Skipped: skip}, err
		}
	}
	return s.storeReplay(ctx, original, replay, key)
}

func replayKey(original turn.ID) string { return "replay of " + string(original) }

// storeReplay submits the original's request again under key. For a dry run it only checks that this would work.
func (s *Service) storeReplay(
	ctx context.Context, original lanes.Entry, replay turn.Replay, key string,
) (turn.Replayed, error) {
	request, err := retryValue(ctx, s, func(ctx context.Context) (turn.Request, error) {
		return s.store.Request(ctx, original)
	})
	if err != nil {
		// A forget may have begun meanwhile.
		return turn.Replayed{}, cmp.Or(s.checkNotForgotten(ctx, original), absentAsForgotten(err, original))
	}
	request = replayOf(request, original.Turn, replay.Model)
	request.Key = key
	// Any command was taken out of the message when the original was stored, so it is not parsed again.
	originalOp := func(*turn.Request) (lanes.Op, error) { return original.Op, nil }
	entry, err := s.draft(original.Turn.Account, &request, originalOp)
	if err == nil {
		err = s.checkReplayedResults(ctx, entry, request)
	}
	if err != nil || replay.DryRun {
		return turn.Replayed{}, err
	}
	entry.Turn.ReplayOf = replay.ID
	entry.Turn.Order = original.Turn.Order
	entry.Turn.Preview = original.Turn.Preview
	entry.Plan.Seeds = false
	entry, created, err := s.accept(ctx, entry, &lanes.Payload{Request: &request}, nil)
	// A reused key means that another caller has just replayed the turn on another model. entry is then that replay.
	if err != nil && !hasCode(err, turn.CodeKeyReused) {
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

// checkReplayedResults refuses to replay results whose calls the conversation has left behind.
func (s *Service) checkReplayedResults(ctx context.Context, replay lanes.Entry, request turn.Request) error {
	err := s.checkOwnResults(ctx, replay, request)
	if !hasCode(err, turn.CodeInvalid) {
		return err
	}
	// Another caller's replay may have just brought them.
	if _, lookErr := s.lastEntry(ctx, replay.Turn.Account, replay.Turn.ID); lookErr == nil {
		return nil
	}
	return turn.Refuse(turn.CodeConflict, "the turn's tool results no longer fit its conversation: %v", err)
}

// replayOf turns the original's stored request into its replay's. A model that is not empty replaces the original's.
func replayOf(request turn.Request, original turn.Turn, model string) turn.Request {
	request.Conversation = original.Conversation
	request.Agent = original.Agent
	request.After = ""
	request.Fork = "" // The conversation already starts as that fork.
	// An attended turn's retry window was chosen for its waiting caller, who has gone.
	if request.Attended {
		request.Attended = false
		request.RetrySeconds = nil
	}
	// The conversation already starts with the original's history, so only a stateless turn must bring it again.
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

// checkNotForgotten refuses a turn that a forget has erased, or that a queued forget will erase.
func (s *Service) checkNotForgotten(ctx context.Context, original lanes.Entry) error {
	if err := s.sync(ctx); err != nil {
		return err
	}
	// A forget stays open until it has erased the turn. Looking for an open forget first and for the turn second is
	// therefore sure to notice it.
	if s.scheduler.ErasesAfter(original.Turn.ID.Conversation(), original.Turn.Order) {
		return absentAsForgotten(lanes.ErrAbsent, original)
	}
	err := s.retry(ctx, func(ctx context.Context) error {
		return s.store.CheckStored(ctx, original.Plan.Accepted)
	})
	return absentAsForgotten(err, original)
}

func absentAsForgotten(err error, original lanes.Entry) error {
	if errors.Is(err, lanes.ErrAbsent) {
		return turn.Refuse(turn.CodeNotFound,
			"the conversation of turn %s was forgotten, or has expired", original.Turn.ID)
	}
	return err
}

// withdrawIfForgotten erases a stored replay if a forget of its original came in while it was being stored.
func (s *Service) withdrawIfForgotten(ctx context.Context, original, replay lanes.Entry) error {
	refusal := s.checkNotForgotten(ctx, original)
	if !hasCode(refusal, turn.CodeNotFound) {
		return refusal
	}
	// A replay that was stored ahead of the forget may be running already. The forget will cancel and erase it.
	if s.scheduler.ErasesAfter(replay.Turn.ID.Conversation(), replay.Plan.Accepted) {
		return refusal
	}
	err := s.retry(ctx, func(ctx context.Context) error {
		return s.store.EraseReplay(ctx, replay.Turn.ID)
	})
	return cmp.Or(err, refusal)
}

// reasonToSkip returns why a cautious replay leaves the turn alone, or "" if it does not.
func (s *Service) reasonToSkip(ctx context.Context, failed lanes.Entry) (turn.Skip, error) {
	if failed.Class == turn.ClassInterrupted || failed.Turn.MayHaveActed() {
		return turn.SkipInterrupted, nil
	}
	if failed.Plan.Attended {
		return turn.SkipCallerGone, nil
	}
	conversation := failed.Turn.ID.Conversation()
	state, err := retryValue(ctx, s, func(ctx context.Context) (lanes.ConversationState, error) {
		if err := s.scheduler.SyncConversation(ctx, conversation); err != nil {
			return lanes.ConversationState{}, err
		}
		return s.store.Conversation(ctx, conversation)
	})
	// Replays keep their originals' order, so the replay of an earlier failure does not count as moving on.
	if state.Order > failed.Turn.Order {
		return turn.SkipSuperseded, err
	}
	return "", err
}
