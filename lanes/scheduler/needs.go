package scheduler

import (
	"cmp"
	"errors"
	"time"

	"github.com/turnpike/turnpike/lanes"
)

// A worker of an earlier release returns each ticket whose turn or conversation it cannot read. On a lane of limited
// width that ticket holds up all the others. This file keeps such tickets out of the way, and does nothing in a fleet
// whose workers are all up to date.

// returnedAfter is how long a ticket stays unclaimed before it is taken for one that older workers keep returning.
const returnedAfter = 2 * time.Second

// mayBeReturned reports whether a waiting head has a ticket that older workers may be returning.
func (p *pass) mayBeReturned(head *OpenTurn) bool {
	availability := p.availability(head.Route)
	if availability.Unmet == 0 || head.needsChecked || p.now.Sub(cmp.Or(head.admittedAt, head.At)) < returnedAfter {
		return false
	}
	// An older dispatcher issues a ticket for every head that it can read.
	return head.handled() || head.Needs == 0 && availability.OlderDispatcher
}

// takeReturnedTicket spends the ticket of a turn that older workers cannot run. A plain turn can be such a turn because
// of those before it. It is requeued with their needs, and so gets no ticket while no worker meets them.
func (s *Scheduler) takeReturnedTicket(last lanes.Entry) error {
	inherited, err := s.inheritedNeeds(last)
	if err != nil {
		return err
	}
	next := last
	switch {
	case !last.Needs.Cover(inherited):
		next.Needs |= inherited
		next = next.Enqueue(lanes.Requeued, time.Time{})
	case last.Needs != 0 && s.options.Lane(last.Lane()).Width > 0:
		next = last.SetAside(s.options.Fleet.Now())
	default:
		return nil
	}
	if err := s.replace(last, next, nil); err != nil {
		return err
	}
	return s.withdrawIfSpent(lanes.Ticket{Turn: last.Turn.ID, Seq: last.Seq, Lane: last.Lane()})
}

// inheritedNeeds returns the needs of the other records that a worker reads before it claims a turn.
func (s *Scheduler) inheritedNeeds(last lanes.Entry) (lanes.Needs, error) {
	state, err := s.store.Conversation(s.ctx, last.Turn.ID.Conversation())
	if err != nil || last.Plan.After == "" {
		return state.Needs, err
	}
	predecessor, err := s.store.Last(s.ctx, last.Plan.After)
	if errors.Is(err, lanes.ErrAbsent) {
		err = nil
	}
	return state.Needs | predecessor.Needs, err
}

// withdrawClaimed removes the ticket of an attempt that has ended, in case its worker dies before it does so. An older
// worker could not tell that the ticket is spent. It waits a lease, since a CLI that lingers keeps its lane.
func (p *pass) withdrawClaimed(before OpenTurn, event lanes.LogEvent) {
	ended := before.Kind == lanes.Started && event.Kind != lanes.Started
	if s := p.scheduler; ended && before.Needs != 0 && p.availability(before.Route).Unmet != 0 {
		// The dispatcher's sweep removes the tickets for which this fails.
		time.AfterFunc(s.options.Lease, func() { _ = s.store.Withdraw(s.ctx, before.ticket()) })
	}
}
