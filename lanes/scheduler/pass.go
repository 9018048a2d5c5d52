package scheduler

import (
	"cmp"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

const (
	// passInterval is the usual gap between two passes over all conversations.
	passInterval = 500 * time.Millisecond
	// passRestFactor is how many times its own length a full pass is followed by rest. Every heartbeat asks for a
	// pass, and a large queue in a large fleet must not be walked for each.
	passRestFactor = 50
)

// pass is one look at some heads, with one reading of the clock and of the fleet. The scheduler is locked throughout,
// so a pass only decides: all that touches the store is left to task queues.
type pass struct {
	scheduler *Scheduler
	now       time.Time
	// These cache the answers for each route and each account.
	availabilities map[lanes.Route]fleet.Availability
	crews          map[lanes.Route]*crew
	shares         map[string]Share
	// toIssue collects the heads whose tickets are issued again at the end of the pass.
	toIssue []*OpenTurn
}

func (s *Scheduler) newPass() *pass {
	return &pass{
		scheduler: s, now: time.Now(), availabilities: map[lanes.Route]fleet.Availability{},
		crews: map[lanes.Route]*crew{}, shares: map[string]Share{},
	}
}

// scheduleConversation makes a pass over one conversation, after the log has changed it. The scheduler is locked.
func (p *pass) scheduleConversation(id turn.ConversationID) {
	s := p.scheduler
	head := s.queue[id].head()
	if head != nil {
		p.consider(head)
	}
	p.issueTickets()
	if head != nil && head.Aside {
		// Ask for a full pass, since only that can tell which of the turns that were set aside is next.
		s.options.Fleet.Changed.Raise()
	}
}

// keepScheduling makes full passes, to act on what changes without an entry in the log: the time and the fleet.
func (s *Scheduler) keepScheduling() {
	ticker := time.NewTicker(passInterval)
	defer ticker.Stop()
	reissueAt := time.Now().Add(s.options.Lease)
	for {
		began := time.Now()
		reissue := began.After(reissueAt)
		if reissue {
			reissueAt = began.Add(s.options.Lease)
		}
		s.scheduleAll(reissue)
		retry.Sleep(s.ctx, passRestFactor*time.Since(began))
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		case <-s.options.Fleet.Changed:
		}
	}
}

// scheduleAll makes a pass over every conversation. With reissue, it also issues old tickets again.
func (s *Scheduler) scheduleAll(reissue bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.scheduling {
		return
	}
	p := s.newPass()
	var stale, cooling, aside []*OpenTurn
	loads := map[string]workerLoad{}
	for _, conversation := range s.queue {
		p.giveUpOverdue(conversation)
		head := conversation.head()
		if head == nil {
			continue
		}
		p.consider(head)
		if reissue && p.ticketIsStale(head) {
			stale = append(stale, head)
		}
		switch {
		case head.Kind == lanes.Started:
			loads[head.Holder] = loads[head.Holder].with(head)
		case head.awaitsCooldown(p.now):
			cooling = append(cooling, head)
		case head.awaitsSlot(p.now):
			aside = append(aside, head)
		}
	}
	p.wakeAfterCooldown(cooling)
	p.returnAside(aside, loads)
	p.reissue(stale)
	p.markStranded()
	p.issueTickets()
}

// giveUpOverdue fails the conversation's turns, heads or not, that have waited too long since their latest entry.
func (p *pass) giveUpOverdue(c *conversation) {
	s := p.scheduler
	for _, open := range c.turns {
		if open.Waiting() && open.Op == "" && p.now.Sub(open.At) > s.options.Limits.Wait {
			s.startTask(open, s.giveUp)
		}
	}
}

// consider decides what a head needs now, if anything.
func (p *pass) consider(head *OpenTurn) {
	s := p.scheduler
	switch {
	case head.awaitsCooldown(p.now):
		head.coolingSeenAt = cmp.Or(head.coolingSeenAt, p.now)
	case head.delayedByOldRelease(p.now):
		s.startTask(head, s.completeHeader)
	case head.hasTask || head.NotBefore.After(p.now):
		// A later pass comes back to it.
	case head.Op != "":
		s.startTask(head, s.carryOutOp)
	case head.Kind == lanes.Started:
		p.considerRunning(head)
	default:
		p.considerWaiting(head)
	}
}

// considerRunning checks on the holder of a running turn. When a holder dies, the lane normally delivers its ticket to
// another worker, which keeps the turn's place. The scheduler takes the turn back itself only if no worker would get
// that ticket, or if the turn is cancelled and its holder has not stopped.
func (p *pass) considerRunning(head *OpenTurn) {
	s := p.scheduler
	if !head.handled() {
		head.handledAt = p.now
		if head.Seq <= s.endAtStart {
			// A crash may have cost the lane its ticket, and without one nobody would take the turn over.
			p.toIssue = append(p.toIssue, head)
		}
		if s.options.Fleet.Gone(head.Holder) {
			s.startTask(head, s.redeliver)
			return
		}
	}
	sinceCheck := p.now.Sub(head.handledAt)
	cancelOverdue := head.Cancel && sinceCheck > passInterval
	noRedelivery := !p.ready(head) || p.paused(head.Route)
	checkDue := sinceCheck > fleet.HeartbeatInterval(s.options.Lease)
	silence, _ := s.options.Fleet.Silence(head.Holder)
	switch {
	case cancelOverdue || noRedelivery && checkDue:
		head.handledAt = p.now
		s.startTask(head, s.reclaim)
	case silence.Gone && checkDue:
		// The lane times its deliveries by the store's clock, so it is late if that has been set back.
		head.handledAt = p.now
		s.startTask(head, s.redeliver)
	}
}

// considerWaiting moves a waiting head on to its next model, puts it in line for a ticket, or takes its ticket away.
func (p *pass) considerWaiting(head *OpenTurn) {
	s := p.scheduler
	switch {
	case p.skipModelIfDue(head):
	case p.mayBeReturned(head):
		head.needsChecked = true
		s.startTask(head, s.takeReturnedTicket)
	case head.handled() || head.nominated():
		if p.mustLeaveWindow(head) {
			s.startTask(head, s.requeueNow)
		}
	case !head.Aside && p.mayHaveTicket(head):
		s.window.joinLine(head)
	}
}

// mayHaveTicket reports whether the turn's ticket may be on its lane. A ticket may wait on a lane that nobody pulls.
// But it must stay off a lane whose workers would pull it and be unable to run it, where it would block the tickets
// behind it. That happens when they lack the agent's workspace or do not meet the turn's needs, and on a pinned lane,
// which carries several providers.
func (p *pass) mayHaveTicket(head *OpenTurn) bool {
	if head.Pinned != "" {
		return p.ready(head) && !p.paused(head.Route)
	}
	availability := p.availability(head.Route)
	return p.ready(head) || !availability.LacksWorkspace && availability.Unmet&head.Needs == 0
}

// ready reports whether some worker would take the turn now.
func (p *pass) ready(head *OpenTurn) bool { return len(p.availability(head.Route).Ready) > 0 }

// paused reports whether the turn's provider is paused, which also holds back its turns on pinned lanes.
func (p *pass) paused(route lanes.Route) bool { return p.scheduler.options.Lane(route.Provider).Paused }

func (p *pass) availability(route lanes.Route) fleet.Availability {
	availability, known := p.availabilities[route]
	if !known {
		availability = p.scheduler.options.Fleet.Availability(route)
		p.availabilities[route] = availability
	}
	return availability
}
