// Package signals turns SIGINT and SIGTERM into the two stages in which a program stops.
package signals

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Notify returns a context that the first SIGINT or SIGTERM ends, and a channel that the second closes.
// A third has its usual effect.
func Notify() (ctx context.Context, abort <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	second, stopped := make(chan struct{}), make(chan struct{})
	received := make(chan os.Signal, 2)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(received)
		for _, react := range []func(){cancel, func() { close(second) }} {
			select {
			case <-received:
				react()
			case <-stopped:
				return
			}
		}
	}()
	return ctx, second, sync.OnceFunc(func() { cancel(); close(stopped) })
}
