package lanes

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// CheckPlace refuses a turn that does not directly follow the one it names, or that brings a past to a conversation
// already begun. The answer depends on the log's order alone, so all who ask agree, before and after the turn is
// appended.
func CheckPlace(ctx context.Context, log Log, id turn.ID, plan Plan) error {
	_, err := FindPlace(ctx, log, id, plan)
	return err
}

// FindPlace is CheckPlace, and also returns the plan's PlaceFree.
func FindPlace(ctx context.Context, log Log, id turn.ID, plan Plan) (free uint64, _ error) {
	if plan.After == "" && plan.Start == nil && (!plan.Seeds || plan.Opens) {
		return free, nil
	}
	free = plan.PlaceFree
	if plan.After != "" {
		predecessor, err := log.Last(ctx, plan.After)
		if errors.Is(err, ErrAbsent) {
			return 0, turn.Refuse(turn.CodeNotFound, "the turn named by after, %s, does not exist", plan.After)
		} else if err != nil {
			return 0, err
		}
		free = max(free, predecessor.Plan.Accepted)
	}
	for {
		other, err := log.Next(ctx, id.Conversation(), free)
		if errors.Is(err, ErrAbsent) || err == nil && other.Turn.ID == id {
			return free, nil
		} else if err != nil {
			return 0, err
		}
		// A turn that asked to follow another turn, or to be the first, fails by itself and takes no place here.
		wantsThisPlace := other.Plan.After == plan.After || other.Plan.After == "" && !other.Plan.bringsPast()
		switch {
		case other.Kind != Accepted:
		case plan.Start != nil && !other.Op.Erases():
			return 0, turn.Refuse(turn.CodeConflict,
				"fork starts a new conversation, and this one has begun; leave it out or name another conversation")
		case plan.After == "" && !other.Op.Erases():
			return 0, turn.Refuse(turn.CodeConflict,
				"history seeds a new conversation, and this one has begun; leave it out or name another conversation")
		case plan.After != "" && wantsThisPlace:
			return 0, turn.Refuse(turn.CodeConflict, "turn %s already follows %s", other.Turn.ID, plan.After)
		}
		free = other.Seq
	}
}

// Reject fails a waiting turn that lost its place to another.
func Reject(ctx context.Context, log Log, last Entry, cause error) (Entry, error) {
	return UpdateAndTell(ctx, log, last, func(last Entry) (Entry, *Payload, bool) {
		last.Plan.Seeds, last.Plan.Start = false, nil
		return last.Finish(turn.Failed, turn.Fail(turn.ClassInvalid, "%v", cause), time.Now()), nil, last.Waiting()
	})
}
