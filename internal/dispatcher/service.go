// Package dispatcher carries out callers' requests: it checks, routes and stores new turns, and reads, lists, cancels
// and replays stored ones. It also runs a scheduler, and erases conversations that have outlived the retention.
// The NATS and HTTP APIs are thin layers over its Service.
package dispatcher

import (
	"cmp"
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
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/version"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// Role says what a dispatcher may change in the store of its own accord.
type Role int

const (
	// RoleService is the role of a long-running service. It alone sets the store's retention.
	RoleService Role = iota
	// RolePrivate is the role of a command that runs turns on a private server. It erases expired conversations,
	// going by the retention that the store already has.
	RolePrivate
	// RoleReader is the role of a command that runs no turns. It changes only what a call asks for, whatever its
	// settings.
	RoleReader
)

// Options configures a Service.
type Options struct {
	Role     Role
	Conn     *nats.Conn
	Settings settings.Settings
	Config   *config.Source
	Log      zerolog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Alone says that no worker is expected but the one in this process, so a missing backend fails at once.
	Alone bool
	// DiskFree, if set, returns the free bytes under an embedded store.
	DiskFree func() int64
	// SyncStream, if set, syncs one stream of an embedded store. Tickets then need no sync of their own.
	SyncStream func(name string) error
}

// Service is one dispatcher. Its methods take the caller's account, and are safe for concurrent use.
type Service struct {
	options   Options
	store     *jetstream.Store
	fleet     *fleet.View
	scheduler *scheduler.Scheduler
	metrics   *metrics
	capacity  capacity
	health    health
	usage     usageCounter

	// id names this run of the dispatcher.
	id string
	// lanesProblem, unless nil, is why the lanes could not be changed after a reload.
	lanesProblem atomic.Pointer[string]

	// startAudits begins the audits of the store, and waits a little for the first.
	startAudits func()

	stop       func()
	background sync.WaitGroup
}

// Start returns once the dispatcher serves, however long it has to wait for NATS. ctx bounds only that wait.
func Start(ctx context.Context, options Options) (*Service, error) {
	settings := options.Settings
	store, err := jetstream.New(options.Conn, settings.Namespace, options.Log)
	if err != nil {
		return nil, err
	}
	if options.SyncStream != nil {
		if err := store.ServeSync(options.SyncStream); err != nil {
			return nil, err
		}
	}
	s := &Service{options: options, store: store, fleet: fleet.NewView(), metrics: newMetrics()}
	s.id = rand.Text()
	firstWidths := policy.LaneWidths(s.Config())
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	self := turn.Member{
		ID: s.id, Name: settings.WorkerName, Version: version.String(),
		StartedAt: time.Now(),
	}
	describe := func() turn.Member {
		member := self
		member.Config = s.configState().String()
		return member
	}
	stopListening, err := store.Listen(self.ID, s.fleet)
	if err != nil {
		return nil, err
	}
	running, stopRunning := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = func() {
		stopRunning()
		stopListening()
	}
	s.loadUsage(ctx)
	// The end of ctx stops the scheduler only while it is starting.
	detach := context.AfterFunc(ctx, stopRunning)
	s.scheduler, err = scheduler.Start(running, scheduler.Options{
		Store: store, Fleet: s.fleet, Self: describe, Share: s.shareOf,
		Lease: settings.Lease, Limits: settings.Limits, Alone: options.Alone,
		Passive: options.Role == RoleReader, Lane: store.Lane, Observe: s.metrics.observe, Log: options.Log,
		MayAct: s.mayAct,
	})
	detach()
	if err != nil {
		s.stop()
		return nil, fmt.Errorf("read the log: %w", err)
	}
	s.updateCapacity(running)
	s.background.Go(func() { s.keepRefreshing(running) })
	s.startAudits = s.newAuditStarter(running)
	if options.Role == RoleService {
		s.startAudits()
		s.background.Go(func() { s.keepWatchingStore(running) })
		s.background.Go(func() { s.keepLanesAsConfigured(running, firstWidths) })
	}
	s.background.Go(func() { s.keepUsage(running) })
	if options.Role != RoleReader {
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

// Close stops the dispatcher. Open turns stay in the store, where any other dispatcher carries on with them.
func (s *Service) Close() {
	s.stop()
	s.background.Wait()
	s.scheduler.Wait()
}

// lastEntry returns the last entry of a turn. Another account's turn is reported as absent, except to the operator.
func (s *Service) lastEntry(ctx context.Context, account string, id turn.ID) (lanes.Entry, error) {
	if err := id.Check(); err != nil {
		return lanes.Entry{}, err
	}
	var entry lanes.Entry
	err := lanes.ErrAbsent
	if account == turn.Operator || account == id.Account() {
		entry, err = retryValue(ctx, s, func(ctx context.Context) (lanes.Entry, error) {
			return s.store.Last(ctx, id)
		})
	}
	if errors.Is(err, lanes.ErrAbsent) {
		return entry, turn.Refuse(turn.CodeNotFound,
			"there is no turn %s; it may have been forgotten, or have expired", id)
	}
	return entry, err
}

// sync returns once this dispatcher has seen everything that was written to the log before the call.
func (s *Service) sync(ctx context.Context) error { return s.retry(ctx, s.scheduler.Sync) }

// checkRequest refuses a bad account name, and a request that is malformed or past a limit.
func (s *Service) checkRequest(account string, request turn.Request) error {
	return cmp.Or(turn.CheckAccount(account), s.options.Settings.Limits.Check(request))
}

func hasCode(err error, code turn.Code) bool { return err != nil && turn.AsRefusal(err).Code == code }

func operatorOnly(account, action string) error {
	if account != turn.Operator {
		return turn.Refuse(turn.CodeForbidden, "only the operator's account may %s", action)
	}
	return nil
}
