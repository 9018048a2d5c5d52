package jetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

// On the embedded server the lanes are not synced, which saves two of a turn's six syncs. A lost ticket does no harm,
// since the schedulers issue it again from the log. But the log does not have a lane's pause, and NATS cannot be asked
// to sync a stream once. So a dispatcher that changes a pause asks the process that embeds the server to do that.

func (s *Store) syncSubject() string { return s.namespace + ".sync" }

// ServeSync answers the requests to sync the lanes, for as long as the store's connection lasts. sync must write a
// stream's files to the disk.
func (s *Store) ServeSync(sync func(stream string) error) error {
	_, err := s.subscribe(s.syncSubject(), func(msg *nats.Msg) {
		var failure []byte
		if err := sync(s.stream(laneArea)); err != nil {
			failure = []byte(err.Error())
		}
		_ = msg.Respond(failure) // A dispatcher that gets no answer asks again.
	})
	return err
}

// syncLanes returns once the lanes' settings are on the disk.
func (s *Store) syncLanes(ctx context.Context) error {
	stream, err := s.info(ctx, laneArea)
	if err != nil || stream.Config.PersistMode != natsjs.AsyncPersistMode {
		return err
	}
	reply, err := s.request(ctx, s.syncSubject(), nil)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil // The store's files were moved to a stock server, which leaves this to the system.
	case err != nil:
		return fmt.Errorf("sync the lanes: %w", err)
	case len(reply.Data) > 0:
		return fmt.Errorf("sync the lanes: %s", reply.Data)
	default:
		return nil
	}
}

// unsyncLanes replaces a stream of lanes that is synced with one that is not, since NATS cannot change that setting. It
// leaves this to a later start if a ticket or a pause could be lost.
func (s *Store) unsyncLanes(ctx context.Context, config natsjs.StreamConfig) error {
	stream, err := s.info(ctx, laneArea)
	if err != nil || stream.Config.PersistMode == natsjs.AsyncPersistMode || stream.State.Msgs > 0 {
		return err
	}
	existing, err := s.Lanes(ctx)
	if err != nil || anyPaused(existing) {
		return err
	}
	if err := s.replaceStream(ctx, config); err != nil {
		return fmt.Errorf("replace stream %s: %w", config.Name, err)
	}
	for _, lane := range existing {
		if err := s.setLane(ctx, lane.Name, lane.Width, lane.Lease); err != nil {
			return err
		}
	}
	return nil
}
