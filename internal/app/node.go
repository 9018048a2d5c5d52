package app

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/executor"
	"github.com/turnpike/turnpike/internal/natsapi"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/jetstream/embedded"
)

// LoadSettings reads the environment. Its error ends a program with ExitUsage.
func LoadSettings() (settings.Settings, error) {
	settings, err := settings.Load()
	if err != nil {
		return settings, program.Usage(err)
	}
	return settings, nil
}

// LoadConfig reads the config file over the bundled backends. Its error ends a program with ExitUsage.
func LoadConfig(settings settings.Settings) (*config.Config, error) {
	cfg, err := config.Load(settings.Config, bundled.All())
	if err != nil {
		return nil, program.Usage(err)
	}
	return cfg, nil
}

// node holds the parts that run in this process. Each is nil until it is started.
type node struct {
	settings settings.Settings
	config   *config.Source
	log      zerolog.Logger
	metrics  prometheus.Registerer
	// unsynced is embedded.Options.Unsynced.
	unsynced bool

	server     *embedded.Server
	dispatcher *dispatcher.Service
	stopAPI    func()
	worker     *background
	conns      []*nats.Conn
}

// embed starts a NATS server on the store in the data folder. This process must own that folder.
func (n *node) embed(addr string) error {
	// A killed service leaves its address behind, and workers would go on dialling it.
	if err := os.Remove(n.settings.AddressFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return datadir.UsageError(err)
	}
	access, err := n.access()
	if err == nil {
		n.server, err = embedded.Start(embedded.Options{
			Addr: addr, StoreDir: datadir.Folder(n.settings.DataDir).StoreDir(), Access: access, Log: n.log,
			Reopened: n.carryOver, Unsynced: n.unsynced,
		})
	}
	if err != nil && !errors.Is(err, embedded.ErrUnwritable) {
		return program.Usage(err)
	}
	return err
}

// carryOver tells a reopened server that this process, with its running turns, is still there.
func (n *node) carryOver(ctx context.Context, conn *nats.Conn, serverIDs []string) error {
	store, err := jetstream.New(conn, n.settings.Namespace, n.log)
	if err != nil {
		return err
	}
	err = store.CarryResidentsOver(ctx, serverIDs)
	if err != nil {
		return fmt.Errorf("renew this process's heartbeats: %w", err)
	}
	return nil
}

// connect returns a NATS connection for one of the node's parts. It is closed with the node.
func (n *node) connect() (*nats.Conn, error) {
	url, options, err := n.settings.NATS()
	if err != nil {
		return nil, program.Usage(err)
	}
	if n.server != nil {
		options = n.server.InProcess()
	}
	conn, err := jetstream.Connect(url, n.settings.Namespace, n.log, options...)
	if err != nil {
		return nil, program.Usage(err)
	}
	n.conns = append(n.conns, conn)
	return conn, nil
}

// startDispatcher starts a dispatcher and, if asked, a worker. The NATS API comes last, so that no call
// finds the worker missing.
func (n *node) startDispatcher(ctx context.Context, role dispatcher.Role, withWorker *executor.Options) error {
	conn, err := n.connect()
	if err != nil {
		return err
	}
	options := dispatcher.Options{
		Role: role, Conn: conn, Settings: n.settings, Config: n.config,
		Log: n.log, Metrics: n.metrics,
	}
	if n.server != nil {
		options.Alone = withWorker != nil && n.server.Loopback()
		options.DiskFree = n.server.DiskFree
		options.SyncStream = n.server.SyncStream
	}
	if n.dispatcher, err = dispatcher.Start(ctx, options); err != nil {
		return fmt.Errorf("start the dispatcher: %w", err)
	}
	if withWorker != nil {
		if err := n.startWorker(ctx, *withWorker); err != nil {
			return fmt.Errorf("start the worker: %w", err)
		}
		if err := n.dispatcher.HearFleet(ctx); err != nil {
			return fmt.Errorf("read the worker's heartbeat: %w", err)
		}
	}
	if n.stopAPI, err = natsapi.Serve(conn, n.dispatcher, n.settings, n.log); err != nil {
		return fmt.Errorf("serve the NATS API: %w", err)
	}
	return nil
}

// startWorker returns once the worker has announced itself. It then runs until it is stopped, whatever becomes of ctx.
func (n *node) startWorker(ctx context.Context, options executor.Options) (err error) {
	if options.Conn, err = n.connect(); err != nil {
		return err
	}
	// An external server may limit the connections of an account, so only our own gets a further one.
	if n.server != nil {
		if options.EventConn, err = n.connect(); err != nil {
			return err
		}
	}
	options.Settings = &n.settings
	options.Config = n.config
	options.Log = &n.log
	options.Metrics = n.metrics
	ready := make(chan struct{})
	options.Ready = func() { close(ready) }
	running := startBackground(func(ctx context.Context) error { return executor.Serve(ctx, options) })
	select {
	case <-ready:
		n.worker = running
		return nil
	case <-running.done:
		if errors.Is(running.err, executor.ErrConfig) {
			return program.Usage(running.err)
		}
		return running.err
	case <-ctx.Done():
		return errors.Join(context.Cause(ctx), running.stop())
	}
}

func (n *node) stopDispatcher() {
	if n.stopAPI != nil {
		n.stopAPI()
	}
	if n.dispatcher != nil {
		n.dispatcher.Close()
	}
	n.stopAPI, n.dispatcher = nil, nil
}

// close stops every part. The worker drains first, while the dispatcher still serves.
func (n *node) close() error {
	err := n.worker.stop()
	n.stopDispatcher()
	for _, conn := range slices.Backward(n.conns) {
		conn.Close()
	}
	if n.server != nil {
		n.server.Close()
	}
	return err
}
