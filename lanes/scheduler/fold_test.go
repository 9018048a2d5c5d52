package scheduler

import (
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestARunningSchedulerFoldsAnOlderLogAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "a")
		w.startScheduler()
		for _, name := range []string{"c/1", "c/2"} {
			w.submit(name, "a/m")
			worker.run(name)
		}
		w.wait(2 * indexInterval)
		w.store.cutLog(3)
		w.wait(2 * passInterval)
		w.submit("c/new", "a/m")
		w.expectTickets("a", "c/new")
		check.Equal(t, w.store.read().recoveries[1].Seen.Seq, 6)
	})
}

func TestAHeadThatBecomesUnreadableMakesWay(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.startWorker("worker", "a")
		w.startScheduler()
		w.submit("c/lost", "a/m")
		w.submit("c/next", "a/m")
		w.store.change(func(state *storeState) {
			state.log[0].erased = true
			state.tickets["a"] = nil
		})
		w.wait(3 * testLease)
		// The lost turn's ticket may have been issued again too. A worker would drop it.
		tickets := w.store.read().tickets["a"]
		check.Equal(t, tickets[len(tickets)-1].Turn, w.id("c/next"))
	})
}
