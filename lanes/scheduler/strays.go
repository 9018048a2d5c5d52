package scheduler

import (
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/turn"
)

const (
	firstStrayLook = 500 * time.Millisecond
	// lastStrayLook is how long after a forget the dispatchers stop looking. Later strays are left to the sweep.
	lastStrayLook = time.Hour
)

// forgets holds the recent forgets, by the sequence at which each was accepted. A stray is a write that was on its way
// when a forget erased its conversation, such as the last events of a superseded worker. Only the log can refuse
// those, so dispatchers look for them, at intervals that double.
type forgets struct {
	mutex  sync.Mutex
	recent map[uint64]*forget
}

type forget struct {
	conversation turn.ConversationID
	at           time.Time
	// nextLook is counted from at.
	nextLook time.Duration
}

func (f *forgets) add(conversation turn.ConversationID, accepted uint64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.recent == nil {
		f.recent = map[uint64]*forget{}
	}
	f.recent[accepted] = &forget{conversation: conversation, at: time.Now(), nextLook: firstStrayLook}
}

// due returns the forgets to look after now, and sets their next looks.
func (f *forgets) due() map[uint64]turn.ConversationID {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	due := map[uint64]turn.ConversationID{}
	for accepted, forget := range f.recent {
		age := time.Since(forget.at)
		if age >= forget.nextLook {
			due[accepted], forget.nextLook = forget.conversation, min(2*age, lastStrayLook)
		}
		if age >= lastStrayLook {
			delete(f.recent, accepted)
		}
	}
	return due
}

func (r *Scheduler) keepErasingStrays() {
	for retry.Sleep(r.ctx, firstStrayLook) {
		for accepted, conversation := range r.forgets.due() {
			err := r.Store.EraseStrays(r.ctx, conversation, accepted)
			if r.ctx.Err() != nil {
				return
			} else if err != nil {
				r.Log.Warn().Err(err).Str("conversation", string(conversation)).Msg("could not look for late writes")
			}
		}
	}
}
