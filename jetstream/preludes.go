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

// preludeBucket returns the config of the stream behind the preludes bucket. A forget must be able to overwrite every
// prelude on disk, so it differs from the client library's buckets in two ways. It allows deletes. And it keeps every
// earlier value, because NATS leaves the bytes of a value that it drops on disk, out of a delete's reach.
func (s *Store) preludeBucket(replicas int) natsjs.StreamConfig {
	config := natsjs.StreamConfig{MaxMsgsPerSubject: math.MaxInt32, AllowRollup: true, Discard: natsjs.DiscardNew}
	return s.withCommonConfig(preludeArea, withSmallBlocks(config), replicas)
}

// storedPrelude is a value of the preludes bucket.
type storedPrelude struct {
	// Fence identifies the committed state of the session that Past was read from. The same state always gives the
	// same past, so the value is correct even if a superseded worker wrote it.
	Fence uint64          `json:"fence"`
	Past  transcript.Past `json:"past"`
}

// SavePrelude keeps what a session's transcript says, so that an attempt on any host can use it. A prelude that is too
// large for one message is not kept, and that is no error.
func (s *Store) SavePrelude(
	ctx context.Context, conversation turn.ConversationID, fence uint64, past transcript.Past,
) error {
	data := encode(storedPrelude{Fence: fence, Past: past})
	if len(data) > turn.PieceBytes {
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
	stored, err := decode[storedPrelude](s.getLast(ctx, preludeArea, string(conversation)))
	if err == nil && stored.Fence != fence {
		err = lanes.ErrAbsent
	}
	return stored.Past, err
}

// secureDeletePreludes overwrites a conversation's preludes that were read from sessions before a log sequence.
func (s *Store) secureDeletePreludes(ctx context.Context, conversation turn.ConversationID, before uint64) error {
	if err := s.allowPreludeDeletes(ctx); err != nil {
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

// allowPreludeDeletes replaces the preludes bucket if it denies deletes, as the first release's did. NATS cannot change
// that setting on an existing stream. Nothing is lost, since a missing prelude is read from its session again.
func (s *Store) allowPreludeDeletes(ctx context.Context) error {
	bucket, err := s.info(ctx, preludeArea)
	if err == nil && !bucket.Config.DenyDelete {
		return nil
	} else if err == nil {
		err = s.api.DeleteStream(ctx, s.stream(preludeArea))
	}
	// The bucket may be missing because another dispatcher is replacing it too, or died halfway through that.
	if err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
		return fmt.Errorf("replace the bucket %s: %w", s.name(preludeArea), err)
	}
	log, err := s.info(ctx, turnArea)
	if err != nil {
		return err
	}
	return s.prepareStream(ctx, s.preludeBucket(log.Config.Replicas), false)
}
