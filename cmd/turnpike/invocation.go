package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/worker"
)

// exitInterrupted is the shells' code for a program that Ctrl-C ended.
const exitInterrupted = 130

// echoWait leaves time to cancel when one signal arrives twice: timeout(1) sends it to the process and to its group.
const echoWait = time.Second

// invocation is what every command's Run is given.
type invocation struct {
	globals
	*screen

	ctx  context.Context
	link *link.Link
}

// interruptible returns a context that ends with the first SIGINT or SIGTERM. The second ends the process,
// which loses nothing: every write is synced, and the guard ends the CLIs.
func (in *invocation) interruptible() context.Context {
	if in.ctx == nil {
		var abort <-chan struct{}
		in.ctx, abort, _ = worker.Signals()
		go func() {
			<-in.ctx.Done()
			time.Sleep(echoWait)
			<-abort
			os.Exit(exitInterrupted)
		}()
	}
	return in.ctx
}

// open links the command to a dispatcher until it ends. It fills in what options leaves out.
func (in *invocation) open(options app.LinkOptions) (ctx context.Context, err error) {
	if options.Settings.DataDir == "" {
		if options.Settings, err = app.LoadSettings(); err != nil {
			return nil, err
		}
	}
	options.Account, options.Say = in.Account, func(text string) { in.sayf("%s", text) }
	ctx = in.interruptible()
	in.link, err = link.Open(ctx, options)
	return ctx, err
}

// openToRead is open for a command that needs no worker. It says so when it reads a store that nothing serves.
func (in *invocation) openToRead() (context.Context, error) {
	ctx, err := in.open(app.LinkOptions{})
	if err == nil && in.link.Private {
		in.sayf("No service is up; using the store in %s.", in.link.Place)
	}
	return ctx, err
}

// report tells the user about err, or else about output that was lost, and returns it.
func (in *invocation) report(err error) error {
	if lost := in.takeWriteError(); lost != nil {
		err = lost
	}
	switch {
	case err == nil, errors.Is(err, errReported), errors.Is(err, syscall.EPIPE):
	case in.ctx != nil && in.ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(in.ctx))):
		in.sayf("turnpike: interrupted")
	case in.link != nil:
		err = in.link.Explain(err)
		fallthrough
	default:
		in.sayf("turnpike: %v", err)
	}
	return err
}

func (in *invocation) close() error {
	if in.link == nil {
		return nil
	}
	err := in.link.Close()
	in.link = nil
	return err
}
