package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// preludeBucket returns the stream of a key-value bucket from which a forget can erase text. The client library's
// buckets deny that. They also drop a replaced or aged value and leave its bytes on disk, so this one keeps them all.
func (s *Store) preludeBucket(replicas int) natsjs.StreamConfig {
	config := natsjs.StreamConfig{MaxMsgsPerSubject: math.MaxInt32, AllowRollup: true, Discard: natsjs.DiscardNew}
	return s.placed(preludeArea, config, replicas)
}

// storedPrelude is a value of the preludes bucket.
type storedPrelude struct {
	// Fence identifies the committed state of the session that Past was read from. The same state always gives the
	// same past, so even a superseded worker's write is true.
	Fence uint64          `json:"fence"`
	Past  transcript.Past `json:"past"`
}

// SavePrelude keeps what a session's transcript says, for an attempt on any host. One too large for a value is not kept.
func (s *Store) SavePrelude(ctx context.Context, conversation turn.ConversationID, fence uint64, past transcript.Past) error {
	data := encode(storedPrelude{Fence: fence, Past: past})
	if len(data) > turn.ChunkBytes {
		return nil
	}
	if err := s.CheckStored(ctx, fence); err != nil {
		return fmt.Errorf("look for the session in the log: %w", err)
	}
	_, err := s.put(ctx, record(s.subject(preludeArea, string(conversation)), data))
	return err
}

// Prelude returns what SavePrelude kept for that state of a session, or lanes.ErrAbsent.
func (s *Store) Prelude(ctx context.Context, conversation turn.ConversationID, fence uint64) (transcript.Past, error) {
	stored, err := decode[storedPrelude](s.get(ctx, preludeArea, selector{Last: s.subject(preludeArea, string(conversation))}))
	if err == nil && stored.Fence != fence {
		err = lanes.ErrAbsent
	}
	return stored.Past, err
}

// shredPreludes overwrites a conversation's preludes that were read from sessions before a log sequence.
func (s *Store) shredPreludes(ctx context.Context, conversation turn.ConversationID, before uint64) error {
	if err := s.allowShredding(ctx); err != nil {
		return err
	}
	for found, err := range s.walk(ctx, preludeArea, string(conversation), 0) {
		if err != nil {
			return err
		}
		if stored, err := decode[storedPrelude](found, nil); err == nil && stored.Fence > before {
			continue
		}
		if err := s.secureDelete(ctx, preludeArea, found.seq); err != nil {
			return err
		}
	}
	return nil
}

// allowShredding replaces a bucket that denies deletes, as the first release made it: NATS lifts that from no stream.
// Nothing is lost, since a prelude is read from its session again whenever the bucket lacks it.
func (s *Store) allowShredding(ctx context.Context) error {
	bucket, err := s.info(ctx, preludeArea)
	if err == nil && !bucket.Config.DenyDelete {
		return nil
	} else if err == nil {
		err = s.api.DeleteStream(ctx, s.stream(preludeArea))
	}
	// Another dispatcher may be at the same work, or have died halfway through it.
	if err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
		return fmt.Errorf("replace the bucket %s: %w", s.name(preludeArea), err)
	}
	log, err := s.info(ctx, turnArea)
	if err != nil {
		return err
	}
	return s.prepareStream(ctx, s.preludeBucket(log.Config.Replicas), false)
}
