package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

// purge removes the messages that match a filter and lie before a sequence, or all of them if that is 0.
func (s *Store) purge(ctx context.Context, area area, filter string, before uint64) error {
	if before == 1 {
		return nil // Nothing lies before 1, and the server would take it to mean all messages.
	}
	request := natsjs.StreamPurgeRequest{Subject: s.subject(area, filter), Sequence: before}
	return s.requestRemoval(ctx, "PURGE", area, encode(request))
}

// overwriteRestFactor is how many times its own length an overwrite is followed by rest. The stream takes no write
// during an overwrite, so the rest is what leaves it to other conversations, however slow or busy the disk is.
const overwriteRestFactor = 2

// secureDelete removes one message and overwrites it on disk. Each message needs a call of its own: the server copies
// the bytes of messages that were deleted in any other way along with the rest of their block.
func (s *Store) secureDelete(ctx context.Context, area area, seq uint64) error {
	began := time.Now()
	if err := s.deleteMessage(ctx, area, deletion{Seq: seq}); err != nil {
		return err
	}
	retry.Sleep(ctx, overwriteRestFactor*time.Since(began))
	return nil
}

// deletion is the server's request to remove one message.
type deletion struct {
	Seq uint64 `json:"seq"`
	// KeepBytes leaves the message's bytes on disk. Overwriting them makes the server rewrite a whole block.
	KeepBytes bool `json:"no_erase,omitempty"`
}

// deleteMessage removes one message. It is no error if the message is gone already.
func (s *Store) deleteMessage(ctx context.Context, area area, which deletion) error {
	err := s.requestRemoval(ctx, "MSG.DELETE", area, encode(which))
	if err != nil {
		if _, readErr := s.get(ctx, area, selector{Seq: which.Seq}); errors.Is(readErr, lanes.ErrAbsent) {
			return nil
		}
	}
	return err
}

// requestRemoval sends a purge or a delete to the server's stream API.
func (s *Store) requestRemoval(ctx context.Context, action string, area area, body []byte) error {
	reply, err := s.request(ctx, "$JS.API.STREAM."+action+"."+s.stream(area), body)
	if err != nil {
		return err
	}
	var response struct {
		Error *natsjs.APIError `json:"error"`
	}
	err = json.Unmarshal(reply.Data, &response)
	if err == nil && response.Error != nil {
		err = response.Error
	}
	if err != nil {
		return fmt.Errorf("remove from %s: %w", s.stream(area), err)
	}
	return nil
}

func subjectsOf(ctx context.Context, stream natsjs.Stream, filter string) ([]string, error) {
	info, err := stream.Info(ctx, natsjs.WithSubjectFilter(filter))
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", filter, err)
	}
	return slices.Collect(maps.Keys(info.State.Subjects)), nil
}

// remove removes the same messages as purge. If secure, it also overwrites each on disk, where a purge would leave its
// bytes.
func (s *Store) remove(ctx context.Context, area area, filter string, before uint64, secure bool) error {
	if !secure {
		return s.purge(ctx, area, filter, before)
	}
	for found, err := range s.walk(ctx, area, filter, 0) {
		if err != nil || before > 0 && found.seq >= before {
			return err
		}
		if err := s.secureDeleteKeepingOutcome(ctx, area, found); err != nil {
			return err
		}
	}
	return nil
}

// secureDeleteKeepingOutcome overwrites a message. If that ends a reset or a forget, it first stores the Outcome, so
// that a repeat of the request is still recognised.
func (s *Store) secureDeleteKeepingOutcome(ctx context.Context, area area, found message) error {
	if area == turnArea {
		if err := s.keepOutcome(ctx, found); err != nil {
			return err
		}
	}
	return s.secureDelete(ctx, area, found.seq)
}
