package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Main is Run as a whole program. The first SIGINT or SIGTERM starts the drain, and a second ends it.
// It exits with 2 for bad configuration and 1 for any other error.
func Main(options Options) {
	ctx, abort, stop := Signals()
	options.Abort = abort
	err := Run(ctx, options)
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "worker:", err)
	if errors.Is(err, ErrConfig) {
		os.Exit(2)
	}
	os.Exit(1)
}

// Signals returns a context that the first SIGINT or SIGTERM ends, and a channel that the second closes.
// A third has its usual effect.
func Signals() (ctx context.Context, abort <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	second, stopped := make(chan struct{}), make(chan struct{})
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		for _, react := range []func(){cancel, func() { close(second) }} {
			select {
			case <-signals:
				react()
			case <-stopped:
				return
			}
		}
	}()
	return ctx, second, sync.OnceFunc(func() { cancel(); close(stopped) })
}
