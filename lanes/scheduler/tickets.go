package scheduler

import (
	"slices"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

const (
	// parallelIssues is how many tickets are published at once to a lane of unlimited width.
	parallelIssues = 8
	// reissuesPerLane bounds how many of a lane's tickets one pass issues again.
	reissuesPerLane = 16
)

// ticketIsStale reports whether a head's ticket was issued more than a lease ago. Most likely it is still on its lane,
// and issuing it again does nothing. But if the lane has lost it, the turn would otherwise never run.
func (p *pass) ticketIsStale(head *OpenTurn) bool {
	return head.Op == "" && head.handled() && p.now.Sub(head.handledAt) > p.scheduler.options.Lease
}

// reissue picks the oldest stale tickets of each lane to be issued again.
func (p *pass) reissue(stale []*OpenTurn) {
	slices.SortFunc(stale, byRunnable)
	picked := map[string]int{}
	for _, head := range stale {
		if picked[head.Lane()] < reissuesPerLane {
			picked[head.Lane()]++
			p.toIssue = append(p.toIssue, head)
			// A worker drops the ticket of a turn that has become unreadable. Any task finds that out, and takes the
			// turn out of its conversation's way.
			p.scheduler.startTask(head, func(lanes.Entry) error { return nil })
		}
	}
}

// Reissue issues every ticket that should be on a lane again, as after a restart of the server, which may lose some.
func (s *Scheduler) Reissue() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.scheduling {
		return
	}
	p := s.newPass()
	for _, head := range s.window.heads {
		if head.Op == "" && head.handled() {
			p.toIssue = append(p.toIssue, head)
		}
	}
	p.issueTickets()
}

// issueTickets publishes the tickets that may have been lost, oldest first, and then those that there is room for.
func (p *pass) issueTickets() {
	slices.SortFunc(p.toIssue, byRunnable)
	for _, head := range p.toIssue {
		p.issue(head)
	}
	p.fillWindow()
}

func (p *pass) issue(head *OpenTurn) {
	s := p.scheduler
	head.handledAt = p.now
	ticket := head.ticket()
	s.issuer(ticket.Lane).add(func() { s.publish(ticket) })
}

// issuer returns the task queue that publishes a lane's tickets. On a lane of limited width each ticket is confirmed
// before the next is sent, which keeps their order however many schedulers do the same.
func (s *Scheduler) issuer(lane string) *taskQueue {
	if s.issuers[lane] == nil {
		limit := 1
		if s.options.Lane(lane).Width == 0 {
			limit = parallelIssues
		}
		s.issuers[lane] = s.newTaskQueue(limit)
	}
	return s.issuers[lane]
}

// publish tries until the ticket is on its lane, the ticket is spent, or the scheduler stops.
func (s *Scheduler) publish(ticket lanes.Ticket) {
	err := retry.Do(s.ctx, func() error {
		if s.Spent(ticket) {
			return nil
		}
		return s.store.Issue(s.ctx, ticket)
	})
	if err != nil && s.ctx.Err() == nil {
		logs.ForTurn(s.options.Log, ticket.Turn).Error().Err(err).Msg("could not put a ticket on its lane")
	}
}
