package scheduler

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

func TestTicketsComeInTheOrderInWhichTurnsBecameRunnable(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		_, stop := w.startScheduler()
		for _, name := range []string{"a/1", "a/2", "b/1", "c/1"} {
			w.submit(name, "p/m")
		}
		worker.run("a/1")
		w.submit("d/1", "p/m")
		w.expectTickets("p", "b/1", "c/1", "a/2", "d/1")

		// A scheduler that has only the log to go by arrives at the same order.
		stop()
		w.store.change(func(state *storeState) { clear(state.tickets) })
		w.startScheduler()
		w.expectTickets("p", "b/1", "c/1", "a/2", "d/1")
	})
}

func TestOnlyTheHeadOfAConversationHasATicket(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p", "q")
		scheduler, _ := w.startScheduler()
		w.submit("c/1", "p/m")
		w.submit("c/2", "q/m")
		w.submit("c/3", "q/m")
		worker.claim("c/1")
		w.wait(3 * testLease)
		w.expectTickets("q")
		check.Equal(t, scheduler.WaitingIn(w.id("c/1").Conversation()), 2)

		worker.succeed("c/1")
		w.expectTickets("q", "c/2")
		_, err := scheduler.Cancel(t.Context(), w.last("c/2"), time.Second)
		check.Must(t, err)
		w.wait(0)
		w.expectTickets("q", "c/3")
	})
}

func TestTwoSchedulersIssueEachTicketAndMakeEachChangeOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p", "cooling")
		worker.coolDown(time.Hour, "cooling")
		w.startScheduler()
		w.startScheduler()
		w.submit("a/1", "p/m")
		w.submit("b/1", "cooling/m", "p/m")
		w.submitOp("c/reset", lanes.OpReset, lanes.Plan{})
		w.submit("c/1", "p/m")
		w.wait(3 * testLease)
		w.expectTickets("p", "a/1", "b/1", "c/1")
		w.expectEntries("b/1", lanes.Accepted, lanes.Requeued)
		w.expectEntries("c/reset", lanes.Accepted, lanes.Finished)
		check.Equal(t, len(w.store.read().rows), 1)
	})
}

func TestLostTicketIsIssuedAgain(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.startWorker("worker", "p")
		w.startScheduler()
		w.submit("a/1", "p/m")
		w.submit("b/1", "p/m")
		w.store.change(func(state *storeState) { clear(state.tickets) })
		w.wait(2*testLease + time.Second)
		w.expectTickets("p", "a/1", "b/1")
	})
}

func TestTurnThatWaitsTooLongFailsAndLosesItsTicket(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.startScheduler()
		w.submit("c/1", "p/m")
		w.wait(testMaxWait - time.Second)
		w.expectTickets("p", "c/1")
		w.wait(2 * time.Second)
		check.Equal(t, w.last("c/1").Class, turn.ClassUnavailable)
		check.Mentions(t, w.last("c/1").Turn.Error, "TURNPIKE_MAX_WAIT")
		w.expectTickets("p")
	})
}

func TestModelThatNoWorkerOffersIsSkippedAfterALease(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.startWorker("worker", "q")
		w.startScheduler()
		w.submit("c/1", "p/m", "q/m")
		w.wait(testLease / 2)
		w.expectTickets("q")
		w.wait(testLease)
		w.expectTickets("p")
		w.expectTickets("q", "c/1")
	})
}

func TestTurnWaitsForACooldownAndWakesWhenItEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*fakeWorker){
		"by itself": func(worker *fakeWorker) { worker.world.wait(4 * time.Minute) },
		"early":     func(worker *fakeWorker) { worker.coolDown(0) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				worker := w.startWorker("worker", "p")
				worker.coolDown(5*time.Minute, "p")
				w.startScheduler()
				w.submit("c/1", "p/m")
				w.wait(time.Minute)
				w.expectTickets("p")
				w.expectEntries("c/1", lanes.Accepted, lanes.Requeued)
				end(worker)
				w.wait(time.Second)
				w.expectTickets("p", "c/1")
			})
		})
	}
}

func TestTurnIsTakenFromADeadHolderOnlyOnceItsLeaseIsOver(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		w.startScheduler()
		w.submit("c/1", "p/m")
		worker.claim("c/1")
		w.wait(2 * testLease)
		worker.die()
		w.wait(testLease / 2)
		w.expectEntries("c/1", lanes.Accepted, lanes.Started)

		w.wait(testLease)
		w.expectEntries("c/1", lanes.Accepted, lanes.Started, lanes.Requeued)
		w.expectTickets("p", "c/1")
		check.Equal(t, w.store.read().tickets["p"][0].Seq, w.last("c/1").Seq)
		check.Equal(t, w.last("c/1").Plan.Crashes, 1)
	})
}

func TestTicketOfAHolderThatHasLeftReturnsToItsLaneAtOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		w.startWorker("other", "p")
		w.submit("c/1", "p/m")
		worker.claim("c/1")
		worker.die()
		worker.presence.Leave()
		w.startScheduler()
		check.Equal(t, w.store.read().naks, []lanes.Delivery{{Ticket: w.last("c/1").ClaimedTicket()}})
		w.expectEntries("c/1", lanes.Accepted, lanes.Started)
	})
}

func TestNextTurnAndCheckpointWaitUntilTheConversationStateIsSaved(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		w.startScheduler()
		w.submit("c/1", "p/m")
		w.submit("c/2", "p/m")
		w.store.change(func(state *storeState) { state.failSaves = true })
		worker.run("c/1")
		w.wait(time.Minute)
		w.expectTickets("p")
		check.Equal(t, w.store.read().checkpoint, lanes.Checkpoint{})

		w.store.change(func(state *storeState) { state.failSaves = false })
		w.wait(2 * time.Second)
		w.expectTickets("p", "c/2")
		check.Equal(t, w.store.read().checkpoint.Through, w.last("c/1").Seq)
	})
}

func TestRestartReadsTheLogFromTheOldestOpenTurnAndIndexesNothingTwice(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		_, stop := w.startScheduler()
		w.submit("a/1", "p/m")
		w.submit("open/1", "p/m")
		worker.run("a/1")
		stop()

		w.submit("b/1", "p/m")
		worker.run("b/1")
		w.startScheduler()
		w.wait(time.Second)
		state := w.store.read()
		check.Equal(t, state.followedFrom, []uint64{1, w.last("open/1").Seq})
		var indexed []string
		for _, row := range state.rows {
			indexed = append(indexed, w.names[row.ID])
		}
		check.Equal(t, indexed, []string{"a/1", "b/1"})
	})
}
