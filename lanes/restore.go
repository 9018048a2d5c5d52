package lanes

import (
	"time"

	"github.com/turnpike/turnpike/turn"
)

// AfterRestore returns the entry that follows the last one of a turn that was open in a backup. mayHaveActedSince says
// that the old system may have run the turn after the backup, with side effects. It returns false if the turn simply
// goes on waiting.
func (e Entry) AfterRestore(mayHaveActedSince bool, backedUp, now time.Time) (_ Entry, changed bool) {
	cause := "the store was restored from a backup of " + backedUp.UTC().Format(time.RFC3339) +
		", in which this turn was " + string(e.Turn.State)
	switch {
	case e.Op != "":
		return e, false
	case mayHaveActedSince || e.mayHaveActed():
		if e.Waiting() {
			cause += ", and the old system may have run it since"
		}
		e = e.EndAttempt(turn.Fail(turn.ClassInterrupted, "%s", cause), now)
		// This is what tells the conversation's next turn that work may have been left half done.
		e = e.AmendAttempt(func(attempt *turn.Attempt) { attempt.SideEffects = true })
		e.Claim = ""
		return e.interrupt(cause, now), true
	case e.Kind == Started:
		e.Claim = ""
		return e.HandBack(now), true
	default:
		return e, false
	}
}
