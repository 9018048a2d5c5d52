package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/internal/signals"
)

// exitInterrupted is the shells' code for a program that Ctrl-C ended.
const exitInterrupted = 130

// repeatedSignalWait is how long after the first signal a second one takes effect at the earliest. It leaves time to
// cancel the turn when one signal arrives twice, as it does from timeout(1), which signals the process and its group.
const repeatedSignalWait = time.Second

// invocation is what every command's Run is given: the global flags, the screen to print on, and the link once it is
// open.
type invocation struct {
	globals
	*screen

	// ctx is nil until interruptible is called, and link until open is.
	ctx  context.Context
	link *link.Link
}

// interruptible returns a context that ends with the first SIGINT or SIGTERM. The second signal ends the process. That
// loses nothing, because every write is synced and the guard process ends the CLIs.
func (in *invocation) interruptible() context.Context {
	if in.ctx == nil {
		var abort <-chan struct{}
		in.ctx, abort, _ = signals.Notify()
		go func() {
			<-in.ctx.Done()
			time.Sleep(repeatedSignalWait)
			<-abort
			os.Exit(exitInterrupted)
		}()
	}
	return in.ctx
}

// open connects the command to a dispatcher, and returns the command's context. It loads the settings if options has
// none. main closes the link.
func (in *invocation) open(options link.Options) (ctx context.Context, err error) {
	if options.Settings.DataDir == "" {
		if options.Settings, err = app.LoadSettings(); err != nil {
			return nil, err
		}
	}
	options.Account = in.Account
	options.Say = func(text string) { in.sayf("%s", text) }
	ctx = in.interruptible()
	in.link, err = link.Open(ctx, options)
	return ctx, err
}

// openToRead is open for a command that needs no worker. It says so when it reads a store that nothing serves.
func (in *invocation) openToRead() (context.Context, error) {
	ctx, err := in.open(link.Options{})
	if err == nil && in.link.Private {
		in.sayf("No service is up; using the store in %s.", in.link.Place)
	}
	return ctx, err
}

// report tells the user about an error, and returns it. A failure to write to stdout takes the place of err.
func (in *invocation) report(err error) error {
	if lost := in.takeWriteError(); lost != nil {
		err = lost
	}
	switch {
	case err == nil, errors.Is(err, errReported), errors.Is(err, syscall.EPIPE):
	case in.isInterruption(err):
		in.sayf("turnpike: interrupted")
	case in.link != nil:
		err = in.link.Explain(err)
		fallthrough
	default:
		in.sayf("turnpike: %v", err)
	}
	return err
}

// isInterruption reports whether err comes from the user's Ctrl-C.
func (in *invocation) isInterruption(err error) bool {
	if in.ctx == nil || in.ctx.Err() == nil {
		return false
	}
	return errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(in.ctx))
}

func (in *invocation) close() error {
	if in.link == nil {
		return nil
	}
	err := in.link.Close()
	in.link = nil
	return err
}
