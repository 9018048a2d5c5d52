package scheduler

import (
	"errors"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// carryOut performs a turn that has an Op.
func (r *Scheduler) carryOut(last lanes.Entry) error {
	id := last.Turn.ID.Conversation()
	err := lanes.CheckPlace(r.ctx, r.Store, last.Turn.ID, last.Plan)
	if _, refused := errors.AsType[*turn.Refusal](err); refused {
		_, err = lanes.Reject(r.ctx, r.Store, last, err)
		return err
	} else if err != nil {
		return err
	}
	if last.Op == lanes.OpExpire {
		next, err := r.Store.Next(r.ctx, id, last.Plan.IdleSince)
		if err != nil {
			return err
		}
		if next.Turn.ID != last.Turn.ID {
			return r.replace(last, last.RequestCancel(time.Now()), nil)
		}
	}
	memory, err := r.Store.Conversation(r.ctx, id)
	if err != nil {
		return err
	}
	var text string
	switch last.Op {
	case lanes.OpThink:
		memory.Think, text = last.Plan.Think, "Thinking level set to "+string(last.Plan.Think)+"."
	case lanes.OpReset:
		memory, text = memory.Cut(last), "Conversation reset."
	case lanes.OpForget, lanes.OpExpire:
		memory, text = memory.Cut(last), "Conversation forgotten."
		memory.Forgotten = true
		if err := r.Store.Erase(r.ctx, id, last.Plan.Accepted, last.Op == lanes.OpForget); err != nil {
			return err
		}
		r.Store.Notify(lanes.Broadcast{Forget: id})
	}
	next := last.Finish(turn.Succeeded, nil, time.Now())
	next.Conversation = &memory
	return r.replace(last, next, &lanes.Payload{Text: text})
}
