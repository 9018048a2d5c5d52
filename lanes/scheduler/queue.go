package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// OpenTurn is a turn that has not finished, as the header of its latest entry describes it.
type OpenTurn struct {
	ID turn.ID
	lanes.Header
	// Seq and At are the sequence and the time of the turn's latest entry.
	Seq uint64
	At  time.Time
	// Accepted is the sequence of its first entry.
	Accepted uint64

	// newerFormat says that a later release wrote the latest entry. This scheduler leaves the conversation alone.
	newerFormat bool
	// runnable is the sequence at which the turn last became a waiting head. An account's heads go in this order,
	// which depends on the log alone and so is the same in every scheduler.
	runnable uint64

	// The fields below are what this scheduler has done about the latest entry. The turn's next entry clears them.

	// handledAt is when the ticket was last issued, or for a running turn when its holder was last checked.
	handledAt time.Time
	// coolingSeenAt is when a pass first found the turn waiting for a cooldown.
	coolingSeenAt time.Time
	// hasTask says that a task for the turn is queued or running.
	hasTask bool
	// needsChecked says that a task has looked whether older workers return the ticket.
	needsChecked bool
	// line is where the head waits for room in the window, if it does, and lineIndex is its index in the line's heap.
	line      *line
	lineIndex int
	// admittedAt is when this scheduler picked the head for the window.
	admittedAt time.Time
	// besideFreeSlotAt is since when its ticket has been unclaimed although a slot is free. If that lasts, the ticket
	// is stranded.
	besideFreeSlotAt time.Time
	stranded         bool
}

func newOpenTurn(event lanes.LogEvent, accepted uint64) *OpenTurn {
	return &OpenTurn{
		ID: event.ID, Header: event.Header, Seq: event.Seq, At: event.At, Accepted: accepted,
		newerFormat: event.Newer, runnable: event.Seq,
	}
}

func (o *OpenTurn) handled() bool { return !o.handledAt.IsZero() }

// ticket returns the ticket that a waiting turn is due, or the one with which a running turn was claimed.
func (o *OpenTurn) ticket() lanes.Ticket {
	if o.Kind == lanes.Started {
		return lanes.Ticket{Turn: o.ID, Seq: o.Ticket, Lane: o.Lane()}
	}
	return lanes.Ticket{Turn: o.ID, Seq: o.Seq, Lane: o.Lane()}
}

func byRunnable(a, b *OpenTurn) int { return cmp.Compare(a.runnable, b.runnable) }

// conversation holds one conversation's open turns, in the order in which they were accepted.
type conversation struct {
	turns []*OpenTurn
	// unsaved counts the conversation states that are on their way to the sessions bucket. The next turn must wait
	// for them, because its worker reads the state from there.
	unsaved int
}

// head returns the conversation's turn that may run now, or nil.
func (c *conversation) head() *OpenTurn {
	if c == nil || len(c.turns) == 0 || c.unsaved > 0 || c.turns[0].newerFormat {
		return nil
	}
	return c.turns[0]
}

// remove takes out turns[from:to], which the entry at seq has ended. If they were at the front, the turn behind them
// becomes runnable with that entry.
func (c *conversation) remove(from, to int, seq uint64) {
	c.turns = slices.Delete(c.turns, from, to)
	if from == 0 && len(c.turns) > 0 {
		c.turns[0].runnable = seq
	}
}

// queue is the log folded into each conversation's open turns. An idle conversation is not in it.
type queue map[turn.ConversationID]*conversation

// apply folds in one event, and returns the turn as it was before, if it was open.
func (q queue) apply(event lanes.LogEvent) (before OpenTurn, wasOpen bool) {
	id := event.ID.Conversation()
	c := q[id]
	if c == nil {
		c = &conversation{}
		q[id] = c
	}
	index := slices.IndexFunc(c.turns, func(open *OpenTurn) bool { return open.ID == event.ID })
	wasOpen = index >= 0
	if wasOpen {
		before = *c.turns[index]
	}
	switch {
	case !wasOpen && (event.Kind == lanes.Accepted || event.Newer):
		c.turns = append(c.turns, newOpenTurn(event, event.Seq))
	case !wasOpen && event.Kind == lanes.Finished:
		// The turn was accepted before the point from which this scheduler reads, so it was ahead of all the others.
		c.remove(0, 0, event.Seq)
	case !wasOpen:
		// This is an earlier entry of such a turn. The checkpoint vouches that the turn has finished since.
	case event.Erased():
		// The turns ahead of a forget go with it. Their last entries may be erased before a slow reader gets to them.
		c.remove(0, index+1, event.Seq)
	case event.Kind == lanes.Finished:
		c.remove(index, index+1, event.Seq)
	default:
		*c.turns[index] = *newOpenTurn(event, before.Accepted)
		if before.Waiting() && event.Waiting() && event.Route == before.Route && !event.Aside && event.Awaits == nil {
			// It has only lost its ticket or its delay, and keeps its place.
			c.turns[index].runnable = before.runnable
		}
	}
	if event.Conversation != nil {
		c.unsaved++
	}
	q.dropIfIdle(id)
	return before, wasOpen
}

// saved records that one of the conversation's states has reached the sessions bucket.
func (q queue) saved(id turn.ConversationID) {
	q[id].unsaved--
	q.dropIfIdle(id)
}

func (q queue) dropIfIdle(id turn.ConversationID) {
	if c := q[id]; len(c.turns) == 0 && c.unsaved == 0 {
		delete(q, id)
	}
}

func (q queue) turnsOf(id turn.ConversationID) []*OpenTurn {
	if c := q[id]; c != nil {
		return c.turns
	}
	return nil
}

// find returns the open turn, or nil.
func (q queue) find(id turn.ID) *OpenTurn {
	for _, open := range q.turnsOf(id.Conversation()) {
		if open.ID == id {
			return open
		}
	}
	return nil
}

// oldest returns the sequence from which a new reader would find every open turn, or limit if that is lower.
func (q queue) oldest(limit uint64) uint64 {
	for _, c := range q {
		if len(c.turns) > 0 {
			limit = min(limit, c.turns[0].Accepted)
		}
	}
	return limit
}
