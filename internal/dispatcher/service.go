// Package dispatcher validates, routes, lists and replays turns. The NATS and HTTP APIs are thin faces on its Service.
package dispatcher

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/version"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

const (
	// callWait outlasts a leader election.
	callWait = 10 * time.Second
	// largeCallWait also leaves a busy host the time to store tens of megabytes.
	largeCallWait = time.Minute
)

// Role is how much say a dispatcher has over the store.
type Role int

const (
	// Keeper is a service. It alone sets the store's retention.
	Keeper Role = iota
	// Runner is a command that runs turns on a private server. It sweeps by the store's retention.
	Runner
	// Reader is a command that runs none. It changes only what a call asks for: its settings decide nothing.
	Reader
)

// Options configures a Service.
type Options struct {
	Role     Role
	Conn     *nats.Conn
	Settings settings.Settings
	Config   *config.Config
	Log      zerolog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Alone says that no worker is expected but the one in this process, so a missing backend fails at once.
	Alone bool
	// DiskFree, if set, returns the free bytes under an embedded store.
	DiskFree func() int64
}

// Service is one dispatcher. Its methods take the caller's account, and are safe for concurrent use.
type Service struct {
	options  Options
	store    *jetstream.Store
	fleet    *fleet.View
	releaser *scheduler.Scheduler
	metrics  *metrics
	// full is the refusal that new turns get while the store has no room.
	full atomic.Pointer[turn.Refusal]

	stop       func()
	background sync.WaitGroup
}

// Start returns once the dispatcher serves, however long NATS takes to come. ctx bounds only that wait.
func Start(ctx context.Context, options Options) (*Service, error) {
	settings := options.Settings
	store, err := jetstream.New(options.Conn, settings.Namespace, options.Log)
	if err != nil {
		return nil, err
	}
	s := &Service{options: options, store: store, fleet: fleet.NewView(), metrics: newMetrics()}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	self := turn.Process{ID: rand.Text(), Name: settings.WorkerName, Version: version.String(), Config: policy.Digest(options.Config), StartedAt: time.Now()}
	stopListening, err := store.Listen(self.ID, s.fleet)
	if err != nil {
		return nil, err
	}
	running, stopRunning := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = func() { stopRunning(); stopListening() }
	outliveStart := context.AfterFunc(ctx, stopRunning)
	s.releaser, err = scheduler.Start(running, scheduler.Options{
		Store: store, Fleet: s.fleet, Self: self, Lease: settings.Lease, Limits: settings.Limits, Alone: options.Alone,
		Passive: options.Role == Reader, Lane: store.Lane, Observe: s.metrics.observe, Log: options.Log,
	})
	if outliveStart(); err != nil {
		s.stop()
		return nil, fmt.Errorf("read the log: %w", err)
	}
	s.checkRoom(running)
	s.background.Go(func() { s.keepWatch(running) })
	if options.Role != Reader {
		s.background.Go(func() { s.keepSweeping(running) })
	}
	if options.Metrics != nil {
		if err := s.metrics.register(options.Metrics, s); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close stops the dispatcher. Turns that are open stay so, for any other.
func (s *Service) Close() {
	s.stop()
	s.background.Wait()
	s.releaser.Wait()
}

// Ready returns why the dispatcher cannot serve now, or nil.
func (s *Service) Ready() error {
	if !s.options.Conn.IsConnected() {
		return turn.Refuse(turn.CodeUnavailable, "NATS is unreachable; the dispatcher will reconnect by itself")
	}
	return nil
}

// persist repeats a read through an election, but gives up at once when NATS is away altogether.
func persist[T any](ctx context.Context, s *Service, call func(context.Context) (T, error)) (T, error) {
	return persistFor(ctx, s, callWait, call)
}

func persistFor[T any](ctx context.Context, s *Service, patience time.Duration, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return retry.Value(ctx, func() (value T, err error) {
		if err := s.Ready(); err != nil {
			return value, err
		}
		return call(ctx)
	})
}

// entry returns the last entry of a turn that the account may see. Another account's turn looks like none.
func (s *Service) entry(ctx context.Context, account string, id turn.ID) (lanes.Entry, error) {
	if err := id.Check(); err != nil {
		return lanes.Entry{}, err
	}
	entry, err := lanes.Entry{}, lanes.ErrAbsent
	if account == turn.Operator || account == id.Account() {
		entry, err = persist(ctx, s, func(ctx context.Context) (lanes.Entry, error) { return s.store.Last(ctx, id) })
	}
	if errors.Is(err, lanes.ErrAbsent) {
		return entry, turn.Refuse(turn.CodeNotFound, "there is no turn %s; it may have been forgotten, or have expired", id)
	}
	return entry, err
}

func operatorOnly(account, action string) error {
	if account != turn.Operator {
		return turn.Refuse(turn.CodeForbidden, "only the operator's account may %s", action)
	}
	return nil
}
