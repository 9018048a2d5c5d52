package scheduler

import (
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/turn"
)

// A stray is a write that was on its way while a forget erased its conversation, such as the last events of a
// superseded worker. Only the log can refuse a late write; the other streams accept it. So after a forget every
// scheduler checks for strays, at intervals that double.

const (
	firstStrayCheck = 500 * time.Millisecond
	// lastStrayCheck is how long after a forget the checks end. Later strays are left to the dispatcher's sweep.
	lastStrayCheck = time.Hour
)

// recentForgets holds the forgets that are under way or still checked for strays. The zero value is ready to use.
type recentForgets struct {
	limit erasureLimit

	mutex sync.Mutex
	// byAccepted is keyed by the sequence at which each forget was accepted.
	byAccepted map[uint64]*forget
}

type forget struct {
	conversation turn.ConversationID
	at           time.Time
	// nextCheck is the age at which the forget is checked next.
	nextCheck time.Duration
}

func (r *recentForgets) add(conversation turn.ConversationID, accepted uint64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.byAccepted == nil {
		r.byAccepted = map[uint64]*forget{}
	}
	r.byAccepted[accepted] = &forget{conversation: conversation, at: time.Now(), nextCheck: firstStrayCheck}
}

// takeDue returns the forgets to check now, and plans their next checks.
func (r *recentForgets) takeDue() map[uint64]turn.ConversationID {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	due := map[uint64]turn.ConversationID{}
	for accepted, forget := range r.byAccepted {
		age := time.Since(forget.at)
		if age >= forget.nextCheck {
			due[accepted] = forget.conversation
			forget.nextCheck = min(2*age, lastStrayCheck)
		}
		if age >= lastStrayCheck {
			delete(r.byAccepted, accepted)
		}
	}
	return due
}

func (s *Scheduler) keepErasingStrays() {
	for retry.Sleep(s.ctx, firstStrayCheck) {
		for accepted, id := range s.forgets.takeDue() {
			err := s.store.EraseStrays(s.ctx, id, accepted)
			if s.ctx.Err() != nil {
				return
			}
			if err != nil {
				s.options.Log.Warn().Err(err).Str("conversation", string(id)).Msg("could not look for late writes")
			}
		}
	}
}
