package scheduler

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// OpenTurn is an unfinished turn.
type OpenTurn struct {
	ID turn.ID
	lanes.Header
	// Seq and Accepted are the sequences of its latest and first entries, and At is the time of the latest.
	Seq, Accepted uint64
	At            time.Time

	newer bool
	// runnable is the sequence at which it last became its conversation's waiting head.
	runnable uint64
	// handled is when its ticket or chore was last set going, for this Seq.
	handled time.Time
	// seen is when a review first found it waiting for a cooldown, for this Seq.
	seen    time.Time
	hasTask bool
}

func (o *OpenTurn) ticket() lanes.Ticket {
	if o.Kind == lanes.Started {
		return lanes.Ticket{Turn: o.ID, Seq: o.Ticket, Lane: o.Lane()}
	}
	return lanes.Ticket{Turn: o.ID, Seq: o.Seq, Lane: o.Lane()}
}

type conversation struct {
	turns []*OpenTurn
	// unsaved counts the memories on their way to the bucket. The next turn must not start without them.
	unsaved int
}

// queue is the log folded into each conversation's open turns.
type queue map[turn.ConversationID]*conversation

// apply folds in one note, and returns the turn as it was before, if it was open.
func (q queue) apply(note lanes.LogEvent) (before OpenTurn, wasOpen bool) {
	id := note.ID.Conversation()
	line := q[id]
	if line == nil {
		line = &conversation{}
		q[id] = line
	}
	index := slices.IndexFunc(line.turns, func(open *OpenTurn) bool { return open.ID == note.ID })
	if wasOpen = index >= 0; wasOpen {
		before = *line.turns[index]
	}
	switch {
	case !wasOpen && (note.Kind == lanes.Accepted || note.Newer):
		line.turns = append(line.turns, &OpenTurn{ID: note.ID, Header: note.Header, Seq: note.Seq, Accepted: note.Seq, At: note.At, newer: note.Newer, runnable: note.Seq})
	case !wasOpen && note.Kind == lanes.Finished:
		// The turn was accepted before the point from which this scheduler reads, so it was ahead of all the others.
		line.remove(0, 0, note.Seq)
	case !wasOpen:
	case note.Erased():
		// A reader that lagged may never see the erased turns finish.
		line.remove(0, index+1, note.Seq)
	case note.Kind == lanes.Finished:
		line.remove(index, index+1, note.Seq)
	default:
		*line.turns[index] = OpenTurn{ID: note.ID, Header: note.Header, Seq: note.Seq, Accepted: before.Accepted, At: note.At, newer: note.Newer, runnable: note.Seq}
	}
	if note.Conversation != nil {
		line.unsaved++
	}
	q.tidy(id)
	return before, wasOpen
}

func (c *conversation) remove(from, to int, seq uint64) {
	c.turns = slices.Delete(c.turns, from, to)
	if from == 0 && len(c.turns) > 0 {
		c.turns[0].runnable = seq
	}
}

func (q queue) saved(id turn.ConversationID) {
	q[id].unsaved--
	q.tidy(id)
}

func (q queue) tidy(id turn.ConversationID) {
	if line := q[id]; len(line.turns) == 0 && line.unsaved == 0 {
		delete(q, id)
	}
}

// head returns the conversation's turn that may run now, or nil.
func (c *conversation) head() *OpenTurn {
	if c == nil || len(c.turns) == 0 || c.unsaved > 0 || c.turns[0].newer {
		return nil
	}
	return c.turns[0]
}

// find returns the open turn, or nil.
func (q queue) find(id turn.ID) *OpenTurn {
	if line := q[id.Conversation()]; line != nil {
		for _, open := range line.turns {
			if open.ID == id {
				return open
			}
		}
	}
	return nil
}

// oldest returns the sequence from which a new reader would find every open turn, at most limit.
func (q queue) oldest(limit uint64) uint64 {
	for _, line := range q {
		if len(line.turns) > 0 {
			limit = min(limit, line.turns[0].Accepted)
		}
	}
	return limit
}
