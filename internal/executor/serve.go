package executor

import (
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
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/version"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes/claimer"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/bridge"
)

// ErrConfig is wrapped by the errors of Run that a setting, the config file or a plugin causes.
var ErrConfig = errors.New("bad configuration")

// Options extends a worker. With the zero value, Run is the stock worker, set up by the environment and the config file.
type Options struct {
	// Backends are registered after the bundled ones, and replace any with the same id.
	Backends []backends.Backend
	// Tools are served through the MCP bridge to backends with bundleMcp. One that is not read-only goes only to
	// accounts that were granted the agent.
	Tools []bridge.Tool
	// Transforms apply to every backend, outside of its own textTransforms.
	Transforms backends.Transforms

	// Conn, Log and Metrics replace those that the settings would give. Conn stays the caller's to close.
	Conn    *nats.Conn
	Log     *zerolog.Logger
	Metrics prometheus.Registerer
	// Settings and Config are for Turnpike's own programs, which have read them already.
	Settings *settings.Settings
	Config   *config.Config

	// Abort, when closed, ends the drain early.
	Abort <-chan struct{}
	// Ready is called once the worker has announced itself.
	Ready func()
	// ShortLived says that the worker will run only a turn or two, so spare processes would be wasted.
	ShortLived bool

	// hosted says that the worker is part of `turnpike serve` or `agent`, which are the ones to pass Settings.
	hosted bool
}

// Serve takes turns until ctx ends, then drains: running turns finish, for at most TURNPIKE_DRAIN.
// It waits for NATS and a dispatcher as long as it takes.
func Serve(ctx context.Context, options Options) error {
	if err := options.complete(); err != nil {
		return configError{err}
	}
	settings := *options.Settings
	log := options.Log.With().Str("worker", settings.WorkerName).Logger()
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
	// The last done events and acknowledgements are still in the buffer.
	defer func() { _ = options.Conn.FlushTimeout(time.Second) }()
	store, err := jetstream.New(options.Conn, settings.Namespace, log)
	if err != nil {
		return err
	}
	fleet := fleet.NewView()
	runner, err := newExecutor(options, store, fleet, log)
	if err != nil {
		return err
	}
	defer runner.close()
	stopMetrics, err := runner.metrics.publish(options.Metrics, settings.MetricsAddr, log)
	if err != nil {
		return configError{err}
	}
	defer stopMetrics()

	stopListening, err := store.Listen(runner.id, fleet)
	if err != nil {
		return err
	}
	defer stopListening()
	return claimer.Run(ctx, claimer.Options{
		Store: store, Fleet: fleet, Executor: runner, Lease: settings.Lease, Drain: settings.Drain, Crashes: settings.Limits.Crashes,
		Abort: options.Abort, Log: log,
		Self: turn.Process{
			ID: runner.id, Name: settings.WorkerName, Version: version.String(), Config: policy.Digest(options.Config),
			StartedAt: time.Now(), Slots: settings.WorkerSlots, Agents: pinnedTo(settings.WorkerName, options.Config),
		},
		Ready: func() {
			runner.background.Go(runner.keepTidy)
			log.Info().Int("slots", settings.WorkerSlots).Msg("worker ready")
			if options.Ready != nil {
				options.Ready()
			}
		},
	})
}

// complete reads whatever the options leave to the environment.
func (o *Options) complete() (err error) {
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
	if o.Config == nil {
		if o.Config, err = config.Load(o.Settings.Config, append(bundled.All(), o.Backends...)); err != nil {
			return err
		}
	}
	return bridge.Check(o.Tools)
}

// configError reads as its cause does.
type configError struct{ error }

func (e configError) Unwrap() []error { return []error{e.error, ErrConfig} }
