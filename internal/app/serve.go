package app

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/httpapi"
	"github.com/turnpike/turnpike/internal/version"
	"github.com/turnpike/turnpike/worker"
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
	node
	role  Role
	abort <-chan struct{}
	seat  *datadir.Presence // nil unless this process owns the data folder
	http  *httpServer
}

// Serve runs a service until SIGINT or SIGTERM, and then drains it. A second signal cuts the drain short.
func Serve(role Role) error {
	ctx, abort, stopSignals := worker.Signals()
	defer stopSignals()
	settings, err := LoadSettings()
	if err != nil {
		return err
	}
	cfg, err := LoadConfig(settings)
	if err != nil {
		return err
	}
	s := &service{node: node{settings: settings, config: cfg, log: settings.Logger(os.Stderr)}, role: role, abort: abort}
	if err = s.start(ctx); err == nil {
		select {
		case <-ctx.Done():
		case <-s.worker.ended():
		case <-s.http.serving.ended():
		}
		s.log.Info().Msg("stopping; a second signal cuts the wait for running turns short")
	} else if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, s.stop())
}

func (s *service) start(ctx context.Context) (err error) {
	if s.settings.NATSURL == "" {
		if err := s.takeFolder(ctx); err != nil {
			return err
		}
	}
	token, err := s.settings.OperatorToken()
	if err != nil {
		return program.Usage(err)
	}
	if s.http, err = listenHTTP(s.settings.HTTPAddr, s.log); err != nil {
		return err
	}
	if s.seat != nil {
		if err := s.embed(s.settings.NATSAddr); err != nil {
			return err
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.metrics = registry
	var withWorker *worker.Options
	if s.role == DispatcherAndWorker {
		withWorker = &worker.Options{Abort: s.abort}
	}
	if err := s.startDispatcher(ctx, dispatcher.Keeper, withWorker); err != nil {
		return err
	}
	if s.seat != nil {
		if err := errors.Join(writeAtomically(s.settings.AddressFile(), s.server.URL()+"\n"), s.seat.Admit("")); err != nil {
			return datadir.BadFolder(err)
		}
	}
	s.http.open(httpapi.New(httpapi.Options{
		Service: s.dispatcher, OperatorToken: token, Config: s.config, Limits: s.settings.Limits, Metrics: registry, Log: s.log,
	}))
	s.logReady()
	return nil
}

// takeFolder leaves s.seat nil for a dispatcher that joins another's embedded server.
func (s *service) takeFolder(ctx context.Context) (err error) {
	data := datadir.Folder(s.settings.DataDir)
	if err := data.Create(); err != nil {
		return err
	}
	s.seat, err = data.Claim(ctx, func() {
		s.log.Info().Str("data", string(data)).Msg("waiting for the turnpike commands that use the data folder to finish")
	})
	switch {
	case !errors.Is(err, datadir.ErrServed):
		return err
	case s.role == Dispatcher:
		s.log.Info().Str("data", string(data)).Msg("joining the NATS server of the process that serves the data folder")
		return nil
	default:
		return program.Usagef("another `turnpike serve` or `dispatcher` already serves %s; run `worker` to add a worker to it, or set TURNPIKE_DATA_DIR to another folder", data)
	}
}

func (s *service) logReady() {
	tokenPlace := filepath.Join(s.settings.DataDir, "http-token")
	if s.settings.HTTPToken != "" {
		tokenPlace = "TURNPIKE_HTTP_TOKEN"
	}
	line := s.log.Info().Str("http", s.http.addr).Str("tokenIn", tokenPlace).Str("version", version.String()).Str("config", cmp.Or(s.config.Path, "none"))
	if s.server != nil {
		line = line.Str("nats", s.server.URL()).Str("data", s.settings.DataDir)
	}
	line.Msg("ready")
}

func (s *service) stop() error {
	deadline := time.Now().Add(s.settings.Drain)
	// close reports the worker's error.
	_ = s.worker.stop()
	if s.worker != nil && s.server != nil {
		deadline = time.Now() // What still waits for an answer has no worker left to give one.
	}
	httpErr := s.http.stop(deadline, s.abort)
	if s.seat != nil {
		s.seat.CloseGate()
		os.Remove(s.settings.AddressFile())
		defer s.seat.Release()
	}
	return errors.Join(httpErr, s.close())
}

// writeAtomically is for a file that only the folder's owner writes.
func writeAtomically(path, content string) error {
	if err := os.WriteFile(path+".new", []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
