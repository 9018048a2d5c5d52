package backends

import "github.com/turnpike/turnpike/turn"

// Error is a failed run. Any other error from a driver counts as a killed run of unknown class.
type Error struct {
	turn.Failure
	// Killed says that the run was cut off, or died, before it could report what it had done.
	Killed bool
	// SessionLost says that the session to resume is unknown to the CLI, or has expired.
	SessionLost bool
}

// Reported returns the error of a run that ended by itself and said why.
func Reported(class turn.Class, format string, args ...any) *Error {
	return &Error{Failure: *turn.Fail(class, format, args...)}
}

// Killed returns the error of a run that was cut off or died.
func Killed(class turn.Class, format string, args ...any) *Error {
	return &Error{Failure: *turn.Fail(class, format, args...), Killed: true}
}
