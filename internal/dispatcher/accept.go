package dispatcher

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// nearlyFull is how close to its limit a conversation's or an account's queue gets before the dispatcher catches up
// with the log to count it exactly.
const nearlyFull = 64

// accept stores a turn's first entry, and reports whether this call is the one that did. refusal, if not nil, is why
// the turn may not be stored. If the turn exists already, accept returns its last entry even so, because a caller that
// repeats itself must learn that it was accepted.
func (s *Service) accept(
	ctx context.Context, entry lanes.Entry, payload *lanes.Payload, refusal error,
) (last lanes.Entry, created bool, err error) {
	// The write goes on if the caller hangs up, so that the turn is not left half accepted.
	ctx = context.WithoutCancel(ctx)
	// A turn that erases is always admitted, since it frees space.
	needsAdmission := !entry.Op.Erases()
	if refusal == nil && needsAdmission {
		refusal = s.admit(ctx, &entry)
	}
	// An op such as a reset takes no slot and no tokens, so the account's limits do not apply to it.
	written := holdsNoGate
	if refusal == nil && entry.Op == "" {
		written, refusal = s.admitAccount(ctx, entry.Turn.ID.Account())
	}
	if refusal == nil && needsAdmission {
		room := reservationFor(entry.Turn.ID.Account(), *payload)
		refusal = s.reserve(ctx, room)
		defer s.capacity.ledger.settle(room, entry.Turn.ID)
	}
	last, err = s.appendOrFind(ctx, entry, payload, refusal)
	written()
	if err != nil {
		return last, false, err
	}
	if err := s.checkRepeat(ctx, entry, last); err != nil {
		return last, false, err
	}
	if !last.Turn.CreatedAt.Equal(entry.Turn.CreatedAt) {
		return last, false, nil
	}
	// Two turns that ask to follow the same one can both pass admit. Their order in the log now picks the winner.
	err = lanes.CheckPlace(ctx, s.store, entry.Turn.ID, entry.Plan)
	if _, ok := errors.AsType[*turn.Refusal](err); ok {
		rejecting, cancel := context.WithTimeout(ctx, callWait)
		defer cancel()
		_, _ = lanes.Reject(rejecting, s.store, last, err) // If this fails, a worker makes the same check.
		return last, false, err
	}
	return last, true, nil
}

// appendOrFind returns the turn's last entry if it has one. Otherwise it returns refusal, or appends entry if that is
// nil.
func (s *Service) appendOrFind(
	ctx context.Context, entry lanes.Entry, payload *lanes.Payload, refusal error,
) (lanes.Entry, error) {
	// Most turns are new, so the append normally comes first. A large request is looked for beforehand, since even an
	// append that conflicts stores its payload.
	lookFirst := refusal != nil || isLarge(payload.Request)
	window := callWait
	if isLarge(payload.Request) {
		window = largeCallWait
	}
	var tip uint64
	return retryValueFor(ctx, s, window, func(ctx context.Context) (lanes.Entry, error) {
		for {
			if lookFirst {
				last, err := s.store.Last(ctx, entry.Turn.ID)
				if !errors.Is(err, lanes.ErrAbsent) {
					return last, err
				}
				if refusal != nil {
					return last, refusal
				}
				tip = last.Tip
			}
			// An append that reports an error may still have been stored, so every later try looks first.
			lookFirst = true
			appended, err := s.store.Append(ctx, entry, payload, tip)
			if !errors.Is(err, lanes.ErrConflict) {
				return appended, err
			}
		}
	})
}

func isLarge(request *turn.Request) bool {
	const largeText = 8 << 10
	if request == nil {
		return false
	}
	size := request.UserMessage().Size() + len(request.System) + len(request.Schema)
	for _, tool := range request.Tools {
		size += len(tool.Description) + len(tool.Parameters)
	}
	return size > largeText || len(request.Images) > 0 || len(request.History) > 0 || request.Fork != ""
}

// admit refuses a turn if its conversation's queue is full, or if it cannot have the place that it asks for there.
// It sets the plan's PlaceFree.
func (s *Service) admit(ctx context.Context, entry *lanes.Entry) error {
	conversation := entry.Turn.ID.Conversation()
	limit := s.options.Settings.Limits.WaitingTurns
	return s.retry(ctx, func(ctx context.Context) error {
		if s.scheduler.WaitingIn(conversation) >= limit-nearlyFull {
			if err := s.scheduler.Sync(ctx); err != nil {
				return err
			}
			if s.scheduler.WaitingIn(conversation) >= limit {
				return turn.Refuse(turn.CodeQueueFull,
					"the conversation has %d turns waiting, which is the limit (TURNPIKE_MAX_WAITING_TURNS)", limit)
			}
		}
		free, err := lanes.FindPlace(ctx, s.store, entry.Turn.ID, entry.Plan)
		entry.Plan.PlaceFree = free
		return err
	})
}
