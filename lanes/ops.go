package lanes

import (
	"errors"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// carryOut performs a turn that has an Op.
func (r *Releaser) carryOut(last Entry) error {
	id := last.Turn.ID.Conversation()
	err := CheckPlace(r.ctx, r.Store, last.Turn.ID, last.Plan)
	if _, refused := errors.AsType[*turn.Refusal](err); refused {
		_, err = Reject(r.ctx, r.Store, last, err)
		return err
	} else if err != nil {
		return err
	}
	if last.Op == OpExpire {
		next, err := r.Store.Next(r.ctx, id, last.Plan.IdleSince)
		if err != nil {
			return err
		}
		if next.Turn.ID != last.Turn.ID {
			return r.replace(last, last.cancel(time.Now()), nil)
		}
	}
	memory, err := r.Store.Memory(r.ctx, id)
	if err != nil {
		return err
	}
	var text string
	switch last.Op {
	case OpThink:
		memory.Think, text = last.Plan.Think, "Thinking level set to "+string(last.Plan.Think)+"."
	case OpReset:
		memory, text = memory.Cut(last), "Conversation reset."
	case OpForget, OpExpire:
		memory, text = memory.Cut(last), "Conversation forgotten."
		memory.Forgotten = true
		if err := r.Store.Erase(r.ctx, id, last.Plan.Accepted, last.Op == OpForget); err != nil {
			return err
		}
		r.Store.Notify(Notice{Forget: id})
	}
	next := last.finish(turn.Succeeded, nil, time.Now())
	next.Memory = &memory
	return r.replace(last, next, &Cargo{Text: text})
}
