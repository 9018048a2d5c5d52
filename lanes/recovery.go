package lanes

import (
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/turn"
)

// ErrOtherHistory says that the log does not go on from what was read of it earlier. It was replaced by an older copy,
// or has lost its end, and may since have used the same sequences for other entries.
var ErrOtherHistory = retry.Permanent("the log has another history")

// Anchor names one record of one history of the log. A sequence alone does not, since another history reuses it.
type Anchor struct {
	Seq uint64 `json:"seq"`
	// At is when the record was stored, or zero if that is not known.
	At time.Time `json:"at,omitzero"`
}

// Recovery is what a store needs to know of its dispatcher in order to deal with a loss.
type Recovery struct {
	// ReportOnly has the store record what it finds, and leave the repair to a dispatcher that runs turns.
	ReportOnly bool
	// MayAct reports whether an attempt at the turn could change anything outside its conversation.
	MayAct func(Entry) bool
	// Seen is the last record that the dispatcher has read, and Waiting has the turns that were waiting then. Both are
	// zero for a dispatcher that is starting.
	Seen    Anchor
	Waiting map[turn.ID]bool
}

// FailAsLost ends a turn whose later entries may have been lost, so that nobody knows whether it has run.
func (e Entry) FailAsLost(now time.Time) Entry {
	const cause = "the store lost entries that may have been this turn's"
	e = e.EndAttempt(turn.Fail(turn.ClassInterrupted, cause), now)
	e = e.AmendAttempt(func(attempt *turn.Attempt) { attempt.SideEffects = true })
	return e.interrupt(cause, now)
}
