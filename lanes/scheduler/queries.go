package scheduler

import (
	"slices"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// OpenBefore returns the ids of a conversation's open turns that were accepted before a sequence, in order.
func (s *Scheduler) OpenBefore(id turn.ConversationID, seq uint64) (ids []turn.ID) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, open := range s.queue.turnsOf(id) {
		if open.Accepted < seq {
			ids = append(ids, open.ID)
		}
	}
	return ids
}

// ErasesAfter reports whether a conversation has an open forget or expiry that was accepted after a sequence.
func (s *Scheduler) ErasesAfter(id turn.ConversationID, seq uint64) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	erases := func(open *OpenTurn) bool { return open.Op.Erases() && open.Accepted > seq }
	return slices.ContainsFunc(s.queue.turnsOf(id), erases)
}

// EachOpen calls visit for every open turn, in no order. The scheduler is locked meanwhile, so visit must be quick,
// and must neither change the turn nor keep the pointer.
func (s *Scheduler) EachOpen(visit func(*OpenTurn)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, conversation := range s.queue {
		for _, open := range conversation.turns {
			visit(open)
		}
	}
}

// Spent reports whether the scheduler has seen the ticket's turn move past it. It says no when it cannot tell: for a
// ticket from further on in the log than it has read, and for a turn in a later format.
func (s *Scheduler) Spent(ticket lanes.Ticket) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if ticket.Seq > s.position {
		return false
	}
	open := s.queue.find(ticket.Turn)
	return open == nil || !open.newerFormat && open.ticket() != ticket
}

// WaitingIn counts a conversation's open turns that are not running.
func (s *Scheduler) WaitingIn(id turn.ConversationID) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	turns := s.queue.turnsOf(id)
	if len(turns) > 0 && !turns[0].Waiting() {
		return len(turns) - 1
	}
	return len(turns)
}
