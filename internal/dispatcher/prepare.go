package dispatcher

import (
	"cmp"
	"context"
	"time"

	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
)

// prepare makes the streams and the lanes, waiting for NATS if need be. RoleReader does not create a new store:
// it gets jetstream.ErrNoLog instead.
func (s *Service) prepare(ctx context.Context) error {
	if s.options.Role == RoleReader {
		if err := s.store.CheckLog(ctx); err != nil {
			return err
		}
	}
	warnAt := time.Now().Add(time.Second)
	_, err := retry.Value(ctx, func() ([]lanes.Lane, error) {
		err := s.layOut(ctx)
		if err == nil {
			return s.store.Lanes(ctx)
		}
		if time.Now().After(warnAt) {
			warnAt = time.Now().Add(15 * time.Second)
			s.options.Log.Warn().Err(err).Msg("waiting for NATS with JetStream")
		}
		return nil, err
	})
	return err
}

// layOut is one try at making the streams and the lanes.
func (s *Service) layOut(ctx context.Context) error {
	role := s.options.Role
	settings := s.options.Settings
	if err := s.store.CheckConnection(); err != nil {
		return err
	}
	stored, err := s.store.Retention(ctx)
	if err != nil {
		return err
	}
	err = s.store.Prepare(ctx, jetstream.Layout{
		Replicas: settings.Replicas, Lease: settings.Lease, OnlyMissing: role != RoleService,
		Retention: retention(role, settings, stored),
	})
	if err != nil || role == RoleReader {
		return err
	}
	return s.store.SetLanes(ctx, policy.LaneWidths(s.options.Config), settings.Lease)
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
