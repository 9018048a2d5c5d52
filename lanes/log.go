package lanes

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/turn"
)

// These errors of a store are definite answers. Any other error may be an outage, and worth another try.
var (
	ErrAbsent    = retry.Permanent("no such record")
	ErrConflict  = errors.New("another write came first")
	ErrNewer     = retry.Permanent("a newer version of Turnpike wrote this record")
	ErrMalformed = retry.Permanent("the record is malformed")
)

// Log is the record of all turns. Every read is from the leader.
type Log interface {
	// Append writes an entry if the turn's last record is at tip, and returns it as placed. payload may be nil.
	// After any error, ErrConflict included, the write may still have landed.
	Append(ctx context.Context, entry Entry, payload *Payload, tip uint64) (Entry, error)
	// Last returns a turn's latest entry.
	Last(ctx context.Context, id turn.ID) (Entry, error)
	// Next returns the conversation's first entry after a sequence.
	Next(ctx context.Context, conversation turn.ConversationID, after uint64) (Entry, error)
	// Conversation returns the zero state for an unknown conversation.
	Conversation(ctx context.Context, conversation turn.ConversationID) (ConversationState, error)
	// Publish sends an event to the turn's watchers, who may or may not get it.
	Publish(id turn.ID, event turn.Event)
}

// Change derives the entry to append from a turn's last one, or declines by returning false.
type Change func(last Entry) (next Entry, payload *Payload, wanted bool)

// Update appends what change makes of the turn's last entry, and returns the entry that is then last. Whenever the
// outcome is in doubt it reads the turn again and asks again, so a change must decline an entry that it wrote itself.
func Update(ctx context.Context, log Log, last Entry, change Change) (Entry, error) {
	for failures := 0; ; failures++ {
		next, payload, wanted := change(last)
		if !wanted {
			return last, nil
		}
		placed, err := log.Append(ctx, next, payload, last.Tip)
		if err == nil {
			return placed, nil
		}
		if retry.IsPermanent(err) || !retry.BackOff(ctx, failures) {
			return last, err
		}
		id := last.Turn.ID
		if last, err = retry.Value(ctx, func() (Entry, error) { return log.Last(ctx, id) }); err != nil {
			return last, err
		}
	}
}

// UpdateAndTell is Update for a change that no running attempt makes, such as a cancel. If the change finishes the
// turn, it publishes the done event, which a worker otherwise does.
func UpdateAndTell(ctx context.Context, log Log, last Entry, change Change) (Entry, error) {
	var text string
	before := last.Seq
	last, err := Update(ctx, log, last, func(last Entry) (Entry, *Payload, bool) {
		next, payload, wanted := change(last)
		if payload != nil {
			text = payload.Text
		}
		if !wanted {
			before = last.Seq
		}
		return next, payload, wanted
	})
	if err == nil && last.Kind == Finished && last.Seq != before {
		log.Publish(last.Turn.ID, last.Done(text))
	}
	return last, err
}

// Done returns the last event of a finished entry's turn. Its cursor is later than that of any attempt's event.
func (e Entry) Done(text string, calls ...turn.ToolCall) turn.Event {
	return turn.Event{Cursor: turn.Cursor{Fence: e.Seq}, Type: turn.EventDone, Turn: new(e.WithAnswer(text, calls))}
}

// AttemptEvent returns the first event of the turn's latest attempt.
func (e Entry) AttemptEvent() turn.Event {
	event := turn.Event{Cursor: turn.Cursor{Fence: e.Fence}, Type: turn.EventAttempt}
	for _, attempt := range e.Turn.Attempts {
		if attempt.Worker != "" {
			event.Model, event.Worker = attempt.Model, attempt.Worker
		}
	}
	return event
}

// Blank is for erasing a replay of a forgotten turn. It finishes the replay, in whatever state, with an entry that
// holds nothing of the original, and returns that entry. Merely deleting the replay would leave it open for every
// dispatcher that had seen it accepted.
func Blank(ctx context.Context, log Log, id turn.ID) (Entry, error) {
	last, err := log.Last(ctx, id)
	if err != nil {
		return last, err
	}
	return UpdateAndTell(ctx, log, last, func(last Entry) (Entry, *Payload, bool) {
		blank := Entry{Header: last.Header, Plan: Plan{Accepted: last.Plan.Accepted}, Turn: turn.Turn{
			ID: id, Account: id.Account(), Preview: "(forgotten)", Attempts: []turn.Attempt{},
			Order: last.Turn.Order, CreatedAt: last.Turn.CreatedAt,
		}}
		return blank.Finish(turn.Cancelled, nil, time.Now()), nil, last.Turn.ReplayOf != ""
	})
}
