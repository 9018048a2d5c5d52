package program

import (
	"errors"
	"fmt"
	"net/http"
	"syscall"

	"github.com/turnpike/turnpike/turn"
)

// The exit codes of every program.
const (
	ExitDone   = 0
	ExitFailed = 1
	ExitUsage  = 2
)

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usage marks an error as one that the user fixes in the command line, the settings or the config.
func Usage(err error) error { return usageError{err} }

// Usagef is Usage with a formatted error.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// ExitCode returns the code with which a program ends after err.
func ExitCode(err error) int {
	_, isUsage := errors.AsType[usageError](err)
	refusal, refused := errors.AsType[*turn.Refusal](err)
	// The statuses from 429 up mean that Turnpike is full or unreachable, which the request is not to blame for.
	isBadRequest := refused && refusal.Code.Status() < http.StatusTooManyRequests
	switch {
	case err == nil:
		return ExitDone
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return ExitFailed // No setting is wrong, and a supervisor should try again.
	case isUsage, isBadRequest:
		return ExitUsage
	default:
		return ExitFailed
	}
}
