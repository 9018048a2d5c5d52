package dispatcher

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
)

const (
	// callWait is how long a call to the store is retried. It outlasts a leader election.
	callWait = 10 * time.Second
	// largeCallWait also leaves a busy host the time to store tens of megabytes.
	largeCallWait = time.Minute
	// callsAtOnce is how many calls to the store one listing, forget or sweep makes in parallel.
	callsAtOnce = 8
)

// retryValue repeats a call to the store through a leader election. It gives up at once if NATS is away altogether.
func retryValue[T any](ctx context.Context, s *Service, call func(context.Context) (T, error)) (T, error) {
	return retryValueFor(ctx, s, callWait, call)
}

func retryValueFor[T any](
	ctx context.Context, s *Service, window time.Duration, call func(context.Context) (T, error),
) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, window)
	defer cancel()
	return retry.Value(ctx, func() (value T, err error) {
		if err := s.Ready(); err != nil {
			return value, err
		}
		return call(ctx)
	})
}

// retry is retryValue for a call that returns only an error.
func (s *Service) retry(ctx context.Context, call func(context.Context) error) error {
	_, err := retryValue(ctx, s, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}
