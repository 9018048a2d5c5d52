package jetstream

import (
	"context"
	"fmt"

	"github.com/turnpike/turnpike/lanes"
)

// Delivered implements claimer.ReleaseStore. A lane removes a ticket when it is acknowledged, so those that are out are
// the ones still stored up to the last that the lane has delivered.
func (s *Store) Delivered(ctx context.Context) (deliveries []lanes.Delivery, _ error) {
	stream, err := s.open(ctx, laneArea)
	if err != nil {
		return nil, err
	}
	listing := stream.ListConsumers(ctx)
	for lane := range listing.Info() {
		if lane.NumAckPending == 0 {
			continue
		}
		for found, err := range s.scan(ctx, laneArea, lane.Name+".*", 0) {
			if err != nil {
				return nil, err
			}
			if found.seq > lane.Delivered.Stream {
				break
			}
			ticket, err := s.ticket(found)
			if err != nil {
				continue // Its next receiver sets it aside.
			}
			// The server finds a ticket by its sequence in the stream. Of the delivery's own number it asks only
			// that it is not yet acknowledged, which holds for the latest.
			receipt := fmt.Sprintf("%s%s.%s.1.%d.%d.0.0",
				receiptPrefix, lane.Stream, lane.Name, found.seq, lane.Delivered.Consumer)
			deliveries = append(deliveries, lanes.Delivery{Ticket: ticket, Receipt: receipt})
		}
	}
	if err := listing.Err(); err != nil {
		return nil, fmt.Errorf("list the lanes: %w", err)
	}
	return deliveries, nil
}
