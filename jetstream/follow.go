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

// follower reads the headers of the log's entries, in order and without gaps.
type follower struct {
	store *Store
	apply func(lanes.LogEvent)
	// next is the lowest sequence that has not been passed to apply.
	next uint64
}

// Follow implements scheduler.Store. It reads through a temporary consumer, and makes a new one at any sign of
// trouble, because on a cluster even a new consumer's first pull can vanish.
func (s *Store) Follow(ctx context.Context, from uint64, apply func(lanes.LogEvent)) {
	f := &follower{store: s, apply: apply, next: from}
	for ctx.Err() == nil {
		_ = retry.Do(ctx, func() error { // It fails only when ctx ends.
			before := f.next
			err := f.consume(ctx)
			s.log.Debug().Err(err).Msg("following the log anew")
			if f.next > before {
				return nil // The consumer worked for a while, so the next one starts without a backoff.
			}
			return err
		})
	}
}

// consume follows the log with one consumer, and returns why it could not go on.
func (f *follower) consume(ctx context.Context) error {
	s := f.store
	end, err := s.End(ctx)
	if err != nil {
		return err
	}
	consumer, err := s.api.CreateConsumer(ctx, s.stream(turnArea), natsjs.ConsumerConfig{
		Name: "follower-" + rand.Text(), DeliverPolicy: natsjs.DeliverByStartSequencePolicy, OptStartSeq: f.next,
		AckPolicy: natsjs.AckNonePolicy, HeadersOnly: true,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 10 * time.Second,
	})
	if err != nil {
		return err
	}
	if consumer.CachedInfo().NumPending == 0 {
		f.skipRemoved(ctx, end)
	}
	messages, err := consumer.Messages(natsjs.PullMaxMessages(followBuffer))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for expected := uint64(1); ; expected++ {
		msg, err := f.receive(ctx, messages)
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil || meta.Sequence.Consumer != expected {
			return errFollowerLost
		}
		found := message{subject: msg.Subject(), seq: meta.Sequence.Stream, at: meta.Timestamp, header: msg.Headers()}
		event, err := s.logEvent(found)
		if err != nil {
			s.log.Warn().Err(err).Msg("setting a record of the log aside")
		}
		f.advance(event)
		if meta.NumPending == 0 {
			f.skipRemoved(ctx, end)
		}
	}
}

// receive waits for the consumer's next message. It fails if the log has an entry that the consumer does not deliver.
func (f *follower) receive(ctx context.Context, messages natsjs.MessagesContext) (natsjs.Msg, error) {
	for {
		msg, err := messages.Next(natsjs.NextMaxWait(followSilence))
		if !errors.Is(err, nats.ErrTimeout) {
			return msg, err
		}
		if end, err := f.store.End(ctx); err == nil && end >= f.next {
			// The entry may have been written this instant, so it gets a moment to arrive.
			return messages.Next(natsjs.NextMaxWait(followSilence / 5))
		}
	}
}

func (f *follower) advance(event lanes.LogEvent) {
	if event.Seq >= f.next {
		f.next = event.Seq + 1
		f.apply(event)
	}
}

// skipRemoved moves the follower to end, if the records up to there have been removed. No message would ever arrive to
// say that it has caught up. It asks the leader, because a replica that lags also has nothing more to deliver.
func (f *follower) skipRemoved(ctx context.Context, end uint64) {
	if f.next > end {
		return
	}
	first, err := f.store.get(ctx, turnArea, selector{Seq: f.next, Next: f.store.subject(turnArea, ">")})
	if errors.Is(err, lanes.ErrAbsent) || err == nil && first.seq > end {
		f.advance(lanes.LogEvent{Seq: end})
	}
}
