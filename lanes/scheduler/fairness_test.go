package scheduler

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// simulation plays workers that take tickets from the front of the lanes p and q, and finish turns in a seeded order.
type simulation struct {
	world   *world
	random  *rand.Rand
	workers []*fakeWorker
	running []simulatedRun
	// started has the names of the turns, in the order in which they started.
	started   []string
	submitted int
}

type simulatedRun struct {
	name, lane string
	worker     *fakeWorker
}

func newSimulation(w *world, workers, slots int) *simulation {
	w.slots = slots
	s := &simulation{world: w, random: rand.New(rand.NewPCG(uint64(workers), uint64(slots)))}
	w.startScheduler()
	w.startScheduler()
	for index := range workers {
		s.workers = append(s.workers, w.startWorker(fmt.Sprint("worker-", index), "p", "q"))
	}
	return s
}

func (s *simulation) submit(account, lane string, priority turn.Priority, count int) (names []string) {
	for range count {
		s.submitted++
		name := fmt.Sprintf("%s/%d/1", account, s.submitted)
		accepted := turn.Turn{ID: s.world.id(name), Agent: "main", Priority: priority}
		s.world.append(lanes.Accept(accepted, lanes.Plan{Chain: []string{lane + "/m"}}, "", ""))
		names = append(names, name)
	}
	return names
}

func (s *simulation) count(matches func(simulatedRun) bool) int {
	return len(slices.DeleteFunc(slices.Clone(s.running), func(run simulatedRun) bool { return !matches(run) }))
}

// pull starts one turn, and reports whether there was both a slot and a ticket.
func (s *simulation) pull() bool {
	w := s.world
	for _, worker := range s.workers {
		if s.count(func(run simulatedRun) bool { return run.worker == worker }) == w.slots {
			continue
		}
		for _, index := range s.random.Perm(2) {
			lane := []string{"p", "q"}[index]
			out := s.count(func(run simulatedRun) bool { return run.lane == lane })
			tickets := w.store.read().tickets[lane]
			if len(tickets) == out || out > 0 && out == w.widths[lane] {
				continue
			}
			name := w.names[tickets[out].Turn]
			if tickets[out].SpentBy(w.last(name)) {
				check.Must(w.t, w.store.Withdraw(w.t.Context(), tickets[out]))
				return true
			}
			worker.claim(name)
			s.running = append(s.running, simulatedRun{name: name, lane: lane, worker: worker})
			s.started = append(s.started, name)
			return true
		}
	}
	return false
}

// step finishes one turn, if any runs, and fills the free slots.
func (s *simulation) step() {
	if len(s.running) > 0 {
		index := s.random.IntN(len(s.running))
		run := s.running[index]
		s.running = slices.Delete(s.running, index, index+1)
		run.worker.succeed(run.name)
	}
	for s.pull() {
	}
}

func TestSharesFollowTheWeightsAndNoSlotIdles(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		workers, slots, width int
		weights               []int
		lanes                 string
	}{
		"one slot":          {1, 1, 0, []int{3, 1}, "pp"},
		"a serial lane":     {2, 2, 1, []int{1, 2, 5}, "ppp"},
		"a narrow lane":     {2, 4, 3, []int{1, 1, 2}, "ppp"},
		"across lanes":      {1, 4, 0, []int{3, 1}, "pq"},
		"several workers":   {3, 3, 0, []int{1, 2, 4}, "pqp"},
		"large weights":     {2, 3, 0, []int{100, 300}, "pp"},
		"more than a slot":  {1, 2, 0, []int{1, 1, 1, 1, 2}, "ppqqp"},
		"no weights at all": {1, 3, 0, []int{0, 0}, "pq"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				const starts = 300
				w.widths, w.shares = map[string]int{"p": test.width}, map[string]Share{}
				total := 0
				for index, weight := range test.weights {
					w.shares[fmt.Sprint(index)] = Share{Weight: weight}
					total += max(weight, 1)
				}
				s := newSimulation(w, test.workers, test.slots)
				due := func(index int) int { return starts * max(test.weights[index], 1) / total }
				for index := range test.weights {
					s.submit(fmt.Sprint(index), test.lanes[index:index+1], "", due(index)+40)
				}
				busy := test.workers * test.slots
				if test.width > 0 {
					busy = test.width
				}
				for len(s.started) < starts {
					s.step()
					tickets := w.store.read().tickets
					if len(s.running) != busy || len(tickets["p"])+len(tickets["q"]) > busy+2 {
						t.Fatalf("%d turns run, want %d; the tickets are %v", len(s.running), busy, tickets)
					}
					if len(s.started) == starts/2 {
						w.startScheduler()
					}
				}
				for index := range test.weights {
					got, last := 0, 0
					for at, name := range s.started {
						if w.id(name).Account() == fmt.Sprint(index) {
							if at-last > 40 {
								t.Errorf("account %d got none of the starts from %d to %d", index, last, at)
							}
							got, last = got+1, at
						}
					}
					t.Logf("account %d started %d turns, and was due %d", index, got, due(index))
					if math.Abs(float64(got-due(index))) > 0.05*starts {
						t.Errorf("the share of account %d is off by more than 5%%", index)
					}
				}
			})
		})
	}
}

func TestAccountWithNothingRunningGetsOneOfTheNextTwoSlots(t *testing.T) {
	t.Parallel()
	for _, shape := range [][3]int{{1, 1, 0}, {1, 4, 1}, {3, 4, 0}, {2, 8, 3}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.widths, w.shares = map[string]int{"p": shape[2], "q": shape[2]}, map[string]Share{"a": {Weight: 50}}
				s := newSimulation(w, shape[0], shape[1])
				s.submit("a", "p", "", 100)
				for index, lane := range []string{"p", "q", "p"} {
					for range 10 {
						s.step()
					}
					before := len(s.started)
					chat := s.submit(fmt.Sprint("new", index), lane, "", 1)[0]
					s.step()
					s.step()
					if !slices.Contains(s.started[before:before+2], chat) {
						t.Fatalf("%s is not among the first two of %q", chat, s.started[before:])
					}
				}
			})
		})
	}
}

