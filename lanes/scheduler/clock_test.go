package scheduler

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
)

func TestDelayKeepsItsLengthWhenTheStoresClockIsOffOrSetBack(t *testing.T) {
	t.Parallel()
	for _, offset := range []time.Duration{-5 * time.Minute, 5 * time.Minute} {
		t.Run(offset.String(), func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				w.store.change(func(state *storeState) { state.clockOffset = offset })
				worker := w.startWorker("worker", "p")
				w.startScheduler()
				w.submit("c/1", "p/m")
				w.append(w.last("c/1").Enqueue(lanes.Requeued, worker.presence.Fleet.Now().Add(time.Minute)))
				w.store.change(func(state *storeState) { state.clockOffset -= 5 * time.Minute })
				w.wait(59 * time.Second)
				w.expectTickets("p")
				w.wait(2 * time.Second)
				w.expectTickets("p", "c/1")
			})
		})
	}
}

func TestTicketOfASilentHolderReturnsAfterItsLeaseWithoutTheLanesHelp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker := w.startWorker("worker", "p")
		w.startWorker("other", "p")
		w.startScheduler()
		w.submit("c/1", "p/m")
		worker.claim("c/1")
		worker.coolDown(0)
		worker.die()
		w.wait(testLease*9/10 - time.Second)
		check.Equal(t, len(w.store.read().naks), 0)
		w.wait(2 * time.Second)
		check.Equal(t, len(w.store.read().naks), 1)
	})
}
