package jetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes/fleet"
)

// The marker is an empty stream that exists from the start of a restore to its successful end. Its subject lies among
// those of the heartbeats, so NATS refuses to create their stream meanwhile. No process of any release can start
// without that stream, so none can run on half a store.
const markerArea area = "restore"

// These errors say why a store cannot be opened or restored into.
var (
	ErrHalfRestored = retry.Permanent("a restore into this store has not finished; " +
		"wait for it, or run `turnpike restore` again")
	ErrInUse = retry.Permanent("the store is in use; " +
		"stop every dispatcher, worker and turnpike command that uses it, and run this again")
	ErrNotEmpty = retry.Permanent("the store holds turns, and a restore never replaces any; " +
		"restore into another TURNPIKE_DATA_DIR or TURNPIKE_NAMESPACE")
)

// CheckNotRestoring returns ErrHalfRestored if a restore is under way, or was interrupted.
func (s *Store) CheckNotRestoring(ctx context.Context) error {
	_, err := s.info(ctx, markerArea)
	switch {
	case err == nil:
		return ErrHalfRestored
	case errors.Is(err, natsjs.ErrStreamNotFound):
		return nil
	default:
		return err
	}
}

// restoringSubject is where a running restore listens, so that a second one notices it.
func (s *Store) restoringSubject() string { return s.namespace + ".restoring" }

// checkNobodyListens returns ErrInUse if any connection is subscribed to a subject. NATS says at once if none is.
func (s *Store) checkNobodyListens(ctx context.Context, probe *nats.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	_, err := s.conn.RequestMsgWithContext(ctx, probe)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil
	case s.checkPermitted() != nil:
		return s.checkPermitted()
	case errors.Is(err, context.DeadlineExceeded):
		return ErrInUse
	default:
		return fmt.Errorf("ask who uses the store: %w", err)
	}
}

// checkUnused returns ErrInUse if a dispatcher or a worker is connected. Each of them listens for heartbeats, and takes
// the probe for that of a process which has left.
func (s *Store) checkUnused(ctx context.Context) error {
	probe := fleet.Heartbeat{Gone: true}
	probe.ID = string(markerArea)
	return s.checkNobodyListens(ctx, record(s.heardSubject(probe.ID), encode(probe)))
}

// CheckReplaceable returns ErrInUse or ErrNotEmpty if a restore would, and otherwise the lanes that are paused.
func (s *Store) CheckReplaceable(ctx context.Context) (paused []string, _ error) {
	if err := s.checkUnused(ctx); err != nil {
		return nil, err
	}
	err := s.doThroughOutages(ctx, func() error { return s.CheckNotRestoring(ctx) })
	switch {
	case errors.Is(err, ErrHalfRestored):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return s.checkEmpty(ctx)
	}
}

// clearForRestore refuses a store that is in use or holds turns. Otherwise it leaves the store with empty streams and
// the marker, and returns the lanes that were paused in it.
func (s *Store) clearForRestore(ctx context.Context, layout Layout) (paused []string, err error) {
	if paused, err = s.CheckReplaceable(ctx); err != nil {
		return nil, err
	}
	// The marker of an interrupted restore goes last, when nothing is left of its records.
	for _, area := range []area{
		turnArea, objectArea, indexArea, laneArea, sessionArea, preludeArea, keyArea, hintArea, deltaArea, countArea,
		markerArea,
	} {
		if err := s.deleteStream(ctx, s.stream(area)); err != nil {
			return nil, err
		}
	}
	if err := s.doThroughOutages(ctx, func() error { return s.Diagnose(s.Prepare(ctx, layout)) }); err != nil {
		return nil, err
	}
	if err := s.placeMarker(ctx); err != nil {
		return nil, err
	}
	// A service may have started just before the marker was there.
	if err := s.checkUnused(ctx); err != nil {
		return nil, errors.Join(err, s.removeMarker(ctx, layout))
	}
	return paused, nil
}

// checkEmpty returns ErrNotEmpty if the log has a record, and otherwise the paused lanes.
func (s *Store) checkEmpty(ctx context.Context) (paused []string, _ error) {
	log, err := s.streamState(ctx, turnArea)
	if err != nil {
		return nil, err
	} else if log.Msgs > 0 {
		return nil, ErrNotEmpty
	}
	paused, err = s.pausedLanes(ctx)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil, nil
	}
	return paused, err
}

func (s *Store) placeMarker(ctx context.Context) error {
	heartbeats, err := throughOutages(ctx, s, func() (*natsjs.StreamInfo, error) { return s.info(ctx, heartbeatArea) })
	if err != nil {
		return err
	}
	if err := s.deleteStream(ctx, s.stream(heartbeatArea)); err != nil {
		return err
	}
	return s.createStream(ctx, natsjs.StreamConfig{
		Name: s.stream(markerArea), Subjects: []string{s.subject(heartbeatArea, "restore.unfinished")},
		Replicas: heartbeats.Config.Replicas, MaxBytes: heartbeats.Config.MaxBytes,
	})
}

// removeMarker opens the store to services.
func (s *Store) removeMarker(ctx context.Context, layout Layout) error {
	if err := s.deleteStream(ctx, s.stream(markerArea)); err != nil {
		return err
	}
	layout.OnlyMissing = true
	return s.doThroughOutages(ctx, func() error { return s.Diagnose(s.Prepare(ctx, layout)) })
}
