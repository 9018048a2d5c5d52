package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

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
	// seen is the latest record that the log is known to have had.
	seen lanes.Anchor
	// resumed says that a consumer has been lost, so the server may have restarted.
	resumed bool
}

// Follow implements scheduler.Store. It reads through a temporary consumer, and makes a new one at any sign of
// trouble, because on a cluster even a new consumer's first pull can vanish.
func (s *Store) Follow(ctx context.Context, from uint64, tail lanes.Anchor, apply func(lanes.LogEvent)) error {
	f := &follower{store: s, apply: apply, next: from, seen: tail}
	for ctx.Err() == nil {
		err := retry.Do(ctx, func() error {
			before := f.next
			err := f.consume(ctx)
			f.resumed = true
			s.log.Debug().Err(err).Msg("following the log anew")
			if f.next > before {
				return nil // The consumer worked for a while, so the next one starts without a backoff.
			}
			return err
		})
		if errors.Is(err, lanes.ErrOtherHistory) {
			return err
		}
	}
	return context.Cause(ctx)
}

// checkHistory returns lanes.ErrOtherHistory if the store is no longer the one that the follower was reading.
func (f *follower) checkHistory(ctx context.Context) error {
	if err := f.store.CheckAnchor(ctx, f.seen); err != nil {
		return err
	}
	drift, err := f.store.findDrift(ctx)
	if err == nil && drift.found() {
		return lanes.ErrOtherHistory
	}
	return err
}

// consume follows the log with one consumer, and returns why it could not go on.
func (f *follower) consume(ctx context.Context) error {
	s := f.store
	reconnects := s.conn.Stats().Reconnects
	if f.resumed {
		if err := f.checkHistory(ctx); err != nil {
			return err
		}
	}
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
	// The server counts a record that fails its checksum as pending, and never delivers it.
	if f.resumed || consumer.CachedInfo().NumPending == 0 {
		f.skipRemoved(ctx, end)
	}
	messages, err := consumer.Messages(natsjs.PullMaxMessages(followBuffer))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for expected := uint64(1); ; expected++ {
		msg, err := f.receive(ctx, messages, reconnects)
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
			s.setAside(ctx, found.seq, err)
		}
		f.advance(event)
		if meta.NumPending == 0 {
			f.skipRemoved(ctx, end)
		}
	}
}

// setAside reports a record of the log that the follower cannot read.
func (s *Store) setAside(ctx context.Context, seq uint64, cause error) {
	level := zerolog.WarnLevel
	if errors.Is(cause, lanes.ErrMalformed) {
		level = zerolog.ErrorLevel
		_ = s.reportSpans(ctx, turnArea, spans{{seq, seq}}, "malformed") // The next audit finds it again.
	}
	s.log.WithLevel(level).Err(cause).Msg("setting a record of the log aside")
}

// receive waits for the consumer's next message. It fails if the log has an entry that the consumer does not deliver,
// or if the server may have another store by now. reconnects is the connection's count when the consumer was made.
func (f *follower) receive(
	ctx context.Context, messages natsjs.MessagesContext, reconnects uint64,
) (natsjs.Msg, error) {
	for {
		msg, err := messages.Next(natsjs.NextMaxWait(followSilence))
		if !errors.Is(err, nats.ErrTimeout) {
			return msg, err
		}
		end, err := f.store.End(ctx)
		if f.store.conn.Stats().Reconnects != reconnects || err == nil && end < f.seen.Seq {
			return nil, errFollowerLost
		}
		if err == nil && end >= f.next {
			// The entry may have been written this instant, so it gets a moment to arrive.
			return messages.Next(natsjs.NextMaxWait(followSilence / 5))
		}
	}
}

func (f *follower) advance(event lanes.LogEvent) {
	if event.Seq >= f.next {
		f.next = event.Seq + 1
		if event.Seq >= f.seen.Seq && !event.At.IsZero() {
			f.seen = lanes.Anchor{Seq: event.Seq, At: event.At}
		}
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
