package scheduler

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// delayAsOldRelease fails each of a turn's models in turn, and leaves it waiting with the header of release 2430ae1.
func (w *world) delayAsOldRelease(name string, delay time.Duration, classes ...turn.Class) {
	entry := w.last(name)
	for _, class := range classes {
		failure := turn.Failure{Class: class, RetryAt: time.Now().Add(delay)}
		entry = entry.AfterFailure(lanes.AttemptFailure{Failure: failure}, 3, time.Now())
	}
	entry.Agent, entry.ModelKey, entry.Awaits = "", "", nil
	w.append(entry)
}

func TestTurnThatAnOldReleaseLeftCoolingGoesOnWhenAnyOfItsModelsIsReady(t *testing.T) {
	t.Parallel()
	for ready, stillCooling := range map[string]string{"p": "q", "q": "p"} {
		t.Run(ready, func(t *testing.T) {
			inWorld(t, func(_ *testing.T, w *world) {
				worker := w.startWorker("worker", "p", "q")
				worker.coolDown(time.Hour, "p", "q")
				w.submit("c/1", "p/m", "q/m")
				w.delayAsOldRelease("c/1", time.Hour, turn.ClassRateLimit, turn.ClassRateLimit)
				w.startScheduler()
				w.wait(time.Minute)
				w.expectTickets(ready)
				w.expectEntries("c/1", lanes.Accepted, lanes.Requeued, lanes.Requeued)

				worker.coolDown(time.Hour, stillCooling)
				w.wait(time.Second)
				w.expectTickets(ready, "c/1")
				w.expectTickets(stillCooling)
			})
		})
	}
}

func TestTurnThatAnOldReleaseLeftBackingOffKeepsItsDelay(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.startWorker("worker", "p")
		w.submit("c/1", "p/m")
		w.delayAsOldRelease("c/1", 20*time.Second, turn.ClassOverloaded)
		w.startScheduler()
		w.wait(18 * time.Second)
		w.expectTickets("p")
		w.wait(3 * time.Second)
		w.expectTickets("p", "c/1")
	})
}
