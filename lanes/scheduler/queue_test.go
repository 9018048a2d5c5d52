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

// place is what schedulers must agree on about an open turn.
type place struct {
	ticket   lanes.Ticket
	runnable uint64
}

func places(q queue) map[turn.ConversationID][]place {
	all := map[turn.ConversationID][]place{}
	for id, conversation := range q {
		for _, open := range conversation.turns {
			all[id] = append(all[id], place{ticket: open.ticket(), runnable: open.runnable})
		}
	}
	return all
}

// drawLog returns the events of a few conversations, and the turns that they leave open.
func drawLog(t *rapid.T) ([]lanes.LogEvent, map[turn.ConversationID][]turn.ID) {
	kinds := rapid.SampledFrom([]lanes.Kind{lanes.Accepted, lanes.Started, lanes.Requeued, lanes.Finished})
	var log []lanes.LogEvent
	openIDs := map[turn.ConversationID][]turn.ID{}
	for seq := range uint64(rapid.IntRange(1, 60).Draw(t, "entries")) {
		conversation := turn.NewConversationID("a", fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "conversation")))
		open := openIDs[conversation]
		header := lanes.Header{Kind: lanes.Accepted, Route: lanes.Route{Provider: "p"}}
		event := lanes.LogEvent{Seq: seq + 1, Header: header}
		if len(open) > 0 {
			event.Kind = kinds.Draw(t, "kind")
		}
		switch event.Kind {
		case lanes.Accepted:
			event.ID = conversation.Turn(fmt.Sprint(seq))
			openIDs[conversation] = append(open, event.ID)
		case lanes.Finished:
			index := rapid.IntRange(0, len(open)-1).Draw(t, "finished")
			event.ID = open[index]
			openIDs[conversation] = slices.Delete(open, index, index+1)
		case lanes.Started, lanes.Requeued:
			event.ID = open[0]
			event.Ticket = seq
		}
		log = append(log, event)
	}
	return log, openIDs
}

func TestFoldFromAnyCheckpointFindsTheSameOpenTurnsInOrder(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		log, openIDs := drawLog(t)
		whole := queue{}
		checkpoints := []uint64{1}
		for _, event := range log {
			whole.apply(event)
			checkpoints = append(checkpoints, whole.oldest(event.Seq+1))
		}
		want := places(whole)
		isOf := func(p place, id turn.ID) bool { return p.ticket.Turn == id }
		for conversation, ids := range openIDs {
			if !slices.EqualFunc(want[conversation], ids, isOf) {
				t.Fatalf("the queue has %v, want %v", want[conversation], ids)
			}
		}
		restarted := queue{}
		for _, event := range log[rapid.SampledFrom(checkpoints).Draw(t, "checkpoint")-1:] {
			restarted.apply(event)
		}
		if got := places(restarted); !maps.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("after a restart the queue has %v, want %v", got, want)
		}
	})
}

func TestCheckpointStopsBeforeAnUnsavedConversationState(t *testing.T) {
	t.Parallel()
	conversation := turn.NewConversationID("a", "c")
	other := turn.NewConversationID("a", "other").Turn("x")
	accepted, finished := lanes.Header{Kind: lanes.Accepted}, lanes.Header{Kind: lanes.Finished}
	s := newScheduler(t.Context(), Options{})
	for _, event := range []lanes.LogEvent{
		{Seq: 1, ID: other, Header: accepted},
		{Seq: 2, ID: other, Header: finished},
		{Seq: 3, ID: conversation.Turn("1"), Header: accepted},
		{Seq: 4, ID: conversation.Turn("2"), Header: accepted},
		{Seq: 5, ID: conversation.Turn("1"), Header: finished, Conversation: &lanes.ConversationState{}},
	} {
		s.position = event.Seq
		s.index.add(event)
		s.queue.apply(event)
	}
	if next, rows, _ := s.nextPage(); next.Through != 2 || len(rows) != 1 {
		t.Errorf("before the save, the checkpoint is %+v with %d rows", next, len(rows))
	}
	delete(s.index.unsaved, 5)
	s.queue.saved(conversation)
	if next, rows, _ := s.nextPage(); next.Through != 5 || next.Oldest != 4 || len(rows) != 2 {
		t.Errorf("after the save, the checkpoint is %+v with %d rows", next, len(rows))
	}
}
