package dispatcher

import (
	"context"
	"slices"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Decide answers a pending approval, and returns its turn. Only the first answer counts. Its account may repeat it,
// and any other answer is refused.
func (s *Service) Decide(ctx context.Context, account string, decision turn.Decision) (turn.Turn, error) {
	if err := decision.Check(); err != nil {
		return turn.Turn{}, err
	}
	// This finds no turn of another account, except for the operator.
	last, err := s.lastEntry(ctx, account, decision.ID)
	if err != nil {
		return turn.Turn{}, err
	}
	if !policy.MayDecide(s.Config(), account, decision.ID) {
		return turn.Turn{}, turn.Refuse(turn.CodeForbidden,
			"account %s may not decide approvals; ask the operator to, or set accounts.%s.approve", account, account)
	}
	writing, stop := context.WithTimeout(ctx, callWait)
	defer stop()
	last, err = lanes.Update(writing, s.store, last, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		question, _ := last.Turn.Approval(decision.Approval)
		next, wasPending := last.Settle(decision.Approval, decision.State(), account, decision.Reason)
		return next, nil, wasPending && s.awaitsAnswer(last.Header) && s.fleet.Now().Before(question.ExpiresAt)
	})
	if err != nil {
		return turn.Turn{}, err
	}
	if err := checkDecided(last.Turn, account, decision); err != nil {
		return turn.Turn{}, err
	}
	logs.ForTurn(s.options.Log, decision.ID).Info().Str("approval", decision.Approval).Str("by", account).
		Str("state", string(decision.State())).Msg("an approval was decided")
	if last.Kind == lanes.Started {
		delivery := lanes.Delivery{Ticket: last.ClaimedTicket()}
		notice := lanes.WorkerRequest{Kind: lanes.RequestAnswered, Delivery: delivery}
		_, _ = s.store.Ask(ctx, last.Holder, notice) // A worker that misses this finds the answer in the log.
	}
	return s.present(ctx, last)
}

// checkDecided returns a refusal unless the turn has the account's decision.
func checkDecided(decided turn.Turn, account string, decision turn.Decision) error {
	approval, found := decided.Approval(decision.Approval)
	switch {
	case !found:
		return turn.Refuse(turn.CodeNotFound, "turn %s has no approval %.40q", decided.ID, decision.Approval)
	case approval.State == decision.State() && approval.By == account:
		return nil
	case approval.By != "":
		return turn.Refuse(turn.CodeConflict, "approval %s was already %s by %s",
			approval.ID, approval.State, approval.By)
	case approval.State == turn.ApprovalPending:
		return turn.Refuse(turn.CodeConflict, "approval %s has expired: its time is up, or its worker is gone",
			approval.ID)
	default:
		return turn.Refuse(turn.CodeConflict, "approval %s has expired: %s", approval.ID, approval.Reason)
	}
}

// awaitsAnswer reports whether a turn has a pending approval, and a worker to act on the answer.
func (s *Service) awaitsAnswer(header lanes.Header) bool {
	if !header.Asking {
		return false
	}
	silence, _ := s.fleet.Silence(header.Holder)
	return !silence.Gone
}

// withApprovals adds to a running turn's events what the log says of its approvals, in case their events were lost: the
// pending ones, and the latest that were settled. Those events repeat the cursor of the one before them.
func withApprovals(events []turn.Event, entry lanes.Entry, cursor turn.Cursor) []turn.Event {
	const settledShown = 8
	if entry.Kind != lanes.Started {
		return events
	}
	approvals := entry.Turn.Approvals
	for index, approval := range approvals {
		pending := approval.State == turn.ApprovalPending
		told := slices.ContainsFunc(events, func(event turn.Event) bool {
			return event.Approval != nil && event.Approval.ID == approval.ID &&
				(pending || event.Approval.State == approval.State)
		})
		if !told && (pending || index >= len(approvals)-settledShown) {
			events = append(events, turn.Event{Cursor: cursor, Type: turn.EventApproval, Approval: &approval})
		}
	}
	return events
}
