package lanes

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// failAfterActing returns the finished entry of a turn whose only attempt had side effects.
func failAfterActing(plan Plan, failure AttemptFailure) Entry {
	plan.Chain = []string{"p/m"}
	return Accept(turn.Turn{ID: "t"}, plan, "", "").Placed(20).
		StartAttempt("worker", "claim", turn.Attempt{SideEffects: true}).Placed(21).
		AfterFailure(failure, 3, time.Now())
}

func TestRefusedSessionIsRememberedUntilItIsReplaced(t *testing.T) {
	t.Parallel()
	before := ConversationState{Turns: 2}.Bind(Binding{Provider: "p", Fence: 7}).Bind(Binding{Provider: "q", Fence: 9})
	failed := failAfterActing(Plan{}, AttemptFailure{Fresh: turn.ReasonExpired, Session: 7})
	state, _ := failed.Conversation.Over(before)
	check.Equal(t, state.Bindings, before.Bindings)
	check.Equal(t, state.RestartReason("q", 9), "")

	state = state.Succeed(Entry{}, time.Now()).Bind(Binding{Provider: "q", Fence: 30})
	check.Equal(t, state.RestartReason("p", 7), turn.ReasonExpired)
	check.Equal(t, len(state.Bind(Binding{Provider: "p", Fence: 40}).Restarts), 0)
}

func TestPastThatOverflowedIsRememberedUntilTheProviderAnswers(t *testing.T) {
	t.Parallel()
	failed := failAfterActing(Plan{}, AttemptFailure{Fresh: turn.ReasonOverflow})
	state, _ := failed.Conversation.Over(ConversationState{Seed: 1})
	check.Equal(t, state.Succeed(Entry{}, time.Now()).RestartReason("p", 0), turn.ReasonOverflow)
	check.Equal(t, state.Succeed(failed, time.Now()).RestartReason("p", 0), "")
}

func TestStatelessTurnAddsNothingToItsConversation(t *testing.T) {
	t.Parallel()
	failed := failAfterActing(Plan{Stateless: true}, AttemptFailure{Fresh: turn.ReasonOverflow})
	check.Equal(t, failed.Conversation, nil)
}
