package dispatcher

import (
	"context"
	"errors"
	"strings"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Request returns a turn's request as it was sent. What differs is that it has a key even if the caller gave none,
// its thinking level is in lower case, and each image has the type that its bytes show.
func (s *Service) Request(ctx context.Context, account string, id turn.ID) (turn.Request, error) {
	entry, err := s.lastEntry(ctx, account, id)
	if err != nil {
		return turn.Request{}, err
	}
	if entry.Op.Erases() {
		return turn.Request{}, turn.Refuse(turn.CodeNotFound, "turn %s erases a conversation, and has no request", id)
	}
	request, err := retryValueFor(ctx, s, largeCallWait, func(ctx context.Context) (turn.Request, error) {
		return s.store.Request(ctx, entry)
	})
	if err != nil {
		return turn.Request{}, absentAsForgotten(err, entry)
	}
	if entry.Op == lanes.OpThink {
		request.Think = "" // The level came from the message.
	}
	return withThinkCommand(request, entry.Turn.Preview), nil
}

// withThinkCommand puts back the "/think LEVEL" that readCommand took out of a message. The preview still has it.
func withThinkCommand(request turn.Request, preview string) turn.Request {
	command, rest := turn.ParseCommand(preview)
	level, rest := turn.FirstWord(rest)
	if command == turn.CommandThink && rest != "" && strings.EqualFold(level, string(request.Think)) {
		request.Message = strings.TrimSuffix(preview, rest) + request.Message
		request.Think = ""
	}
	return request
}

// Describe is Get for a caller of the APIs. It also looks for the turn's replay.
func (s *Service) Describe(ctx context.Context, account string, id turn.ID) (turn.Turn, error) {
	found, err := s.Get(ctx, account, id)
	if err == nil {
		err = s.addReplayedBy(ctx, &found)
	}
	return found, err
}

// addReplayedBy sets ReplayedBy if the turn has a replay. Nothing records that, since a replay's id follows from its
// original's.
func (s *Service) addReplayedBy(ctx context.Context, original *turn.Turn) error {
	if original.State != turn.Failed && original.State != turn.Cancelled {
		return nil
	}
	replay, err := retryValue(ctx, s, func(ctx context.Context) (lanes.Entry, error) {
		return s.store.Last(ctx, original.ID.Conversation().Turn(replayKey(original.ID)))
	})
	if replay.Turn.ReplayOf == original.ID {
		original.ReplayedBy = replay.Turn.ID
	}
	return unlessUnreadable(err)
}

// unlessUnreadable returns the error of a read, unless it says that the entry has gone or cannot be read.
func unlessUnreadable(err error) error {
	if errors.Is(err, lanes.ErrAbsent) || errors.Is(err, lanes.ErrMalformed) || errors.Is(err, lanes.ErrNewer) {
		return nil
	}
	return err
}
