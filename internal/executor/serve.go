package executor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/version"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes/claimer"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/bridge"
)

// ErrConfig is wrapped by the errors of Serve that a setting, the config file, a plugin or an unsuitable NATS causes.
var ErrConfig = errors.New("bad configuration")

// Options configures Serve. What is left zero comes from the environment and the config file.
type Options struct {
	// Backends, Tools and Transforms are a plugin's: see worker.Options. Backends is ignored if Config is set.
	Backends   []backends.Backend
	Tools      []bridge.Tool
	Transforms backends.Transforms

	// Conn, Log and Metrics replace those that the settings would give. Conn stays the caller's to close.
	Conn    *nats.Conn
	Log     *zerolog.Logger
	Metrics prometheus.Registerer
	// EventConn, if set, carries the turns' events in place of Conn. It too stays the caller's to close.
	EventConn *nats.Conn
	// Settings and Config are for Turnpike's own programs, which have read them already.
	Settings *settings.Settings
	Config   *config.Source
	// Reload has the config file read again at once. It is ignored if Config is set.
	Reload <-chan os.Signal

	// Abort, when closed, ends the drain early.
	Abort <-chan struct{}
	// Ready is called once the worker has announced itself.
	Ready func()
	// ShortLived says that the worker will run only a turn or two, so spare processes would be wasted.
	ShortLived bool

	// hosted says that the worker is part of `turnpike serve` or `agent`, which are the ones to pass Settings.
	hosted bool
}

// Serve runs a worker, which takes turns until ctx ends, then drains: running turns finish, for at most
// TURNPIKE_DRAIN. It waits for NATS and a dispatcher as long as it takes, unless NATS is unsuitable.
func Serve(ctx context.Context, options Options) error {
	if err := options.complete(); err != nil {
		return configError{err}
	}
	settings := *options.Settings
	log := options.Log.With().Str("worker", settings.WorkerName).Logger()
	if options.Config == nil {
		check := func(cfg *config.Config) error { return CheckConfig(settings, cfg) }
		reloader, err := config.Open(settings.Config, append(bundled.All(), options.Backends...), check)
		if err != nil {
			return configError{err}
		}
		defer reloader.Watch(options.Reload, log)()
		options.Config = reloader.Source
	}
	if options.Conn == nil {
		url, credentials, err := settings.NATS()
		if err == nil {
			options.Conn, err = jetstream.Connect(url, settings.Namespace, log, credentials...)
		}
		if err != nil {
			return configError{err}
		}
		defer options.Conn.Close()
	}
	// When the worker stops, its last done events and acknowledgements may still be in the connection's buffer.
	defer func() { _ = options.Conn.FlushTimeout(time.Second) }()
	store, err := jetstream.New(options.Conn, settings.Namespace, log)
	if err != nil {
		return err
	}
	if options.EventConn != nil {
		store.PublishOn(options.EventConn)
		defer func() { _ = options.EventConn.FlushTimeout(time.Second) }()
	}
	view := fleet.NewView()
	executor, err := newExecutor(options, store, view, log)
	if err != nil {
		return err
	}
	defer executor.close()
	stopMetrics, err := executor.metrics.publish(options.Metrics, settings.MetricsAddr, log)
	if err != nil {
		return configError{err}
	}
	defer stopMetrics()

	stopListening, err := store.Listen(executor.id, view)
	if err != nil {
		return err
	}
	defer stopListening()
	ctx, release := store.UntilFailed(ctx)
	defer release()
	err = claimer.Run(ctx, claimer.Options{
		Store: store, Fleet: view, Executor: executor,
		Lease: settings.Lease, Drain: settings.Drain, Crashes: settings.Limits.Crashes,
		Abort: options.Abort, Failed: store.Failed().Done(), Log: log, Check: checkUntilSuitable(store),
		Self: turn.Member{
			ID: executor.id, Name: settings.WorkerName, Version: version.String(),
			StartedAt: time.Now(), Slots: settings.WorkerSlots,
		},
		Ready: func() {
			executor.background.Go(executor.keepTidy)
			log.Info().Int("slots", settings.WorkerSlots).Msg("worker ready")
			if options.Ready != nil {
				options.Ready()
			}
		},
	})
	err = cmp.Or(err, context.Cause(store.Failed()))
	if errors.Is(err, jetstream.ErrUnsuitable) {
		return configError{err}
	}
	return err
}

// checkUntilSuitable returns a check of the NATS server that is not repeated once it has passed.
func checkUntilSuitable(store *jetstream.Store) func(context.Context) error {
	passed := false
	return func(ctx context.Context) error {
		if passed {
			return nil
		}
		err := store.Diagnose(store.CheckServer(ctx, jetstream.RoleWorker))
		passed = err == nil
		return err
	}
}

// complete reads whatever the options leave to the environment.
func (o *Options) complete() error {
	o.hosted = o.Settings != nil
	if o.Settings == nil {
		settings, err := settings.Load()
		if err != nil {
			return err
		}
		o.Settings = &settings
	}
	if o.Log == nil {
		o.Log = new(o.Settings.Logger(os.Stderr))
	}
	return bridge.Check(o.Tools)
}

// configError matches ErrConfig, but has only the message of its cause.
type configError struct{ error }

func (e configError) Unwrap() []error { return []error{e.error, ErrConfig} }
