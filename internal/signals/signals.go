// Package signals turns SIGINT and SIGTERM into the two stages in which a program stops, and catches
// SIGHUP.
package signals

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// EchoWindow is how long after a signal another one counts as the same. timeout(1) and some supervisors signal both a
// process and its group, so that one request to stop arrives twice.
const EchoWindow = 200 * time.Millisecond

// Notify returns a context that the first SIGINT or SIGTERM ends, and a channel that the second closes.
// A third has its usual effect.
func Notify() (ctx context.Context, abort <-chan struct{}, stop func()) {
	received := make(chan os.Signal, 1)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	return stages(received)
}

// Hangups returns a channel that receives SIGHUP, which no longer ends the process from then on.
func Hangups() <-chan os.Signal {
	received := make(chan os.Signal, 1)
	signal.Notify(received, syscall.SIGHUP)
	return received
}

func stages(received chan os.Signal) (ctx context.Context, abort <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	second, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer signal.Stop(received)
		for _, react := range []func(){cancel, func() { close(second) }} {
			select {
			case <-received:
				react()
				discardEchoes(received)
			case <-stopped:
				return
			}
		}
	}()
	return ctx, second, sync.OnceFunc(func() { cancel(); close(stopped) })
}

// discardEchoes takes the whole window even if the program is done sooner, since an echo could still kill it.
func discardEchoes(received <-chan os.Signal) {
	time.Sleep(EchoWindow)
	select {
	case <-received:
	default:
	}
}
