package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
)

const (
	errandWait = 250 * time.Millisecond
	yes, no    = "yes", "no"
)

// Announce implements lanes.Roster.
func (s *Store) Announce(ctx context.Context, beat fleet.Heartbeat) error {
	if s.conn.Opts.InProcessServer != nil {
		beat.Resident = s.conn.ConnectedServerId()
	}
	_, err := s.put(ctx, record(s.subject(beatArea, beat.ID), encode(beat)))
	return err
}

// Heartbeat implements lanes.Roster.
func (s *Store) Heartbeat(ctx context.Context, id string) (fleet.Heartbeat, time.Time, error) {
	found, err := s.get(ctx, beatArea, selector{Last: s.subject(beatArea, id)})
	beat, err := s.storedBeat(found, err)
	return beat, found.at, err
}

func (s *Store) storedBeat(found message, err error) (fleet.Heartbeat, error) {
	beat, err := decode[fleet.Heartbeat](found, err)
	if server := s.conn.ConnectedServerId(); beat.Resident != "" && server != "" && beat.Resident != server {
		beat.Gone = true
	}
	return beat, err
}

// Roll implements lanes.Roster.
func (s *Store) Roll(ctx context.Context, self string, hear func(fleet.Heartbeat, time.Duration)) error {
	_, now, err := s.Heartbeat(ctx, self)
	if err != nil {
		return err
	}
	for found, err := range s.scan(ctx, beatArea, "*", 0) {
		if err != nil {
			return err
		}
		if beat, err := s.storedBeat(found, nil); err == nil && beat.ID != self {
			hear(beat, max(now.Sub(found.at), 0))
		}
	}
	return nil
}

// Listen keeps a fleet up to date with the beats of every process but self, until stop is called.
func (s *Store) Listen(self string, view *fleet.View) (stop func(), err error) {
	return s.subscribe(s.namespace+".heard.*", func(msg *nats.Msg) {
		beat, err := decode[fleet.Heartbeat](message{subject: msg.Subject, header: msg.Header, data: msg.Data}, nil)
		if err != nil {
			s.log.Warn().Err(err).Msg("ignoring a beat")
		} else if beat.ID != self {
			view.Hear(beat, 0)
		}
	})
}

func (s *Store) subscribe(subject string, handle nats.MsgHandler) (stop func(), err error) {
	subscription, err := s.conn.Subscribe(subject, handle)
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return func() { _ = subscription.Unsubscribe() }, nil // Fails only if the connection is closed.
}

func (s *Store) errandSubject(worker string) string { return s.namespace + ".work." + worker }
func (s *Store) noticeSubject() string              { return s.namespace + ".notice" }

// Ask implements lanes.Messenger.
func (s *Store) Ask(ctx context.Context, worker string, errand lanes.WorkerRequest) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, errandWait)
	defer cancel()
	reply, err := s.request(ctx, s.errandSubject(worker), encode(errand))
	if err != nil {
		return false, err
	}
	return string(reply.Data) == yes, nil
}

// Notify implements lanes.ReleaserStore.
func (s *Store) Notify(notice lanes.Broadcast) {
	_ = s.conn.Publish(s.noticeSubject(), encode(notice)) // A worker that misses it finds out by itself, later.
}

// Answer implements lanes.WorkerStore.
func (s *Store) Answer(worker string, serve func(lanes.WorkerRequest) bool, heed func(lanes.Broadcast)) (stop func(), err error) {
	stopErrands, err := s.subscribe(s.errandSubject(worker), func(msg *nats.Msg) {
		var errand lanes.WorkerRequest
		err := json.Unmarshal(msg.Data, &errand)
		handsOver := errand.Kind == lanes.RequestTake || errand.Kind == lanes.RequestQueue
		if err == nil && (errand.Delivery.Turn.Check() != nil || handsOver && !strings.HasPrefix(errand.Delivery.Receipt, receiptPrefix)) {
			err = errors.New("it names no delivery")
		}
		if err != nil {
			s.log.Warn().Err(err).Msg("ignoring a malformed errand")
			return
		}
		answer := no
		if serve(errand) {
			answer = yes
		}
		_ = msg.Respond([]byte(answer)) // The asker treats silence safely.
	})
	if err != nil {
		return nil, err
	}
	stopNotices, err := s.subscribe(s.noticeSubject(), func(msg *nats.Msg) {
		var notice lanes.Broadcast
		if err := json.Unmarshal(msg.Data, &notice); err != nil || notice.Forget != "" && notice.Forget.Check() != nil {
			s.log.Warn().Msg("ignoring a malformed notice")
			return
		}
		heed(notice)
	})
	if err != nil {
		stopErrands()
		return nil, err
	}
	return func() { stopErrands(); stopNotices() }, nil
}
