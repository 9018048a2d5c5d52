package jetstream

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/lanes/fleet"
)

// heardSubject is where the server passes on each heartbeat once it has stored it.
func (s *Store) heardSubject(process string) string { return s.namespace + ".heard." + process }

// Announce implements fleet.Roster.
func (s *Store) Announce(ctx context.Context, heartbeat fleet.Heartbeat) error {
	if s.conn.Opts.InProcessServer != nil {
		heartbeat.Resident = s.conn.ConnectedServerId()
	}
	_, err := s.put(ctx, record(s.subject(heartbeatArea, heartbeat.ID), encode(heartbeat)))
	return err
}

// Heartbeat implements fleet.Roster.
func (s *Store) Heartbeat(ctx context.Context, id string) (fleet.Heartbeat, time.Time, error) {
	found, err := s.getLast(ctx, heartbeatArea, id)
	heartbeat, err := s.storedHeartbeat(found, err)
	return heartbeat, found.at, err
}

// storedHeartbeat decodes the result of a read. A process that embedded an earlier run of the server ended with it, so
// its heartbeat is returned as gone.
func (s *Store) storedHeartbeat(found message, err error) (fleet.Heartbeat, error) {
	heartbeat, err := decode[fleet.Heartbeat](found, err)
	server := s.conn.ConnectedServerId()
	if heartbeat.Resident != "" && server != "" && heartbeat.Resident != server {
		heartbeat.Gone = true
	}
	return heartbeat, err
}

// Roll implements fleet.Roster.
func (s *Store) Roll(ctx context.Context, self string, hear func(fleet.Heartbeat, time.Duration)) error {
	_, now, err := s.Heartbeat(ctx, self)
	if err != nil {
		return err
	}
	for found, err := range s.scan(ctx, heartbeatArea, "*", 0) {
		if err != nil {
			return err
		}
		heartbeat, err := s.storedHeartbeat(found, nil)
		if err == nil && heartbeat.ID != self {
			hear(heartbeat, max(now.Sub(found.at), 0))
		}
	}
	return nil
}

// Listen feeds a view the new heartbeats of every process but self, until stop is called.
func (s *Store) Listen(self string, view *fleet.View) (stop func(), err error) {
	return s.subscribe(s.heardSubject("*"), func(msg *nats.Msg) {
		heartbeat, err := decode[fleet.Heartbeat](received(msg), nil)
		if err != nil {
			s.log.Warn().Err(err).Msg("ignoring a heartbeat")
		} else if heartbeat.ID != self {
			view.Hear(heartbeat, 0)
		}
	})
}
