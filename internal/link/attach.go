package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/retry"
)

var errDetach = program.Usagef(
	"--detach needs a Turnpike that stays up; start `turnpike serve`, or set TURNPIKE_NATS_URL")

// openFolder connects to the data folder's owner, or becomes the owner.
func (l *Link) openFolder(ctx context.Context) error {
	folder := datadir.Folder(l.options.Settings.DataDir)
	switch {
	case folder.HasStore():
	case l.options.Detach:
		return errDetach
	case !l.options.Create:
		return app.NoStoreError(folder)
	default:
		if err := folder.Create(); err != nil {
			return err
		}
	}
	// An owner that was killed just now may hold its lock a moment longer than its port, so a failure to reach
	// another process is tried again.
	const tries, pause = 3, 100 * time.Millisecond
	for try := 1; ; try++ {
		err := l.attach(ctx, folder)
		foundOwner := l.presence != nil && !l.presence.IsOwner()
		if err == nil || !foundOwner || try == tries || program.ExitCode(err) == program.ExitUsage {
			return err
		}
		if err := l.Close(); err != nil {
			return err
		}
		l.presence = nil
		if !retry.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

// attach is one try of openFolder. Whatever it leaves open after an error, Close closes.
func (l *Link) attach(ctx context.Context, folder datadir.Folder) (err error) {
	waitCtx, cancel := context.WithTimeoutCause(ctx, ownerWait,
		fmt.Errorf("another process has kept %s locked for %s; check that it is not stopped", folder, ownerWait))
	defer cancel()
	done := l.sayIfSlow(fmt.Sprintf("Waiting for another process to open or close %s.", folder))
	l.presence, err = folder.Enter(waitCtx)
	done()
	if err != nil {
		return err
	}
	l.Private = l.presence.IsOwner() || l.presence.PrivateURL() != ""
	switch {
	case !l.Private:
		return l.dial("", nats.MaxReconnects(int(restartWait/reconnectWait)))
	case l.options.Detach:
		return errDetach
	case l.presence.IsOwner():
		if l.server, err = app.StartPrivate(ctx, l.options.Settings, l.presence, l.options.Worker); err != nil {
			return err
		}
		return l.dial("", l.server.InProcess()...)
	default:
		if err := l.dial(l.presence.PrivateURL(), nats.NoReconnect()); err != nil || !l.options.Worker {
			return err
		}
		return l.askForWorker(waitCtx)
	}
}

// askForWorker has the owner of a private server start a worker, which it may not have needed itself.
func (l *Link) askForWorker(ctx context.Context) error {
	reply, err := l.conn.RequestWithContext(ctx, app.WorkerSubject, nil)
	if err != nil {
		return fmt.Errorf("ask the command that serves %s for a worker: %w; run this again", l.Place, err)
	}
	if len(reply.Data) > 0 {
		return program.Usagef("%s", reply.Data)
	}
	return nil
}

// stopServer stops this command's private server, once its guests and its running turns have finished.
func (l *Link) stopServer() error {
	done := l.sayIfSlow("Staying until the other turnpike commands that use this one's server have finished.")
	err := l.presence.WaitForGuests(context.Background())
	done()

	done = l.sayIfSlow("Waiting for turns that still run; Ctrl-C twice leaves them for later.")
	defer done()
	return errors.Join(err, l.server.Close())
}

// sayIfSlow shows text to the user unless done is called within a second.
func (l *Link) sayIfSlow(text string) (done func()) {
	timer := time.AfterFunc(time.Second, func() { l.options.Say(text) })
	return func() { timer.Stop() }
}
