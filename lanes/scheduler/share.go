package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Schedulers may pick different heads, and together exceed an account's MaxRunning. So such an account's head is first
// nominated, by an entry in the log, and only the earliest nominations that fit under the limit get tickets. No later
// entry can push a nomination back, so a scheduler that lags or has just started allows none that another would not.

// nominationGrace is how long a nomination stands although this scheduler would not have made it. Without it, two that
// disagree about a worker or a pause would make and undo nominations in a tight loop.
const nominationGrace = time.Second

// Share is what an account may have of the fleet.
type Share struct {
	// Weight is the account's size beside the others that wait. 0 counts as 1.
	Weight int
	// MaxRunning bounds its running turns, over all lanes. 0 sets no bound.
	MaxRunning int
	// Held says that none of its turns may start for now, as when it has used up the day's tokens.
	Held bool
}

func (p *pass) share(account string) Share {
	share, known := p.shares[account]
	if !known {
		share = p.scheduler.options.Share(account)
		share.Weight = max(share.Weight, 1)
		p.shares[account] = share
	}
	return share
}

// shareAllows reports whether an account may have a head of this route in the window. One that no worker would take
// must not use up the account's MaxRunning.
func (p *pass) shareAllows(account string, route lanes.Route) bool {
	share := p.share(account)
	return !share.Held && (share.MaxRunning == 0 || len(p.crew(route).slots) > 0)
}

// atMaxRunning reports whether an account's heads in the window fill its limit.
func (p *pass) atMaxRunning(account string, taken *occupancy) bool {
	limit := p.share(account).MaxRunning
	return limit > 0 && len(taken.byAccount[account]) >= limit
}

// waitsForFreeSlot reports whether MaxRunning keeps a line out of the window while its workers are full. A head that
// waited there would use up a place, although the account might run a turn on other workers. Once another of the
// account's turns has passed it, it does take the place, or it might never run.
func (p *pass) waitsForFreeSlot(l *line, taken *occupancy) bool {
	passed := p.scheduler.window.accounts[l.account].lastStart > l.next().Seq
	return p.atMaxRunning(l.account, taken) || p.share(l.account).MaxRunning > 0 && !passed
}

// mustLeaveWindow reports whether a waiting head in the window has to give up its ticket or its nomination.
func (p *pass) mustLeaveWindow(head *OpenTurn) bool {
	account := head.ID.Account()
	allowed := p.mayHaveTicket(head) && p.shareAllows(account, head.Route)
	if head.nominated() {
		return !allowed && (head.handled() && p.share(account).Held || p.now.Sub(head.At) > nominationGrace)
	}
	// A ticket without a nomination is from before the account had its limit.
	return head.handled() && (!allowed || p.share(account).MaxRunning > 0)
}

func (o *OpenTurn) nominated() bool { return o.Waiting() && o.Ticket != 0 }

// nominate requeues a turn with the header's Ticket set, which no other waiting entry has and older releases ignore.
// Watchers are not told, since nothing changes for them.
func (s *Scheduler) nominate(last lanes.Entry) error {
	next := last.Enqueue(lanes.Requeued, time.Time{})
	next.Aside = last.Aside
	next.Ticket = last.Seq
	_, err := lanes.Update(s.ctx, s.store, last, func(current lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		return next, nil, current.Seq == last.Seq
	})
	return err
}

// issueNominated gives tickets to the nominated heads that fit under their accounts' limits.
func (p *pass) issueNominated() {
	s := p.scheduler
	var nominated []*OpenTurn
	for _, head := range s.window.heads {
		if head.nominated() {
			nominated = append(nominated, head)
		} else if head.Waiting() && !head.handled() && !head.hasTask {
			// Its nomination failed, or is stored and about to be read. The next pass puts it back in line if need be.
			if p.now.Sub(head.admittedAt) > nominationGrace {
				delete(s.window.heads, head.ID)
			}
		}
	}
	if len(nominated) == 0 {
		return
	}
	places := s.window.running()
	slices.SortFunc(nominated, func(a, b *OpenTurn) int { return cmp.Compare(a.Seq, b.Seq) })
	for _, head := range nominated {
		account := head.ID.Account()
		places[account]++
		limit := p.share(account).MaxRunning
		due := !head.handled() && s.queue[head.ID.Conversation()].head() == head
		if due && (limit == 0 || places[account] <= limit) && p.shareAllows(account, head.Route) {
			p.issue(head)
		}
	}
}

// running counts the running turns by account.
func (w *window) running() map[string]int {
	counts := map[string]int{}
	for _, head := range w.heads {
		if head.Kind == lanes.Started {
			counts[head.ID.Account()]++
		}
	}
	return counts
}

// WaitingOf counts an account's turns that wait.
func (s *Scheduler) WaitingOf(account string) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if state := s.window.accounts[account]; state != nil {
		return state.waiting
	}
	return 0
}

// LimitOn returns the limit that keeps a waiting head from starting, in words, or "" if none does.
func (s *Scheduler) LimitOn(id turn.ID) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	account := id.Account()
	share := s.options.Share(account)
	if share.Held {
		return "the account has used up the day's tokens (accounts." + account + ".tokensPerDay)"
	}
	if share.MaxRunning == 0 {
		return ""
	}
	others, running := 0, 0
	for _, head := range s.window.heads {
		if head.ID != id && head.ID.Account() == account {
			others++
			if !head.Waiting() {
				running++
			}
		}
	}
	if others < share.MaxRunning {
		return ""
	}
	if running < share.MaxRunning {
		return "the account's earlier turns, which wait for a worker, fill its limit (accounts." + account +
			".maxRunning)"
	}
	return "the account runs as many turns at once as it may (accounts." + account + ".maxRunning)"
}
