package dispatcher

import (
	"sync"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

// resultBytes is the room that is kept for the later entries and the answer of any open turn.
const resultBytes = 16 << 10

// reservation is room in the store that is promised to one write, and to the result of the turn that it makes.
type reservation struct {
	request, result int64
	// account, unless it is empty, is held to its share of the store. accounts has the weights that decide that share.
	account  string
	accounts map[string]config.Account
	// settled says that the write is over. turn is then the turn that it was for, if any.
	settled bool
	turn    turn.ID
}

// space is what is used and what is left under one limit, and the refusal for a write that does not fit.
type space struct {
	used, left int64
	refusal    *turn.Refusal
}

// ledger counts what has been promised since the store was last measured, so that admitting a turn needs no call to
// the store. It is safe for concurrent use, and its zero value admits everything.
type ledger struct {
	mutex sync.Mutex
	// tightest is the limit that had the least room at the last measurement, less the results of the turns open then.
	tightest space
	// dispatchers is how many share that room. None knows what the others are admitting, so each keeps to its share.
	dispatchers int64
	// pending are the reservations that tightest does not account for. pendingBytes is their whole size, and
	// pendingRequests that of their requests alone.
	pending                       map[*reservation]bool
	pendingBytes, pendingRequests int64
	// results has the room kept for each open turn that this dispatcher admitted, once it is accounted for.
	results map[turn.ID]int64
	// room is all that the store may hold under the tightest limit.
	room int64
	// stored estimates each account's bytes in the store, and resultsByAccount has the room kept for its open turns.
	stored, resultsByAccount map[string]int64
}

// reserve takes the room for a reservation, or returns why there is none. Call settle when the write is over.
func (l *ledger) reserve(wanted *reservation) *turn.Refusal {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	size := wanted.request + wanted.result
	if l.tightest.refusal != nil {
		if l.leftAfter(size) < 0 {
			return l.tightest.refusal
		}
		if refusal := l.checkShare(wanted); refusal != nil {
			return refusal
		}
	}
	if l.pending == nil {
		l.pending = map[*reservation]bool{}
	}
	l.pending[wanted] = true
	l.pendingBytes += size
	l.pendingRequests += wanted.request
	return nil
}

// settle records that a reservation's write is over. id is the turn that it was for, or empty.
func (l *ledger) settle(held *reservation, id turn.ID) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	held.settled = true
	held.turn = id
}

// unmeasured returns the bytes of the requests that the last measurement does not cover.
func (l *ledger) unmeasured() int64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.pendingRequests
}

// settled returns the reservations that a measurement which starts now is sure to cover.
func (l *ledger) settled() (covered []*reservation) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for held := range l.pending {
		if held.settled {
			covered = append(covered, held)
		}
	}
	return covered
}

// update takes in a measurement, and the turns that were open just before it. covered is what settled returned before
// either was read.
func (l *ledger) update(measured space, dispatchers int, open []turn.ID, covered []*reservation) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	known := l.results
	if known == nil {
		known = map[turn.ID]int64{}
	}
	for _, held := range covered {
		delete(l.pending, held)
		l.pendingBytes -= held.request + held.result
		l.pendingRequests -= held.request
		known[held.turn] = held.result
	}
	l.results = map[turn.ID]int64{}
	l.resultsByAccount = map[string]int64{}
	l.room = measured.used + measured.left
	for _, id := range open {
		result := max(known[id], resultBytes)
		measured.left -= result
		l.resultsByAccount[id.Account()] += result
		if known[id] > 0 {
			l.results[id] = known[id]
		}
	}
	l.tightest = measured
	l.dispatchers = int64(max(dispatchers, 1))
}

// full returns a refusal if the last measurement left no room for even a small turn.
func (l *ledger) full() *turn.Refusal {
	const smallTurn = resultBytes + 2<<10
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.tightest.left < smallTurn*l.dispatchers {
		return l.tightest.refusal
	}
	return nil
}
