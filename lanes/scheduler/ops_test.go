package scheduler

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

func (w *world) conversationOf(name string) lanes.ConversationState {
	return w.store.read().conversations[w.id(name).Conversation()].state
}

func TestOpsKeepTheirPlaceInTheConversation(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		w.startScheduler()
		w.submit("c/1", "p/m")
		w.submitOp("c/reset", lanes.OpReset, lanes.Plan{})
		w.submitOp("c/think", lanes.OpThink, lanes.Plan{Think: "high"})
		w.submit("c/2", "p/m")
		w.wait(time.Minute)
		w.expectEntries("c/reset", lanes.Accepted)

		worker.run("c/1")
		w.expectTickets("p", "c/2")
		reset := w.last("c/reset").Plan.Accepted
		check.Equal(t, w.conversationOf("c/1"), lanes.ConversationState{Since: reset, Order: reset, Think: "high"})
	})
}

func TestForgetErasesTellsTheWorkersAndLooksForStraysForAnHour(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		w.startScheduler()
		w.submit("c/1", "p/m")
		worker.run("c/1")
		w.submitOp("c/forget", lanes.OpForget, lanes.Plan{})
		w.expectEntries("c/1")
		check.Equal(t, w.conversationOf("c/1").Forgotten, true)
		check.Equal(t, w.store.read().broadcasts, []lanes.Broadcast{{Forget: w.id("c/1").Conversation()}})

		w.wait(time.Hour + time.Second)
		checks := w.store.read().strayChecks
		w.wait(2 * time.Hour)
		if later := w.store.read().strayChecks; checks < 10 || checks > 15 || later != checks {
			t.Errorf("it looked %d times in an hour, and %d times in three", checks, later)
		}
	})
}

func TestForgetIsCarriedOutThoughTheLeaderStoresItLaterThanAReplica(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		w.startScheduler()
		w.submit("c/1", "p/m")
		worker.run("c/1")
		w.store.change(func(state *storeState) { state.unapplied = 1 })
		w.submitOp("c/forget", lanes.OpForget, lanes.Plan{})
		w.store.change(func(state *storeState) { state.unapplied = 0 })
		w.wait(time.Second)
		w.expectEntries("c/forget", lanes.Accepted, lanes.Finished)
		w.expectEntries("c/1")
	})
}

func TestExpiryIsCancelledIfTheConversationWasUsedSinceTheSweepSawIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		w.startScheduler()
		w.submit("c/1", "p/m")
		worker.run("c/1")
		w.submit("c/2", "p/m")
		w.submitOp("c/late", lanes.OpExpire, lanes.Plan{IdleSince: w.last("c/1").Seq})
		worker.run("c/2")
		check.Equal(t, w.last("c/late").State, turn.Cancelled)
		check.Equal(t, w.conversationOf("c/1").Turns, 2)

		w.submitOp("c/idle", lanes.OpExpire, lanes.Plan{IdleSince: w.last("c/late").Seq})
		w.expectEntries("c/2")
	})
}
