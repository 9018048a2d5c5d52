package dispatcher

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// noFallbacks ends the digest of a request whose fallbacks are empty, as opposed to not given.
const noFallbacks = "-alone"

// digest sums up what a request asks for, so that a repeat can be told from another request with the same key.
// It leaves out the fields that only say how the caller waits.
func digest(request turn.Request) string {
	request.RetrySeconds = nil
	request.Attended = false
	// Images are hashed by themselves, which saves encoding them.
	images := request.Images
	request.Images = nil
	suffix := ""
	if request.Fallbacks != nil && len(request.Fallbacks) == 0 {
		request.Fallbacks = nil
		suffix = noFallbacks
	}
	sum := sha256.New()
	encoded, _, _ := request.JSON() // A checked request has a JSON form.
	_, _ = io.Copy(sum, encoded)    // A hash takes every write.
	sum.Write([]byte{'\n'})         // The digests of stored turns cover this.
	for _, image := range images {
		imageSum := sha256.Sum256(image.Data)
		sum.Write(imageSum[:])
	}
	return hex.EncodeToString(sum.Sum(nil)[:12]) + suffix
}

func keyReused(id turn.ID) error {
	return turn.Refuse(turn.CodeKeyReused, "the key already names turn %s, which has another body; use a new key", id)
}

// checkRepeat refuses a drafted turn unless it asks for the same as the stored one that has its key.
func (s *Service) checkRepeat(ctx context.Context, drafted, stored lanes.Entry) error {
	switch drafted.Plan.Digest {
	case stored.Plan.Digest:
		return nil
	case stored.Plan.Digest + noFallbacks:
		// An older release stored empty fallbacks as none given, so its turn may be the same request after all.
		lossy, err := retryValue(ctx, s, func(ctx context.Context) (bool, error) {
			return s.store.LostEmptyFallbacks(ctx, stored)
		})
		if err != nil || lossy {
			return err
		}
	}
	return keyReused(stored.Turn.ID)
}

// alreadyDone returns the turn of a reset or forget that has already ended under this id, even if a later forget has
// erased it. Carrying it out again would wipe the turns that have come since.
func (s *Service) alreadyDone(ctx context.Context, id turn.ID, op lanes.Op, digest string) (turn.Turn, bool, error) {
	outcome, err := retryValue(ctx, s, func(ctx context.Context) (jetstream.Outcome, error) {
		// A forget first saves the turn's outcome and then erases the turn. Reading in the opposite order is therefore
		// sure to find one of the two.
		last, err := s.store.Last(ctx, id)
		switch {
		case errors.Is(err, lanes.ErrAbsent):
			return s.store.Outcome(ctx, id)
		case err != nil:
			return jetstream.Outcome{}, err
		case last.Kind != lanes.Finished || last.Plan.Digest != digest:
			return jetstream.Outcome{}, lanes.ErrAbsent
		}
		ended, err := s.store.Turn(ctx, last)
		return jetstream.Outcome{Op: last.Op, Turn: ended}, err
	})
	switch {
	case errors.Is(err, lanes.ErrAbsent):
		return turn.Turn{}, false, nil
	case err == nil && outcome.Op != op:
		return turn.Turn{}, false, keyReused(id)
	default:
		return outcome.Turn, err == nil, err
	}
}
