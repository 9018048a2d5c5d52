package executor

import (
	"slices"
	"sync"

	"github.com/turnpike/turnpike/turn"
)

// recentChars bounds the dialogue that a worker keeps in memory.
const recentChars = 16 << 20

// recentPasts spares a backend that is told the whole conversation each time from reading it all from the log again.
type recentPasts struct {
	mutex sync.Mutex
	// pasts has the least recently used first.
	pasts []recentPast
	chars int
}

type recentPast struct {
	conversation turn.ConversationID
	since        uint64
	exchanges    map[turn.ID]exchange
	chars        int
}

// get returns a map that must not be changed.
func (r *recentPasts) get(conversation turn.ConversationID, since uint64) map[turn.ID]exchange {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, past := range r.pasts {
		if past.conversation == conversation && past.since == since {
			return past.exchanges
		}
	}
	return nil
}

func (r *recentPasts) put(conversation turn.ConversationID, since uint64, exchanges []exchange, chars int) {
	// A short past is quick to read, and leaving those out keeps the list short.
	const shortest, leastCharge = 4, recentChars / 256
	if len(exchanges) < shortest {
		return
	}
	past := recentPast{conversation: conversation, since: since, exchanges: make(map[turn.ID]exchange, len(exchanges)), chars: max(chars, leastCharge)}
	for _, recalled := range exchanges {
		past.exchanges[recalled.id] = recalled
	}
	r.drop(conversation)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.pasts, r.chars = append(r.pasts, past), r.chars+past.chars
	for r.chars > recentChars {
		r.chars -= r.pasts[0].chars
		r.pasts = slices.Delete(r.pasts, 0, 1)
	}
}

func (r *recentPasts) drop(conversation turn.ConversationID) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if index := slices.IndexFunc(r.pasts, func(past recentPast) bool { return past.conversation == conversation }); index >= 0 {
		r.chars -= r.pasts[index].chars
		r.pasts = slices.Delete(r.pasts, index, index+1)
	}
}
