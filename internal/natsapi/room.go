package natsapi

import (
	"errors"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/turn"
)

var errTooManyWaiting = errors.New("too many of the account's calls wait for memory")

// room is what one call holds of the memory budgets.
type room struct {
	body, reply budget.Hold
	// leastReply is the room that the call needs for its reply, whatever it reads.
	leastReply int64
}

// newRoom returns a room that holds nothing yet. A call that has to wait for memory leaves its place among the calls
// that its endpoint answers at once, so that it holds up no other account.
func newRoom(account string, call turn.Call, messageBytes int, leave func()) *room {
	beforeWait := func(waiting int) error {
		if waiting >= waitingCalls || waiting*messageBytes > waitingCalls*budget.FreeBytes {
			return errTooManyWaiting
		}
		leave()
		return nil
	}
	made := &room{
		body:  budget.Hold{Budget: budget.Bodies, Account: account, BeforeWait: beforeWait},
		reply: budget.Hold{Budget: budget.Replies, Account: account, BeforeWait: beforeWait},
	}
	if call == turn.CallList {
		made.leastReply = budget.PageBytes
	}
	return made
}

func (r *room) release() {
	r.body.Release()
	r.reply.Release()
}
