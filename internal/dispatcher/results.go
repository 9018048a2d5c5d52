package dispatcher

import (
	"cmp"
	"context"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// checkOwnResults refuses results that do not answer the calls at which their turn's conversation ends. While an
// earlier turn is still open, nobody knows those calls, so the worker makes the check instead.
func (s *Service) checkOwnResults(ctx context.Context, entry lanes.Entry, request turn.Request) error {
	// Limits.Check has compared the results with the request's own history.
	if len(request.ToolResults) == 0 || len(request.History) > 0 || request.Stateless {
		return nil
	}
	conversation := entry.Turn.ID.Conversation()
	state, err := retryValue(ctx, s, func(ctx context.Context) (*lanes.ConversationState, error) {
		if idle, err := s.scheduler.Idle(ctx, conversation); err != nil || !idle {
			return nil, err
		}
		state, err := s.store.Conversation(ctx, conversation)
		return &state, err
	})
	if err != nil || state == nil {
		return err
	}
	if err := s.checkResults(ctx, *state, request.ToolResults); err != nil {
		// If another turn has taken the place that this one asks for, that is the cause.
		return cmp.Or(s.admit(ctx, &entry), err)
	}
	return nil
}

// checkResults refuses results that do not answer exactly the calls at which a conversation with this state ends.
func (s *Service) checkResults(ctx context.Context, state lanes.ConversationState, results []turn.ToolResult) error {
	if len(results) == 0 {
		return nil
	}
	open, err := retryValue(ctx, s, func(ctx context.Context) ([]string, error) {
		return s.store.Past(state).OpenCalls(ctx, state)
	})
	if err != nil {
		return err
	}
	return turn.CheckResults(open, results)
}
