package app

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/executor"
	"github.com/turnpike/turnpike/internal/httpapi"
	"github.com/turnpike/turnpike/internal/signals"
	"github.com/turnpike/turnpike/internal/version"
)

// Role is what a service runs.
type Role int

// The roles of `dispatcher` and of `turnpike serve`.
const (
	Dispatcher Role = iota
	DispatcherAndWorker
)

// service is a process that stays up.
type service struct {
	node node
	role Role
	// abort ends when the drain is to be cut short, which cutShort does.
	abort    context.Context
	cutShort context.CancelFunc
	// presence is nil unless this process owns the data folder.
	presence *datadir.Presence
	http     *httpServer
}

// Serve runs a service until SIGINT or SIGTERM, and then drains it. A second signal cuts the drain short.
// It reloads the config file when that changes, and on SIGHUP.
func Serve(role Role) error {
	ctx, secondSignal, stopSignals := signals.Notify()
	defer stopSignals()
	hangups := signals.Hangups()
	settings, err := LoadSettings()
	if err != nil {
		return err
	}
	reloader, err := config.Open(settings.Config, bundled.All(), func(cfg *config.Config) error {
		if cfg.TokensErr == nil && role == DispatcherAndWorker {
			return executor.CheckConfig(settings, cfg)
		}
		return cfg.TokensErr
	})
	if err != nil {
		return program.Usage(err)
	}
	log := settings.Logger(os.Stderr)
	defer reloader.Watch(hangups, log)()
	s := &service{node: node{settings: settings, config: reloader.Source, log: log}, role: role}
	s.abort, s.cutShort = context.WithCancel(context.Background())
	defer s.cutShort()
	if err = s.start(ctx); err == nil {
		select {
		case <-ctx.Done():
		case <-s.node.worker.ended():
		case <-s.http.serving.ended():
		case <-s.node.dispatcher.Failed():
			err = s.node.dispatcher.Failure()
		}
		s.node.log.Info().Msg("stopping; a second signal cuts the wait for running turns short")
	} else if ctx.Err() != nil {
		err = nil // A signal during the start is an ordinary stop.
	}
	return errors.Join(err, s.stop(secondSignal))
}

func (s *service) start(ctx context.Context) (err error) {
	if s.node.settings.NATSURL == "" {
		if err := s.takeFolder(ctx); err != nil {
			return err
		}
	}
	token, err := s.node.settings.OperatorToken()
	if err != nil {
		return program.Usage(err)
	}
	if s.http, err = listenHTTP(s.node.settings.HTTPAddr, s.node.settings.HTTPOrigins, s.node.log); err != nil {
		return err
	}
	if s.presence != nil {
		if err := s.node.embed(s.node.settings.NATSAddr); err != nil {
			return err
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.node.metrics = registry
	var withWorker *executor.Options
	if s.role == DispatcherAndWorker {
		withWorker = &executor.Options{Abort: s.abort.Done()}
	}
	if err := s.node.startDispatcher(ctx, dispatcher.RoleService, withWorker); err != nil {
		return err
	}
	if s.presence != nil {
		writeErr := writeAtomically(s.node.settings.AddressFile(), s.node.server.URL()+"\n")
		if err := errors.Join(writeErr, s.presence.Admit("")); err != nil {
			return datadir.UsageError(err)
		}
	}
	s.http.open(httpapi.New(httpapi.Options{
		Service: s.node.dispatcher, OperatorToken: token, Origins: s.node.settings.HTTPOrigins,
		Limits: s.node.settings.Limits, Metrics: registry, Log: s.node.log,
	}))
	s.logReady()
	return nil
}

// takeFolder makes this process the owner of the data folder. If another service owns it, a dispatcher joins that one's
// embedded server instead, and s.presence stays nil.
func (s *service) takeFolder(ctx context.Context) (err error) {
	data := datadir.Folder(s.node.settings.DataDir)
	if err := data.Create(); err != nil {
		return err
	}
	s.presence, err = data.EnterAsService(ctx, func() {
		s.node.log.Info().Str("data", string(data)).
			Msg("waiting for the turnpike commands that use the data folder to finish")
	})
	switch {
	case !errors.Is(err, datadir.ErrServed):
		return err
	case s.role == Dispatcher:
		s.node.log.Info().Str("data", string(data)).
			Msg("joining the NATS server of the process that serves the data folder")
		return nil
	default:
		return program.Usagef("another `turnpike serve` or `dispatcher` already serves %s; "+
			"run `worker` to add a worker to it, or set TURNPIKE_DATA_DIR to another folder", data)
	}
}

func (s *service) logReady() {
	line := s.node.log.Info().Str("http", s.http.addr).Str("tokenIn", s.node.settings.OperatorTokenSource()).
		Str("version", version.String()).Str("config", cmp.Or(s.node.config.Current().Path, "none"))
	if s.node.server != nil {
		line = line.Str("nats", s.node.server.URL()).Str("data", s.node.settings.DataDir)
	}
	line.Msg("ready")
}

// stop drains the worker, then ends the HTTP server, and then closes the rest.
func (s *service) stop(secondSignal <-chan struct{}) error {
	if s.node.dispatcher != nil {
		s.node.dispatcher.StartDrain()
		go s.superviseDrain(s.node.dispatcher, secondSignal)
	}
	deadline := time.Now().Add(s.node.settings.Drain)
	// The worker's error is not lost: node.close returns it again.
	_ = s.node.worker.stop()
	if s.node.server != nil && s.node.dispatcher != nil {
		draining, cancel := context.WithDeadline(s.abort, deadline)
		s.node.dispatcher.AwaitDrainingWorkers(draining)
		cancel()
	}
	if s.node.worker != nil && s.node.server != nil {
		// The only worker has stopped, so HTTP callers that still wait would get no answer.
		deadline = time.Now()
	}
	httpErr := s.http.stop(deadline, s.abort.Done())
	if s.presence != nil {
		s.presence.CloseGate()
		os.Remove(s.node.settings.AddressFile())
		defer s.presence.Release()
	}
	return errors.Join(httpErr, s.node.close())
}

// superviseDrain cuts the drain short at the second signal, or once the store has taken no writes for a lease. By then
// the CLIs are dead, and the drain would only wait for a store that may never come back.
func (s *service) superviseDrain(draining *dispatcher.Service, secondSignal <-chan struct{}) {
	defer s.cutShort()
	for draining.UnwritableFor() < s.node.settings.Lease {
		select {
		case <-secondSignal:
			return
		case <-s.abort.Done():
			return
		case <-time.After(time.Second):
		}
	}
	s.node.log.Warn().Msg("the store takes no writes, so the wait for running turns is cut short")
}

// writeAtomically replaces a file so that no reader sees half of it. The temporary name is fixed, which is safe because
// only the folder's owner writes the file.
func writeAtomically(path, content string) error {
	if err := os.WriteFile(path+".new", []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
