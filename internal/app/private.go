package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/worker"
)

// workerSubject is where a guest asks the owner of a private server to run a worker. The reply is empty, or says why not.
const workerSubject = "_turnpike.private.worker"

// private is the Turnpike that a command runs for itself, and for the commands that join it, when no service is up.
type private struct {
	mutex sync.Mutex // guards node once guests are admitted
	node
	seat *datadir.Presence
}

// startPrivate takes over seat, which must be the owner's.
func startPrivate(ctx context.Context, settings settings.Settings, seat *datadir.Presence, withWorker bool) (*private, error) {
	p := &private{node: node{settings: settings, log: zerolog.Nop()}, seat: seat}
	if os.Getenv("TURNPIKE_LOG_LEVEL") != "" {
		p.log = settings.Logger(os.Stderr)
	}
	if err := p.start(ctx, withWorker); err != nil {
		defer seat.Release()
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *private) start(ctx context.Context, withWorker bool) (err error) {
	if p.config, err = LoadConfig(p.settings); err != nil {
		return err
	}
	if err := p.embed("127.0.0.1:0"); err != nil {
		return err
	}
	if withWorker {
		err = p.addWorker(ctx)
	} else {
		err = p.startDispatcher(ctx, dispatcher.Reader, nil)
	}
	if errors.Is(err, jetstream.ErrNoLog) {
		return errNoStore(datadir.Folder(p.settings.DataDir))
	} else if err != nil {
		return err
	}
	conn, err := p.connect()
	if err != nil {
		return err
	}
	if _, err = conn.Subscribe(workerSubject, p.answerGuest); err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("listen for other commands: %w", err)
	}
	return p.seat.Admit(p.server.URL())
}

func (p *private) answerGuest(request *nats.Msg) {
	ctx, cancel := context.WithTimeout(context.Background(), ownerWait)
	defer cancel()
	var problem []byte
	if err := p.addWorker(ctx); err != nil {
		problem = []byte(err.Error())
	}
	if err := request.Respond(problem); err != nil {
		p.log.Warn().Err(err).Msg("answer another command")
	}
}

// addWorker replaces a reading command's dispatcher too, since only one that knows of the worker fails a missing backend at once.
func (p *private) addWorker(ctx context.Context) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.worker != nil {
		return nil
	}
	// The old one answers the reader's calls meanwhile, and goes on if the new one does not start.
	old := node{dispatcher: p.dispatcher, stopAPI: p.stopAPI}
	p.dispatcher, p.stopAPI = nil, nil
	if err := p.startDispatcher(ctx, dispatcher.Runner, &worker.Options{ShortLived: true}); err != nil {
		p.stopDispatcher()
		p.dispatcher, p.stopAPI = old.dispatcher, old.stopAPI
		return err
	}
	old.stopDispatcher()
	return nil
}

// leave returns once the guests and the running turns have finished and the store is closed.
func (p *private) leave(say func(string)) error {
	defer p.seat.Release()
	waited := sayIfSlow(say, "Staying until the other turnpike commands that use this one's server have finished.")
	err := p.seat.Outstay(context.Background())
	waited()

	p.mutex.Lock()
	defer p.mutex.Unlock()
	defer sayIfSlow(say, "Waiting for turns that still run; Ctrl-C twice leaves them for later.")()
	return errors.Join(err, p.close())
}
