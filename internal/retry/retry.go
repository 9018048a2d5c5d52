// Package retry repeats a call through outages of the store.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// Value repeats a call until it succeeds, fails with a permanent error, or ctx ends. It returns what the last call
// returned, so when ctx ends the error is that of the call.
func Value[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for failures := 0; ; failures++ {
		value, err := call()
		if err == nil || IsPermanent(err) || !BackOff(ctx, failures) {
			return value, err
		}
	}
}

// Do is Value for a call that returns only an error.
func Do(ctx context.Context, call func() error) error {
	_, err := Value(ctx, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

type permanentError struct{ message string }

func (e *permanentError) Error() string { return e.message }

// Permanent is errors.New for an error that another try would only repeat.
func Permanent(message string) error { return &permanentError{message} }

// IsPermanent reports whether err is, or wraps, an error made by Permanent or a *turn.Refusal.
func IsPermanent(err error) bool {
	_, permanent := errors.AsType[*permanentError](err)
	_, refused := errors.AsType[*turn.Refusal](err)
	return permanent || refused
}

// BackOff waits before the next try: 2 ms after the first failure, doubling up to 250 ms. It returns false if ctx ends
// first.
func BackOff(ctx context.Context, failures int) bool {
	return Sleep(ctx, min(2*time.Millisecond<<min(failures, 10), 250*time.Millisecond))
}

// Sleep waits for the duration. It returns false if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
