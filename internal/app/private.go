package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/executor"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
)

const (
	// WorkerSubject is where a guest asks a private server to start a worker. The reply is empty once the worker
	// runs, and otherwise holds the error's text.
	WorkerSubject = "_turnpike.private.worker"
	// workerStartWait is how long the worker that a guest asks for may take to start.
	workerStartWait = 2 * time.Minute
)

// ErrNoStore means that nothing runs on the data folder, and nothing has been stored in it.
var ErrNoStore = errors.New("nothing is running, and there is no store")

// NoStoreError returns ErrNoStore as a usage error that names the folder and says what to do.
func NoStoreError(folder datadir.Folder) error {
	const advice = "run `turnpike serve` or `turnpike agent`, or set TURNPIKE_DATA_DIR or TURNPIKE_NATS_URL"
	return program.Usagef("%w in %s; %s", ErrNoStore, folder, advice)
}

// PrivateServer is the NATS server, dispatcher and optional worker that a command runs when no service is up.
// Commands that start meanwhile use it too, as its guests.
type PrivateServer struct {
	mutex sync.Mutex // guards node once guests are admitted
	node  node
}

// StartPrivate starts a private server and admits guests to it. The presence must be that of the folder's owner.
func StartPrivate(
	ctx context.Context, settings settings.Settings, presence *datadir.Presence, withWorker bool,
) (*PrivateServer, error) {
	p := &PrivateServer{node: node{settings: settings, log: zerolog.Nop()}}
	if os.Getenv("TURNPIKE_LOG_LEVEL") != "" {
		p.node.log = settings.Logger(os.Stderr)
	}
	err := p.start(ctx, withWorker)
	if err == nil {
		err = presence.Admit(p.node.server.URL())
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *PrivateServer) start(ctx context.Context, withWorker bool) error {
	cfg, err := LoadConfig(p.node.settings)
	if err != nil {
		return err
	}
	p.node.config = config.NewSource(cfg)
	if err := p.node.embed("127.0.0.1:0"); err != nil {
		return err
	}
	if withWorker {
		err = p.addWorker(ctx)
	} else {
		err = p.node.startDispatcher(ctx, dispatcher.RoleReader, nil)
	}
	if errors.Is(err, jetstream.ErrNoLog) {
		return NoStoreError(datadir.Folder(p.node.settings.DataDir))
	} else if err != nil {
		return err
	}
	conn, err := p.node.connect()
	if err != nil {
		return err
	}
	if _, err = conn.Subscribe(WorkerSubject, p.answerGuest); err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("listen for other commands: %w", err)
	}
	return nil
}

// InProcess returns the options with which the owner connects to its own server, without a socket.
func (p *PrivateServer) InProcess() []nats.Option { return p.node.server.InProcess() }

func (p *PrivateServer) answerGuest(request *nats.Msg) {
	ctx, cancel := context.WithTimeout(context.Background(), workerStartWait)
	defer cancel()
	var problem []byte
	if err := p.addWorker(ctx); err != nil {
		problem = []byte(err.Error())
	}
	if err := request.Respond(problem); err != nil {
		p.node.log.Warn().Err(err).Msg("answer another command")
	}
}

// addWorker starts a worker, unless one runs. It starts a new dispatcher with it, because only a dispatcher that
// knows this to be the only worker can fail a turn at once when the worker lacks its backend.
func (p *PrivateServer) addWorker(ctx context.Context) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.node.worker != nil {
		return nil
	}
	// The old dispatcher, if there is one, answers calls meanwhile, and stays if the new one does not start.
	old := node{dispatcher: p.node.dispatcher, stopAPI: p.node.stopAPI}
	p.node.dispatcher, p.node.stopAPI = nil, nil
	if err := p.node.startDispatcher(ctx, dispatcher.RolePrivate, &executor.Options{ShortLived: true}); err != nil {
		p.node.stopDispatcher()
		p.node.dispatcher, p.node.stopAPI = old.dispatcher, old.stopAPI
		return err
	}
	old.stopDispatcher()
	return nil
}

// Close returns once the running turns have finished and the store is closed.
func (p *PrivateServer) Close() error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.node.close()
}
