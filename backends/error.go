package backends

import "github.com/turnpike/turnpike/turn"

// Error is a failed run. Any other error from a driver counts as a killed run of unknown class.
type Error struct {
	turn.Failure
	// Killed says that the run was cut off, or died, before it could say why.
	Killed bool
	// AllToolsReported is set by the worker, not by a driver. See Stream.AllToolsReported.
	AllToolsReported bool
	// SessionLost says that the session to resume is unknown to the CLI, or has expired.
	SessionLost bool
	// Rejected says that the API found the request malformed. The fault may lie in the history of a resumed session,
	// so the turn gets one try in a new one.
	Rejected bool
	// TryAgain says that the failure may come from a race, such as two CLIs refreshing one token. A turn's first such
	// failure is retried at once, and starts no cooldown.
	TryAgain bool
	// WholeLogin says that the vendor's rate limit covers all of the login's models.
	WholeLogin bool
	// Unsafe says that the CLI does not obey the policy, so that the worker must stop offering it.
	Unsafe bool

	// classified is nil unless Classify made the error.
	classified *classification
}

// Reported returns the error of a run that ended by itself and said why.
func Reported(class turn.Class, format string, args ...any) *Error {
	return &Error{Failure: *turn.Fail(class, format, args...)}
}

// Killed returns the error of a run that was cut off or died.
func Killed(class turn.Class, format string, args ...any) *Error {
	return &Error{Failure: *turn.Fail(class, format, args...), Killed: true}
}

// ToolIsOn returns the error for a CLI that has a tool which the policy turned off.
func ToolIsOn(provider, tool string) *Error {
	failure := Killed(turn.ClassUnavailable,
		"%s has its tool %.60q on, though the policy turns it off; install a version of the CLI that Turnpike supports",
		provider, tool)
	failure.Unsafe = true
	return failure
}