func TestWeightHoldsForAnAccountThatWaitsForItsOwnTurn(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ width, maxRunning int }{
		"on a serial lane": {width: 1}, "at its limit": {maxRunning: 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.widths = map[string]int{"p": test.width}
				w.shares = map[string]Share{"a": {Weight: 3, MaxRunning: test.maxRunning}}
				s := newSimulation(w, 1, 1)
				s.submit("b", "q", "", 40)
				heavy := s.submit("a", "p", "", 40)
				for len(s.started) < 40 {
					s.step()
				}
				light := slices.DeleteFunc(slices.Clone(s.started), func(name string) bool {
					return slices.Contains(heavy, name)
				})
				if len(light) < 8 || len(light) > 12 {
					t.Errorf("b is due 10 of these starts: %q", s.started)
				}
			})
		})
	}
}

func TestTurnThatWaitsForFullWorkersIsPassedOnlyOnceUnderMaxRunning(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.slots, w.shares = 1, map[string]Share{"a": {MaxRunning: 1}}
		busy, idle := w.startWorker("busy", "p"), w.startWorker("idle", "q")
		scheduler, _ := w.startScheduler()
		w.submit("b/c1/1", "p/m")
		busy.claim("b/c1/1")
		w.submit("a/c1/1", "p/m")
		w.submit("a/c2/1", "q/m")
		w.submit("a/c3/1", "q/m")
		w.expectTickets("q", "a/c2/1")

		idle.run("a/c2/1")
		w.expectTickets("p", "b/c1/1", "a/c1/1")
		w.expectTickets("q")
		check.Equal(t, scheduler.LimitOn(w.id("a/c3/1")),
			"the account's earlier turns, which wait for a worker, fill its limit (accounts.a.maxRunning)")
	})
}

func TestTicketsDoNotGatherOnLanesThatNobodyPulls(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.slots, w.paused = 1, "r"
		w.startScheduler()
		w.submit("b/c0/1", "r/m")
		w.expectTickets("r")
		w.submit("b/c1/1", "p/m")
		w.submit("b/c2/1", "q/m")
		w.expectTickets("p", "b/c1/1")
		w.expectTickets("q")
		w.startWorker("worker", "q")
		w.expectTickets("q", "b/c2/1")
	})
}

func TestBatchTurnsYieldWithoutStarving(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.widths = map[string]int{"p": 1}
		s := newSimulation(w, 1, 1)
		batch := s.submit("a", "p", turn.PriorityBatch, 3)
		normal := s.submit("a", "p", "", batchYield+2)
		for range len(batch) + len(normal) {
			s.step()
		}
		want := slices.Concat(batch[:1], normal[:batchYield], batch[1:2], normal[batchYield:], batch[2:])
		check.Equal(t, s.started, want)
	})
}

func TestMaxRunningHoldsOverLanesAndSchedulersAndHoldsUpNobody(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.shares = map[string]Share{"a": {MaxRunning: 2, Weight: 9}}
		s := newSimulation(w, 2, 3)
		batch := s.submit("a", "p", turn.PriorityBatch, 30)
		s.submit("a", "q", "", 30)
		s.submit("b", "p", "", 100)
		// A scheduler that disagreed with the others nominated one head too many.
		scheduler, _ := w.startScheduler()
		check.Must(t, scheduler.nominate(w.last(batch[20])))
		w.wait(0)
		check.Equal(t, scheduler.WaitingOf("a"), 60)
		for range 40 {
			s.step()
			limited := s.count(func(run simulatedRun) bool { return w.id(run.name).Account() == "a" })
			if limited > 2 || len(s.running) != 6 {
				t.Fatalf("the running turns are %v", s.running)
			}
		}
		check.Equal(t, slices.Contains(s.started, batch[20]), true)
		check.Equal(t, scheduler.LimitOn(w.id(batch[29])),
			"the account runs as many turns at once as it may (accounts.a.maxRunning)")
	})
}

func TestHeldAccountLosesItsTicketsUntilItIsLetGo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.widths, w.shares = map[string]int{"p": 1}, map[string]Share{}
		w.startWorker("worker", "p", "q")
		scheduler, _ := w.startScheduler()
		w.submit("a/c/1", "p/m", "q/m")
		w.submit("b/c/1", "p/m")
		w.store.change(func(*storeState) { w.shares["a"] = Share{Held: true} })
		w.wait(3 * testLease)
		w.expectTickets("p", "b/c/1")
		w.expectTickets("q")
		check.Equal(t, scheduler.LimitOn(w.id("b/c/1")), "")

		w.append(w.last("b/c/1").RequestCancel(time.Now()))
		w.expectTickets("p")
		w.store.change(func(*storeState) { delete(w.shares, "a") })
		w.wait(time.Second)
		w.expectTickets("p", "a/c/1")
		check.Equal(t, scheduler.WaitingOf("b"), 0)
	})
}

func TestTicketThatNoFreeWorkerTakesStopsTakingUpRoom(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.slots = 1
		w.startWorker("worker", "p")
		w.startScheduler()
		w.submit("a/1", "p/m")
		w.submit("b/1", "p/m")
		w.expectTickets("p", "a/1")
		w.wait(3 * passInterval)
		w.expectTickets("p", "a/1", "b/1")
	})
}
