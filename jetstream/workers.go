package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/lanes"
)

// Worker requests and broadcasts are plain NATS messages. They are not stored, so any of them may be lost.

const (
	workerRequestWait = 250 * time.Millisecond
	yes, no           = "yes", "no"
)

func (s *Store) workerSubject(worker string) string { return s.namespace + ".work." + worker }
func (s *Store) broadcastSubject() string           { return s.namespace + ".notice" }

// Ask implements lanes.Messenger.
func (s *Store) Ask(ctx context.Context, worker string, request lanes.WorkerRequest) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, workerRequestWait)
	defer cancel()
	reply, err := s.request(ctx, s.workerSubject(worker), encode(request))
	if err != nil {
		return false, err
	}
	return string(reply.Data) == yes, nil
}

// Notify implements scheduler.Store.
func (s *Store) Notify(broadcast lanes.Broadcast) {
	_ = s.conn.Publish(s.broadcastSubject(), encode(broadcast)) // A worker that misses it finds out by itself, later.
}

// Answer implements claimer.Store.
func (s *Store) Answer(
	worker string, onRequest func(lanes.WorkerRequest) bool, onBroadcast func(lanes.Broadcast),
) (stop func(), err error) {
	stopRequests, err := s.subscribe(s.workerSubject(worker), func(msg *nats.Msg) {
		request, err := parseWorkerRequest(msg.Data)
		if err != nil {
			s.log.Warn().Err(err).Msg("ignoring a malformed worker request")
			return
		}
		answer := no
		if onRequest(request) {
			answer = yes
		}
		_ = msg.Respond([]byte(answer)) // The asker must cope with silence anyway.
	})
	if err != nil {
		return nil, err
	}
	stopBroadcasts, err := s.subscribe(s.broadcastSubject(), func(msg *nats.Msg) {
		var broadcast lanes.Broadcast
		err := json.Unmarshal(msg.Data, &broadcast)
		if err != nil || broadcast.Forget != "" && broadcast.Forget.Check() != nil {
			s.log.Warn().Msg("ignoring a malformed broadcast")
			return
		}
		onBroadcast(broadcast)
	})
	if err != nil {
		stopRequests()
		return nil, err
	}
	return func() {
		stopRequests()
		stopBroadcasts()
	}, nil
}

// parseWorkerRequest also checks the receipt of a delivery that is handed over, because the worker will publish to it.
func parseWorkerRequest(data []byte) (request lanes.WorkerRequest, _ error) {
	if err := json.Unmarshal(data, &request); err != nil {
		return request, err
	}
	handsOver := request.Kind == lanes.RequestTake || request.Kind == lanes.RequestQueue
	if request.Delivery.Turn.Check() != nil || handsOver && !isReceipt(request.Delivery.Receipt) {
		return request, errors.New("it names no delivery")
	}
	return request, nil
}

func (s *Store) subscribe(subject string, handle nats.MsgHandler) (stop func(), err error) {
	subscription, err := s.conn.Subscribe(subject, handle)
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return func() { _ = subscription.Unsubscribe() }, nil // It fails only if the connection is closed.
}
