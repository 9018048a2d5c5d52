package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
)

// purge removes the messages that match a filter and lie before a sequence, or all of them if that is 0.
func (s *Store) purge(ctx context.Context, area area, filter string, before uint64) error {
	if before == 1 {
		return nil // The server would take this for "all".
	}
	return s.manage(ctx, "PURGE", area, encode(natsjs.StreamPurgeRequest{Subject: s.subject(area, filter), Sequence: before}))
}

// secureDelete removes one message and overwrites it on disk.
func (s *Store) secureDelete(ctx context.Context, area area, seq uint64) error {
	return s.deleteMessage(ctx, area, deletion{Seq: seq})
}

// deletion is the server's request to remove one message.
type deletion struct {
	Seq uint64 `json:"seq"`
	// KeepBytes spares the server overwriting the message, for which it writes a whole block again.
	KeepBytes bool `json:"no_erase,omitempty"`
}

// deleteMessage succeeds also if the message is gone already.
func (s *Store) deleteMessage(ctx context.Context, area area, which deletion) error {
	err := s.manage(ctx, "MSG.DELETE", area, encode(which))
	if err != nil {
		if _, gone := s.get(ctx, area, selector{Seq: which.Seq}); errors.Is(gone, lanes.ErrAbsent) {
			return nil
		}
	}
	return err
}

func (s *Store) manage(ctx context.Context, action string, area area, body []byte) error {
	reply, err := s.request(ctx, "$JS.API.STREAM."+action+"."+s.stream(area), body)
	if err != nil {
		return err
	}
	var response struct {
		Error *natsjs.APIError `json:"error"`
	}
	if err = json.Unmarshal(reply.Data, &response); err == nil && response.Error != nil {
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

// remove is purge, or if thoroughly overwrites each message on disk. A purge alone leaves the bytes in their file.
func (s *Store) remove(ctx context.Context, area area, filter string, before uint64, thoroughly bool) error {
	if !thoroughly {
		return s.purge(ctx, area, filter, before)
	}
	for found, err := range s.walk(ctx, area, filter, 0) {
		if err != nil || before > 0 && found.seq >= before {
			return err
		}
		if err := s.shredMessage(ctx, area, found); err != nil {
			return err
		}
	}
	return nil
}

// shredMessage is shred, but first keeps the outcome of a reset or forget, whose key must go on holding.
func (s *Store) shredMessage(ctx context.Context, area area, found message) error {
	if area == turnArea {
		if err := s.keepOutcome(ctx, found); err != nil {
			return err
		}
	}
	return s.secureDelete(ctx, area, found.seq)
}
