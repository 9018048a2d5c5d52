package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

func openTurns(q queue) map[turn.ConversationID][]lanes.Ticket {
	open := map[turn.ConversationID][]lanes.Ticket{}
	for id, line := range q {
		for _, waiting := range line.turns {
			open[id] = append(open[id], waiting.ticket())
		}
	}
	return open
}

func TestFoldFromAnyCheckpointFindsTheSameOpenTurnsInOrder(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var log []lanes.LogEvent
		whole, expected, checkpoints := queue{}, map[turn.ConversationID][]turn.ID{}, []uint64{1}
		for seq := range uint64(rapid.IntRange(1, 60).Draw(t, "entries")) {
			conversation := turn.NewConversationID("a", fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "conversation")))
			note, open := lanes.LogEvent{Seq: seq + 1, Header: lanes.Header{Kind: lanes.Accepted, Route: lanes.Route{Provider: "p"}}}, expected[conversation]
			if len(open) > 0 {
				note.Kind = rapid.SampledFrom([]lanes.Kind{lanes.Accepted, lanes.Started, lanes.Requeued, lanes.Finished}).Draw(t, "kind")
			}
			switch note.Kind {
			case lanes.Accepted:
				note.ID = conversation.Turn(fmt.Sprint(seq))
				expected[conversation] = append(open, note.ID)
			case lanes.Finished:
				index := rapid.IntRange(0, len(open)-1).Draw(t, "finished")
				note.ID = open[index]
				expected[conversation] = slices.Delete(open, index, index+1)
			case lanes.Started, lanes.Requeued:
				note.ID, note.Ticket = open[0], seq
			}
			whole.apply(note)
			log, checkpoints = append(log, note), append(checkpoints, whole.oldest(note.Seq+1))
		}
		for conversation, ids := range expected {
			if !slices.EqualFunc(openTurns(whole)[conversation], ids, func(ticket lanes.Ticket, id turn.ID) bool { return ticket.Turn == id }) {
				t.Fatalf("the queue has %v, want %v", openTurns(whole)[conversation], ids)
			}
		}
		restarted := queue{}
		for _, note := range log[rapid.SampledFrom(checkpoints).Draw(t, "checkpoint")-1:] {
			restarted.apply(note)
		}
		if !maps.EqualFunc(openTurns(whole), openTurns(restarted), slices.Equal) {
			t.Fatalf("after a restart the queue has %v, want %v", openTurns(restarted), openTurns(whole))
		}
	})
}

func TestNeitherTheNextTurnNorTheCheckpointPassesAnUnsavedMemory(t *testing.T) {
	t.Parallel()
	conversation, other := turn.NewConversationID("a", "c"), turn.NewConversationID("a", "other").Turn("x")
	r := &Scheduler{queue: queue{}, index: indexBuffer{unsaved: map[uint64]struct{}{}}}
	for seq, note := range []lanes.LogEvent{
		{ID: other, Header: lanes.Header{Kind: lanes.Accepted}}, {ID: other, Header: lanes.Header{Kind: lanes.Finished}},
		{ID: conversation.Turn("1"), Header: lanes.Header{Kind: lanes.Accepted}}, {ID: conversation.Turn("2"), Header: lanes.Header{Kind: lanes.Accepted}},
		{ID: conversation.Turn("1"), Header: lanes.Header{Kind: lanes.Finished}, Conversation: &lanes.ConversationState{}},
	} {
		note.Seq, r.position = uint64(seq+1), uint64(seq+1)
		r.index.add(note)
		r.queue.apply(note)
	}
	if next, rows, _ := r.nextPage(); r.queue[conversation].head() != nil || next.Through != 4 || len(rows) != 1 {
		t.Errorf("before the save, the checkpoint is %+v with %d rows", next, len(rows))
	}
	delete(r.index.unsaved, 5)
	r.queue.saved(conversation)
	if next, rows, _ := r.nextPage(); r.queue[conversation].head().ID != conversation.Turn("2") || next.Through != 5 || next.Oldest != 4 || len(rows) != 2 {
		t.Errorf("after the save, the checkpoint is %+v with %d rows", next, len(rows))
	}
}
