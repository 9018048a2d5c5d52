package scheduler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testLease   = 30 * time.Second
	testMaxWait = 10 * time.Minute
)

// world is a fake store with schedulers and stand-ins for workers, on synctest's clock. Each of its methods returns
// once the schedulers have done all that they can without time passing.
//
// Tests name a turn "conversation/key", or "account/conversation/key".
type world struct {
	t          *testing.T
	store      *fakeStore
	names      map[turn.ID]string
	schedulers int
	// widths and shares are set before a scheduler starts, or with the store locked.
	widths map[string]int
	shares map[string]Share
	// paused names a lane, and is set before a scheduler starts.
	paused string
	// slots is how many each new worker has.
	slots int
}

// inWorld runs a test in a world in which nothing runs yet. No lane has a limit on its width.
func inWorld(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		test(t, &world{t: t, store: newFakeStore(), names: map[turn.ID]string{}, slots: 4})
	})
}

// startScheduler starts a scheduler that runs until stop is called or the test ends.
func (w *world) startScheduler() (_ *Scheduler, stop func()) {
	w.schedulers++
	self := turn.Member{ID: fmt.Sprint("dispatcher-", w.schedulers)}
	view := fleet.NewView()
	w.store.change(func(state *storeState) { state.listeners = append(state.listeners, view) })
	ctx, cancel := context.WithCancel(w.t.Context())
	scheduler, err := Start(ctx, Options{
		Store: w.store,
		Fleet: view,
		Self:  func() turn.Member { return self },
		Share: func(account string) Share {
			defer w.store.lock()()
			return w.shares[account]
		},
		Lease:  testLease,
		Limits: turn.Limits{Wait: testMaxWait, Crashes: 3},
		Lane: func(name string) lanes.Lane {
			return lanes.Lane{Name: name, Width: w.widths[name], Lease: testLease, Paused: name == w.paused}
		},
		Observe: func(lanes.LogEvent, OpenTurn) {},
		Log:     zerolog.Nop(),
	})
	check.Must(w.t, err)
	stop = sync.OnceFunc(func() {
		cancel()
		scheduler.Wait()
	})
	w.t.Cleanup(stop)
	w.wait(passInterval)
	return scheduler, stop
}

// wait lets time pass.
func (w *world) wait(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// fakeWorker sends heartbeats and answers requests. It pulls no tickets: the test claims and finishes turns for it.
type fakeWorker struct {
	id       string
	world    *world
	presence fleet.Presence
	// die stops the worker without a word to the fleet.
	die func()

	mutex     sync.Mutex
	cooldowns []fleet.Cooldown
}

func (w *world) startWorker(id string, providers ...string) *fakeWorker {
	process := turn.Member{ID: id, Name: id, Slots: w.slots}
	for _, provider := range providers {
		process.Offers = append(process.Offers, turn.Offer{Provider: provider})
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	worker := &fakeWorker{id: id, world: w}
	worker.presence = fleet.Presence{Roster: w.store, Fleet: fleet.NewView(), Describe: func() fleet.Heartbeat {
		worker.mutex.Lock()
		defer worker.mutex.Unlock()
		return fleet.Heartbeat{Member: process, Worker: true, Lease: testLease, Cooldowns: worker.cooldowns}
	}}
	worker.die = func() {
		cancel()
		w.store.change(func(state *storeState) { delete(state.answering, id) })
		synctest.Wait()
	}
	w.store.change(func(state *storeState) { state.answering[id] = true })
	go worker.presence.Keep(ctx, testLease)
	worker.coolDown(0)
	return worker
}

// coolDown announces a rate limit on each of the providers, and the end of the worker's other cooldowns.
func (f *fakeWorker) coolDown(duration time.Duration, providers ...string) {
	var cooldowns []fleet.Cooldown
	for _, provider := range providers {
		until := time.Now().Add(duration)
		cooldowns = append(cooldowns, fleet.Cooldown{Provider: provider, Class: turn.ClassRateLimit, Until: until})
	}
	f.mutex.Lock()
	f.cooldowns = cooldowns
	f.mutex.Unlock()
	_, err := f.presence.Announce(f.world.t.Context())
	check.Must(f.world.t, err)
	synctest.Wait()
}

// claim starts an attempt at a turn. Its ticket stays on the lane, as it does until a worker acknowledges it.
func (f *fakeWorker) claim(name string) {
	f.world.append(f.world.last(name).StartAttempt(f.id, "nonce", turn.Attempt{Worker: f.id, StartedAt: time.Now()}))
}

// succeed ends the attempt at a claimed turn, and acknowledges its ticket.
func (f *fakeWorker) succeed(name string) {
	w, started := f.world, f.world.last(name)
	state, err := w.store.Conversation(w.t.Context(), started.Turn.ID.Conversation())
	check.Must(w.t, err)
	finished := started.EndAttempt(nil, time.Now()).Finish(turn.Succeeded, nil, time.Now())
	finished.Conversation = new(state.Succeed(started, time.Now()))
	w.append(finished)
	check.Must(w.t, w.store.Withdraw(w.t.Context(), started.ClaimedTicket()))
}

func (f *fakeWorker) run(name string) {
	f.claim(name)
	f.succeed(name)
}

func (w *world) id(name string) turn.ID {
	parts := append([]string{"account"}, strings.Split(name, "/")...)
	parts = parts[len(parts)-3:]
	id := turn.NewConversationID(parts[0], parts[1]).Turn(parts[2])
	w.names[id] = name
	return id
}

// submit accepts a turn that tries the given models in order.
func (w *world) submit(name string, chain ...string) {
	w.submitOp(name, "", lanes.Plan{Chain: chain, RetryWindow: time.Hour})
}

func (w *world) submitOp(name string, op lanes.Op, plan lanes.Plan) {
	w.append(lanes.Accept(turn.Turn{ID: w.id(name), Agent: "main"}, plan, op, ""))
}

// append adds an entry that was derived from its turn's last one.
func (w *world) append(entry lanes.Entry) {
	w.t.Helper()
	_, err := w.store.Append(w.t.Context(), entry, nil, entry.Tip)
	check.Must(w.t, err)
	synctest.Wait()
}

func (w *world) last(name string) lanes.Entry {
	w.t.Helper()
	entry, err := w.store.Last(w.t.Context(), w.id(name))
	check.Must(w.t, err)
	return entry
}

// expectTickets checks whose tickets are on a lane, in order.
func (w *world) expectTickets(lane string, want ...string) {
	w.t.Helper()
	var got []string
	for _, ticket := range w.store.read().tickets[lane] {
		got = append(got, w.names[ticket.Turn])
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("lane %s has the tickets of %q, want %q", lane, got, want)
	}
}

// expectEntries checks the kinds of a turn's entries, in order.
func (w *world) expectEntries(name string, want ...lanes.Kind) {
	w.t.Helper()
	var got []lanes.Kind
	for _, logged := range w.store.read().log {
		if logged.entry.Turn.ID == w.id(name) && !logged.erased {
			got = append(got, logged.entry.Kind)
		}
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("%s has the entries %q, want %q", name, got, want)
	}
}
