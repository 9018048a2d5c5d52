package dispatcher

import "github.com/turnpike/turnpike/turn"

// The last parts of the store's room, each as one in this many.
const (
	// tallyPart is left when dispatchers begin to count what each account stores.
	tallyPart = 4
	// sharedPart is kept for the accounts that are within their share.
	sharedPart = 20
	// newcomerPart is kept for those that store next to nothing.
	newcomerPart = 100
)

// within reports whether a write of this size would reach into the last part of the store.
func (l *ledger) within(part, size int64) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.tightest.refusal != nil && l.leftAfter(size) < l.room/part
}

// leftAfter returns the room that a write of this size would leave. The caller holds the mutex.
func (l *ledger) leftAfter(size int64) int64 {
	return l.tightest.left - (l.pendingBytes+size)*l.dispatchers
}

// setStored takes in an estimate of the bytes that each account stores.
func (l *ledger) setStored(stored map[string]int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.stored = stored
}

// checkShare refuses a write that fits in the store, but only in the part that is kept for other accounts. The refusal
// has no figure, since any would tell of the others. The caller holds the mutex.
func (l *ledger) checkShare(wanted *reservation) *turn.Refusal {
	size := wanted.request + wanted.result
	left := l.leftAfter(size)
	if wanted.account == "" || left >= l.room/sharedPart {
		return nil
	}
	holdings := l.holdings()
	held := holdings[wanted.account]
	if held == 0 {
		return nil
	}
	weightOf := func(account string) float64 { return float64(max(wanted.accounts[account].Weight, 1)) }
	weights := weightOf(wanted.account)
	for account, bytes := range holdings {
		if bytes > 0 && account != wanted.account {
			weights += weightOf(account)
		}
	}
	share := float64(l.room-l.room/sharedPart) * weightOf(wanted.account) / weights
	aboveShare := float64(held+size*l.dispatchers) > share
	crowdsNewcomers := left < l.room/newcomerPart && held > left
	if aboveShare || crowdsNewcomers {
		return turn.Refuse(turn.CodeStoreFull,
			"account %s has used its share of the store, and %s", wanted.account, l.tightest.refusal.Message)
	}
	return nil
}

// holdings returns the bytes that each account stores or has been promised. The caller holds the mutex.
func (l *ledger) holdings() map[string]int64 {
	var estimated int64
	for _, bytes := range l.stored {
		estimated += bytes
	}
	holdings := map[string]int64{}
	// The estimate may be older than the measurement, so only its proportions count.
	for account, bytes := range l.stored {
		holdings[account] = int64(float64(bytes) / float64(max(estimated, 1)) * float64(l.tightest.used))
	}
	for account, bytes := range l.resultsByAccount {
		holdings[account] += bytes
	}
	for held := range l.pending {
		if held.account != "" {
			holdings[held.account] += (held.request + held.result) * l.dispatchers
		}
	}
	return holdings
}
