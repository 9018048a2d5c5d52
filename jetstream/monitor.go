package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

// ErrStopped means that NATS has stopped a stream because a write to its disk failed. Only a restart of the server
// ends that.
var ErrStopped = errors.New("NATS takes no more writes after one that failed")

// Monitor watches over the streams of a running store. It is not safe for concurrent use.
type Monitor struct {
	Store *Store
	// deltas is the config of the stream of events, as it was last seen.
	deltas *natsjs.StreamConfig
}

// CheckWritable returns ErrStopped if a stream has stopped, and another error if one does not answer. It changes
// nothing.
func (m *Monitor) CheckWritable(ctx context.Context) error {
	for _, area := range []area{
		turnArea, laneArea, heartbeatArea, objectArea, indexArea, sessionArea, preludeArea, keyArea, transferArea,
	} {
		if err := m.checkStream(ctx, area); err != nil {
			return err
		}
	}
	return nil
}

// checkStream asks NATS to remove a message that cannot exist. A stopped stream leaves writes unanswered and its info
// looks healthy, but it answers a removal with the error that stopped it.
func (m *Monitor) checkStream(ctx context.Context, area area) error {
	stream, err := m.Store.open(ctx, area)
	if area == indexArea && errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil // Turns run without the index.
	} else if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	if config.Replicas > 1 {
		return nil // A replica that cannot write steps down, and a stream without a leader does not answer at all.
	}
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	if config.DenyDelete {
		// Every real subject has at least two parts after the area's.
		err = stream.Purge(ctx, natsjs.WithPurgeSubject(m.Store.subject(area, "none")))
	} else {
		err = stream.DeleteMsg(ctx, math.MaxInt64)
	}
	// The error of a failed write starts with a file in the stream's folder, and ends with the system's reason.
	if err == nil || !strings.Contains(err.Error(), "/streams/"+config.Name) {
		return nil
	}
	text := err.Error()
	reason := strings.TrimSpace(text[strings.LastIndex(text, ":")+1:])
	return fmt.Errorf("%w (%s: %s)", ErrStopped, config.Name, reason)
}

// KeepDeltas makes the stream of events again if it has gone. It is kept in memory, so a single server forgets it when
// it restarts.
func (m *Monitor) KeepDeltas(ctx context.Context) error {
	info, err := m.Store.info(ctx, deltaArea)
	switch {
	case err == nil:
		m.deltas = &info.Config
	case errors.Is(err, natsjs.ErrStreamNotFound) && m.deltas != nil:
		ctx, cancel := context.WithTimeout(ctx, requestWait)
		defer cancel()
		_, err = m.Store.api.CreateStream(ctx, *m.deltas)
	}
	return err
}
