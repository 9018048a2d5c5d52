package jsonrpc

import (
	"context"
	"errors"
	"time"
)

var errSilent = errors.New("the CLI said nothing")

// Poll handles the next message, if one comes within the time. It is for a driver that also waits for something else.
func (c *Conn) Poll(ctx context.Context, handle Handler, longest time.Duration) (heard bool, err error) {
	wait, cancel := context.WithTimeoutCause(ctx, longest, errSilent)
	defer cancel()
	message, err := c.read(wait)
	switch {
	case errors.Is(err, errSilent) && c.Child().Exited():
		message, err = c.read(ctx) // The time may be too short for the death to be explained.
	case errors.Is(err, errSilent):
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, c.dispatch(ctx, message, handle)
}
