package scheduler

import (
	"errors"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// carryOutOp performs a turn that goes to no model: a reset, a change of the thinking level, a forget or an expiry.
func (s *Scheduler) carryOutOp(last lanes.Entry) error {
	if last.Op.Erases() {
		return s.carryOutErasure(last)
	}
	return s.applyOp(last)
}

// applyOp does what an op asks for, and finishes its turn. Several schedulers may do so at once, or again after a
// crash, so every step here can be repeated.
func (s *Scheduler) applyOp(last lanes.Entry) error {
	err := lanes.CheckPlace(s.ctx, s.store, last.Turn.ID, last.Plan)
	if _, refused := errors.AsType[*turn.Refusal](err); refused {
		_, err = lanes.Reject(s.ctx, s.store, last, err)
		return err
	} else if err != nil {
		return err
	}
	id := last.Turn.ID.Conversation()
	if last.Op == lanes.OpExpire {
		// The conversation is still idle only if this expiry is its first entry since the sweep looked at it.
		first, err := s.store.Next(s.ctx, id, last.Plan.IdleSince)
		if err != nil {
			return err
		}
		if first.Turn.ID != last.Turn.ID {
			return s.replace(last, last.RequestCancel(s.options.Fleet.Now()), nil)
		}
	}
	state, err := s.store.Conversation(s.ctx, id)
	if err != nil {
		return err
	}
	var answer string
	switch last.Op {
	case lanes.OpThink:
		state.Think = last.Plan.Think
		answer = "Thinking level set to " + string(last.Plan.Think) + "."
	case lanes.OpReset:
		state = state.Cut(last)
		answer = "Conversation reset."
	case lanes.OpForget, lanes.OpExpire:
		secure := last.Op == lanes.OpForget
		if err := s.store.Erase(s.ctx, id, last.Plan.Accepted, secure); err != nil {
			return err
		}
		s.store.Notify(lanes.Broadcast{Forget: id})
		state = state.Cut(last)
		state.Forgotten = true
		answer = "Conversation forgotten."
	}
	next := last.Finish(turn.Succeeded, nil, s.options.Fleet.Now())
	next.Conversation = &state
	return s.replace(last, next, &lanes.Payload{Text: answer})
}
