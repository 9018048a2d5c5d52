package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/datadir"
)

// openFolder joins the data folder's owner, or becomes it.
func (l *Link) openFolder(ctx context.Context) error {
	data := datadir.Folder(l.options.Settings.DataDir)
	switch {
	case data.HasStore():
	case l.options.Detach:
		return errDetach()
	case !l.options.Create:
		return errNoStore(data)
	default:
		if err := data.Create(); err != nil {
			return err
		}
	}
	// An owner that was killed just now may hold its lock a moment longer than its port.
	const tries, pause = 3, 100 * time.Millisecond
	for try := 1; ; try++ {
		err := l.attach(ctx, data)
		if err == nil || l.seat == nil || try == tries || program.ExitCode(err) == program.ExitUsage {
			return err
		}
		if err := errors.Join(l.Close(), datadir.Sleep(ctx, pause)); err != nil {
			return err
		}
		l.seat = nil
	}
}

func (l *Link) attach(ctx context.Context, data datadir.Folder) error {
	waitCtx, cancel := context.WithTimeoutCause(ctx, ownerWait,
		fmt.Errorf("another process has kept %s locked for %s; check that it is not stopped", data, ownerWait))
	defer cancel()
	waited := sayIfSlow(l.options.Say, fmt.Sprintf("Waiting for another process to open or close %s.", data))
	seat, err := data.Enter(waitCtx)
	waited()
	if err != nil {
		return err
	}
	l.Private = seat.Owner != nil || seat.PrivateURL != ""
	switch {
	case l.Private && l.options.Detach:
		seat.Release()
		return errDetach()
	case seat.Owner != nil:
		if l.private, err = startPrivate(ctx, l.options.Settings, seat, l.options.Worker); err != nil {
			return err
		}
		return l.dial("", l.private.server.InProcess()...)
	case !l.Private:
		l.seat = seat
		return l.dial("", nats.MaxReconnects(int(restartWait/reconnectWait)))
	default:
		l.seat = seat
		if err := l.dial(seat.PrivateURL, nats.NoReconnect()); err != nil || !l.options.Worker {
			return err
		}
		return l.askForWorker(waitCtx)
	}
}

func (l *Link) askForWorker(ctx context.Context) error {
	reply, err := l.conn.RequestWithContext(ctx, workerSubject, nil)
	if err != nil {
		return fmt.Errorf("ask the command that serves %s for a worker: %w; run this again", l.Place, err)
	}
	if len(reply.Data) > 0 {
		return program.Usagef("%s", reply.Data)
	}
	return nil
}

func errNoStore(data datadir.Folder) error {
	const advice = "run `turnpike serve` or `turnpike agent`, or set TURNPIKE_DATA_DIR or TURNPIKE_NATS_URL"
	return program.Usagef("%w in %s; %s", ErrNoStore, data, advice)
}

func errDetach() error {
	return program.Usagef("--detach needs a Turnpike that stays up; start `turnpike serve`, or set TURNPIKE_NATS_URL")
}
