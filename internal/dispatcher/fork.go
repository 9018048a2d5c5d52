package dispatcher

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// fork gives a drafted turn the start and the copies of the conversation that its request forks. It leaves a turn
// alone that is stored already, since its source may be gone by now. The copies take their room in memory.
func (s *Service) fork(ctx context.Context, entry *lanes.Entry, payload *lanes.Payload, memory *budget.Hold) error {
	id, from := entry.Turn.ID, payload.Request.Fork
	if from.Conversation() == id.Conversation() {
		return turn.Refuse(turn.CodeInvalid, "fork names a turn of this same conversation; name a new conversation")
	}
	if _, err := s.lastEntry(ctx, id.Account(), id); !hasCode(err, turn.CodeNotFound) {
		return err
	}
	source, err := s.forkSource(ctx, id.Account(), from)
	if err != nil {
		return err
	}
	if err := s.checkResults(ctx, source.StateAfter(), payload.Request.ToolResults); err != nil {
		return err
	}
	limit := s.options.Settings.Limits.ForkBytes
	ctx = budget.WithReply(ctx, func(ctx context.Context, bytes int64) error {
		return memory.CoverGrowing(ctx, bytes, int64(limit))
	})
	start, err := retryValueFor(ctx, s, largeCallWait, func(ctx context.Context) (lanes.ConversationState, error) {
		start, inherited, err := s.store.Fork(ctx, source, limit, entry.Turn.CreatedAt)
		payload.Inherited = inherited
		return start, err
	})
	switch {
	case errors.Is(err, jetstream.ErrForkTooLarge):
		return turn.Refuse(turn.CodeTooLarge, "the conversation of turn %s holds more than the %d bytes that a fork "+
			"may copy (TURNPIKE_MAX_FORK_BYTES); send history instead", from, limit)
	case errors.Is(err, lanes.ErrAbsent) || errors.Is(err, lanes.ErrMalformed):
		return turn.Refuse(turn.CodeNotFound,
			"a part of the conversation of turn %s has been forgotten or lost; send history instead", from)
	case err != nil:
		return err
	}
	entry.Plan.Start = &start
	entry.Needs |= start.Needs
	return nil
}

// forkSource returns the last entry of the turn that a fork starts from. It refuses an unknown turn, a forgotten one
// and another account's alike, even to the operator.
func (s *Service) forkSource(ctx context.Context, account string, id turn.ID) (source lanes.Entry, err error) {
	absent := turn.Refuse(turn.CodeNotFound,
		"fork names %s, but the account has no such turn; it may have been forgotten, or have expired", id)
	if id.Account() != account {
		return source, absent
	}
	if source, err = s.lastEntry(ctx, account, id); err == nil {
		err = s.checkNotForgotten(ctx, source)
	}
	switch {
	case hasCode(err, turn.CodeNotFound) || source.Op.Erases():
		return source, absent
	case err != nil:
		return source, err
	case source.State != turn.Succeeded:
		return source, turn.Refuse(turn.CodeNotFound,
			"fork names %s, which is %s; only a successful turn can be forked", id, source.Turn.State)
	case source.Conversation == nil:
		return source, turn.Refuse(turn.CodeNotFound, "fork names %s, which is no part of a dialogue", id)
	default:
		return source, nil
	}
}
