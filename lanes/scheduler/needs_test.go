package scheduler

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// startOlder sends the heartbeats of a process that knows no needs. Without providers it is a dispatcher.
func (w *world) startOlder(id string, providers ...string) { w.startMeeting(0, id, providers...) }

func (w *world) startMeeting(needs lanes.Needs, id string, providers ...string) {
	heartbeat := fleet.Heartbeat{
		Member: turn.Member{ID: id, Slots: 4}, Worker: len(providers) > 0, Lease: testLease, Meets: needs,
	}
	for _, provider := range providers {
		heartbeat.Offers = append(heartbeat.Offers, turn.Offer{Provider: provider})
	}
	go func() {
		for alive := true; alive; alive = retry.Sleep(w.t.Context(), time.Second) {
			_ = w.store.Announce(w.t.Context(), heartbeat)
		}
	}()
	w.wait(time.Second)
}

func (w *world) submitWithTools(name string, chain ...string) {
	w.submitNeeding(lanes.NeedTools, name, chain...)
}

func (w *world) submitNeeding(needs lanes.Needs, name string, chain ...string) {
	entry := lanes.Accept(turn.Turn{ID: w.id(name), Agent: "main"}, lanes.Plan{Chain: chain}, "", "")
	entry.Needs = needs
	w.append(entry)
}

func TestATurnWithNeedsWaitsOffItsLaneAndKeepsItsModelUntilAWorkerMeetsThem(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.widths = map[string]int{"p": 1}
		w.startOlder("old", "p", "q")
		w.startScheduler()
		w.submitWithTools("a/1", "p/m", "q/m")
		w.wait(3 * testLease)
		w.expectTickets("p")
		w.expectEntries("a/1", lanes.Accepted)
		w.submit("b/1", "p/m")
		w.expectTickets("p", "b/1")

		w.startWorker("new", "q")
		w.wait(testLease)
		check.Equal(t, w.last("a/1").Needs, lanes.NeedTools)
		w.expectTickets("q", "a/1")
	})
}

func TestAWorkerWithOnlyTheFirstNeedsGetsTurnsWithThoseAndNoOthers(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.startMeeting(lanes.FirstNeeds, "old", "p")
		w.startScheduler()
		w.submitNeeding(lanes.NeedsOf(turn.Request{WholeHistory: true}), "a/1", "p/m")
		w.submitWithTools("b/1", "p/m", "q/m")
		w.startWorker("other", "q")
		w.wait(3 * testLease)
		w.expectTickets("p", "b/1")
		w.expectEntries("a/1", lanes.Accepted)
		w.expectEntries("b/1", lanes.Accepted)

		w.startWorker("new", "p")
		w.wait(testLease)
		w.expectTickets("p", "b/1", "a/1")
	})
}

func TestATicketThatOlderWorkersReturnMakesWayOnASerialLane(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.widths, w.slots = map[string]int{"p": 1}, 1
		w.startOlder("old", "p")
		busy := w.startWorker("new", "p", "q")
		w.startScheduler()
		w.submit("long/1", "q/m")
		busy.claim("long/1")
		w.submitWithTools("a/1", "p/m")
		w.submit("b/1", "p/m")
		w.wait(2 * returnedAfter)
		w.expectTickets("p", "b/1")
		w.append(w.last("b/1").RequestCancel(time.Now()))
		busy.succeed("long/1")
		w.wait(time.Second)
		w.expectTickets("p", "a/1")

		// The worker dies between its result and its acknowledgement.
		busy.claim("a/1")
		w.append(w.last("a/1").Finish(turn.Failed, turn.Fail(turn.ClassUnknown, "no"), time.Now()))
		w.wait(testLease + time.Second)
		w.expectTickets("p")
		check.Equal(t, w.last("b/1").Needs, 0)
	})
}

func TestAPlainTurnTakesOnTheNeedsOfItsConversationWhenOlderWorkersReturnIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.widths = map[string]int{"p": 1}
		gone := w.startWorker("new", "p")
		w.startScheduler()
		for _, name := range []string{"a/1", "c/1"} {
			w.submitWithTools(name, "p/m")
			gone.run(name)
		}
		gone.die()
		w.wait(testLease)
		w.startOlder("old", "p")
		w.submit("a/2", "p/m")
		w.submit("b/1", "p/m")
		w.wait(2 * returnedAfter)
		check.Equal(t, w.last("a/2").Needs, lanes.NeedTools)
		w.expectTickets("p", "b/1")

		// An older dispatcher issues a ticket although the lane has no room.
		w.startOlder("dispatcher")
		w.submit("c/2", "p/m")
		check.Must(t, w.store.Issue(t.Context(), lanes.Ticket{Turn: w.id("c/2"), Seq: w.last("c/2").Seq, Lane: "p"}))
		w.wait(2 * returnedAfter)
		w.expectTickets("p", "b/1")
		w.expectEntries("b/1", lanes.Accepted)
	})
}
