package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
)

// prepare makes the streams and the lanes, waiting for NATS if need be. RoleReader does not create a new store:
// it gets jetstream.ErrNoLog instead.
func (s *Service) prepare(ctx context.Context) error {
	if s.options.Role == RoleReader {
		if err := s.store.CheckLog(ctx); err != nil {
			return err
		}
	}
	ctx, release := s.store.UntilFailed(ctx)
	defer release()
	waiting := retry.NewReporter(s.options.Log, "waiting for NATS with JetStream")
	err := waiting.Do(ctx, "prepare the store", func() error {
		err := s.layOut(ctx)
		if err == nil {
			_, err = s.store.Lanes(ctx)
		}
		return s.store.Diagnose(err)
	})
	if !retry.IsPermanent(err) {
		err = cmp.Or(context.Cause(s.store.Failed()), err)
	}
	return asUsage(err)
}

// Failed returns a channel that is closed when the dispatcher can no longer work, as after its login is revoked.
func (s *Service) Failed() <-chan struct{} { return s.store.Failed().Done() }

// Failure returns why Failed is closed, or nil.
func (s *Service) Failure() error { return asUsage(context.Cause(s.store.Failed())) }

// asUsage makes an unsuitable NATS, or half a store, end the program as a bad setting does.
func asUsage(err error) error {
	if errors.Is(err, jetstream.ErrUnsuitable) || errors.Is(err, jetstream.ErrHalfRestored) {
		return program.Usage(err)
	}
	return err
}

// layOut is one try at making the streams and the lanes.
func (s *Service) layOut(ctx context.Context) error {
	role := s.options.Role
	settings := s.options.Settings
	if err := s.store.CheckServer(ctx, jetstream.RoleDispatcher); err != nil {
		return err
	}
	if err := s.store.CheckNotRestoring(ctx); err != nil {
		return err
	}
	stored, err := s.store.Retention(ctx)
	if err != nil {
		return err
	}
	widths := policy.LaneWidths(s.Config())
	err = s.store.Prepare(ctx, jetstream.Layout{
		Replicas: settings.Replicas, Lease: settings.Lease, OnlyMissing: role != RoleService,
		Retention: retention(role, settings, stored), StoreBytes: settings.Limits.StoreBytes, Lanes: len(widths),
		UnsyncedLanes: s.options.SyncStream != nil,
	})
	if err != nil || role == RoleReader {
		return err
	}
	return s.store.SetLanes(ctx, widths, settings.Lease)
}

// retention returns what the store's retention is to be. stored is 0 for a new store.
// A shorter retention erases conversations, so only a service whose settings name a retention may shorten it.
func retention(role Role, given settings.Settings, stored time.Duration) time.Duration {
	switch {
	case role != RoleService:
		return cmp.Or(stored, max(given.Retention, settings.DefaultRetention))
	case given.RetentionGiven:
		return given.Retention
	default:
		return max(stored, given.Retention)
	}
}
