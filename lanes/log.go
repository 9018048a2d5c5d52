package lanes

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/turn"
)

// The errors of a store that are answers rather than outages.
var (
	ErrAbsent    = retry.Permanent("no such record")
	ErrConflict  = errors.New("another write came first")
	ErrNewer     = retry.Permanent("a newer version of Turnpike wrote this record")
	ErrMalformed = retry.Permanent("the record is malformed")
)

// Log is the record of all turns. Every read is from the leader.
type Log interface {
	// Append writes an entry, with cargo unless that is nil, if the turn's last one is at tip, and returns it as placed.
	// After any error, ErrConflict included, the write may still have landed.
	Append(ctx context.Context, entry Entry, cargo *Payload, tip uint64) (Entry, error)
	Last(ctx context.Context, id turn.ID) (Entry, error)
	// Next returns the conversation's first entry after a sequence.
	Next(ctx context.Context, conversation turn.ConversationID, after uint64) (Entry, error)
	// Conversation returns the zero memory for an unknown conversation.
	Conversation(ctx context.Context, conversation turn.ConversationID) (ConversationState, error)
	// Publish sends an event to the turn's watchers, who may or may not get it.
	Publish(id turn.ID, event turn.Event)
}

// change derives the entry to append from a turn's last one, or declines.
type change func(last Entry) (next Entry, cargo *Payload, wanted bool)

// Update appends what change makes of the turn's last entry, and returns the entry that is then last. Whenever the
// outcome is in doubt it reads the turn again and asks again, so a change must decline an entry that it wrote itself.
func Update(ctx context.Context, log Log, last Entry, change change) (Entry, error) {
	for failures := 0; ; failures++ {
		next, cargo, wanted := change(last)
		if !wanted {
			return last, nil
		}
		placed, err := log.Append(ctx, next, cargo, last.Tip)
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

// UpdateAndTell is update for a change made away from a running attempt. It tells the watchers if the turn ends.
func UpdateAndTell(ctx context.Context, log Log, last Entry, change change) (Entry, error) {
	var text string
	before := last.Seq
	last, err := Update(ctx, log, last, func(last Entry) (Entry, *Payload, bool) {
		next, cargo, wanted := change(last)
		if cargo != nil {
			text = cargo.Text
		}
		if !wanted {
			before = last.Seq
		}
		return next, cargo, wanted
	})
	if err == nil && last.Kind == Finished && last.Seq != before {
		log.Publish(last.Turn.ID, last.Done(text))
	}
	return last, err
}

// Done returns the last event of a finished entry's turn, which follows any cursor.
func (e Entry) Done(text string) turn.Event {
	return turn.Event{Cursor: turn.Cursor{Fence: e.Seq}, Type: turn.EventDone, Turn: new(e.WithText(text))}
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

// CheckPlace refuses a turn that does not directly follow the one it names, or that seeds a conversation already begun.
// The answer depends on the log's order alone, so all who ask agree, before and after the turn is appended.
func CheckPlace(ctx context.Context, log Log, id turn.ID, plan Plan) error {
	if plan.After == "" && (!plan.Seeds || plan.Opens) {
		return nil
	}
	var seq uint64
	if plan.After != "" {
		predecessor, err := log.Last(ctx, plan.After)
		if errors.Is(err, ErrAbsent) {
			return turn.Refuse(turn.CodeNotFound, "the turn named by after, %s, does not exist", plan.After)
		} else if err != nil {
			return err
		}
		seq = predecessor.Plan.Accepted
	}
	for {
		other, err := log.Next(ctx, id.Conversation(), seq)
		switch {
		case errors.Is(err, ErrAbsent) || err == nil && other.Turn.ID == id:
			return nil
		case err != nil:
			return err
		case other.Kind != Accepted:
		case plan.After == "" && !other.Op.Erases():
			return turn.Refuse(turn.CodeConflict, "history seeds a new conversation, and this one has begun; leave it out or name another conversation")
		// A turn that asked for another place lost it, and does not count.
		case plan.After != "" && (other.Plan.After == plan.After || other.Plan.After == "" && !other.Plan.Seeds):
			return turn.Refuse(turn.CodeConflict, "turn %s already follows %s", other.Turn.ID, plan.After)
		}
		seq = other.Seq
	}
}

// Reject fails a waiting turn that lost its place to another.
func Reject(ctx context.Context, log Log, last Entry, cause error) (Entry, error) {
	return UpdateAndTell(ctx, log, last, func(last Entry) (Entry, *Payload, bool) {
		last.Plan.Seeds = false
		return last.Finish(turn.Failed, turn.Fail(turn.ClassInvalid, "%v", cause), time.Now()), nil, last.Waiting()
	})
}

// Blank ends a replay, in whatever state, with an entry that holds nothing of its original, and returns that entry.
// A turn that only vanished would stay open for every dispatcher that had seen it accepted.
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
