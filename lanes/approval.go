package lanes

import (
	"slices"

	"github.com/turnpike/turnpike/turn"
)

// A question and its answer are each one more started entry of the running attempt. The worker appends the question.
// A dispatcher appends a person's answer, or the worker the expiry, and the log's compare-and-set picks the first.

// Ask adds a pending approval to a started entry. awaited has the ids of the approvals whose answers the worker has yet
// to read. The others may be shortened or dropped to make room.
func (e Entry) Ask(question turn.Approval, awaited []string) Entry {
	question.State = turn.ApprovalPending
	e.Turn.Approvals = append(fitApprovals(e.Turn.Approvals, awaited), question)
	e.Asking = true
	return e
}

// Settle gives a pending approval its final state. It returns false if no such approval is pending.
func (e Entry) Settle(id string, state turn.ApprovalState, by, reason string) (_ Entry, wasPending bool) {
	index := slices.IndexFunc(e.Turn.Approvals, func(approval turn.Approval) bool {
		return approval.ID == id && approval.State == turn.ApprovalPending
	})
	if index < 0 {
		return e, false
	}
	e.Turn.Approvals = slices.Clone(e.Turn.Approvals)
	settled := &e.Turn.Approvals[index]
	settled.State, settled.By, settled.Reason = state, by, reason
	e.Asking = len(e.Turn.PendingApprovals()) > 0
	return e, true
}

// endQuestions expires the pending approvals, so that no answer can reach another attempt than the one that asked.
func (e Entry) endQuestions(reason string) Entry {
	for _, question := range e.Turn.PendingApprovals() {
		e, _ = e.Settle(question.ID, turn.ApprovalExpired, "", reason)
	}
	e.Turn.Approvals = fitApprovals(e.Turn.Approvals, nil)
	return e
}
