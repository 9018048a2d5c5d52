package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

const (
	// followSilence is how long the follower waits before it checks whether the log has gone on without it.
	followSilence = time.Second
	followBuffer  = 2000
)

var errFollowerLost = errors.New("the log's consumer missed entries")

// Follow implements lanes.ReleaserStore. Its consumer is a throwaway, made again whenever it is in doubt: on a
// cluster even a new consumer's first pull can vanish.
func (s *Store) Follow(ctx context.Context, from uint64, apply func(lanes.LogEvent)) {
	for ctx.Err() == nil {
		_, _ = retry.Value(ctx, func() (struct{}, error) { // It fails only when ctx ends.
			before := from
			err := s.followOnce(ctx, &from, apply)
			s.log.Debug().Err(err).Msg("following the log anew")
			if from > before {
				err = nil
			}
			return struct{}{}, err
		})
	}
}

func (s *Store) followOnce(ctx context.Context, next *uint64, apply func(lanes.LogEvent)) error {
	end, err := s.End(ctx)
	if err != nil {
		return err
	}
	consumer, err := s.api.CreateConsumer(ctx, s.stream(turnArea), natsjs.ConsumerConfig{
		Name: "follower-" + rand.Text(), DeliverPolicy: natsjs.DeliverByStartSequencePolicy, OptStartSeq: *next,
		AckPolicy: natsjs.AckNonePolicy, HeadersOnly: true, MemoryStorage: true, Replicas: 1, InactiveThreshold: 10 * time.Second,
	})
	if err != nil {
		return err
	}
	advance := func(note lanes.LogEvent) {
		if note.Seq >= *next {
			*next = note.Seq + 1
			apply(note)
		}
	}
	// The log's last records may have been removed, and then no message says that the end is reached. Only the leader
	// can tell that from a replica that lags.
	skipRemoved := func(pending uint64) {
		if pending > 0 || *next > end {
			return
		}
		first, err := s.get(ctx, turnArea, selector{Seq: *next, Next: s.subject(turnArea, ">")})
		if errors.Is(err, lanes.ErrAbsent) || err == nil && first.seq > end {
			advance(lanes.LogEvent{Seq: end})
		}
	}
	skipRemoved(consumer.CachedInfo().NumPending)
	messages, err := consumer.Messages(natsjs.PullMaxMessages(followBuffer))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for delivered := uint64(0); ; {
		msg, err := messages.Next(natsjs.NextMaxWait(followSilence))
		if errors.Is(err, nats.ErrTimeout) {
			// An entry written this instant is given a moment to arrive.
			if end, err := s.End(ctx); err != nil || end < *next {
				continue
			}
			msg, err = messages.Next(natsjs.NextMaxWait(followSilence / 5))
		}
		if err != nil {
			return err
		}
		place, err := msg.Metadata()
		if delivered++; err != nil || place.Sequence.Consumer != delivered {
			return errFollowerLost
		}
		note, err := s.note(message{subject: msg.Subject(), seq: place.Sequence.Stream, at: place.Timestamp, header: msg.Headers()})
		if err != nil {
			s.log.Warn().Err(err).Msg("setting a record of the log aside")
		}
		advance(note)
		skipRemoved(place.NumPending)
	}
}
