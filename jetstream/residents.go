package jetstream

import (
	"context"
	"errors"
	"slices"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes/fleet"
)

// CarryResidentsOver stores again, under the present server's id, the heartbeats of the process that embedded the
// servers with the given ids. A process calls it when it has replaced its server, before anyone else connects.
// Otherwise the new id would prove that the process has ended, and its running turns would be taken over.
func (s *Store) CarryResidentsOver(ctx context.Context, serverIDs []string) error {
	if _, err := s.info(ctx, heartbeatArea); errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil // The write failed while the store was first laid out.
	}
	var residents []fleet.Heartbeat
	for found, err := range s.scan(ctx, heartbeatArea, "*", 0) {
		if err != nil {
			return err
		}
		heartbeat, err := decode[fleet.Heartbeat](found, nil)
		if err == nil && slices.Contains(serverIDs, heartbeat.Resident) {
			residents = append(residents, heartbeat)
		}
	}
	for _, heartbeat := range residents {
		if err := s.Announce(ctx, heartbeat); err != nil {
			return err
		}
	}
	return nil
}
