package integration

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "seed of the chaos test's faults and messages")
	chaosTurns  = flag.Int("chaos.turns", 600, "how many turns the chaos test submits, at least")
	chaosFaults = flag.Int("chaos.faults", 16, "how many faults the chaos test injects")
)

const (
	// chaosLease is longer than NATS takes to elect a leader, so that an election alone costs no worker its turns.
	chaosLease         = 12 * time.Second
	chaosConversations = 48
	chaosFaultGap      = 2500 * time.Millisecond
)

// victim is a process that the test injects faults into, one at a time.
type victim struct {
	name    string
	process *process
	link    *link
	start   func() *process
	// config is nil for a NATS node.
	config *liveConfig
	// disk is nil unless the process keeps its data on one that the test can fill.
	disk *smallDisk
	// busy is held during a fault. The NATS nodes share one, so that they keep a majority.
	busy *sync.Mutex
}

// suffer injects a fault, and returns when it is over.
func (v *victim) suffer(kind string, length time.Duration) {
	switch kind {
	case "kill":
		v.process.kill()
		time.Sleep(length / 4)
		v.process = v.start()
	case "freeze":
		v.process.signal(syscall.SIGSTOP)
		time.Sleep(length)
		v.process.signal(syscall.SIGCONT)
	case "fill":
		v.disk.fill()
		time.Sleep(length)
		v.disk.free()
		if v.link == nil {
			// A stock NATS server stores nothing after a failed write, until it is restarted.
			v.process.kill()
			v.process = v.start()
		}
	case "stall":
		v.link.stall(true)
		time.Sleep(length)
		v.link.stall(false)
	case "cut":
		v.link.stall(true)
		time.Sleep(length / 2)
		v.link.cut()
		v.link.stall(false)
	}
	if v.link == nil {
		time.Sleep(5 * time.Second) // A node catches up before the next is struck.
	}
}

func addChaosConfig(config *testfleet.ConfigFile) {
	config.AddStub("serial-cli", testfleet.Harmless)
	config.AddStub("once-cli", func(c *backends.Config) { c.Serialize = new(false) })
	for _, account := range chaosAccounts[1:] {
		config.GrantAgent(account)
	}
}

// chaosDisks mounts small disks for one NATS node and two workers, by the victims' names. It mounts none if tests that
// need a tmpfs are left out.
func (w *world) chaosDisks(t *testing.T) map[string]*smallDisk {
	var mayMount bool
	t.Run("mount", func(t *testing.T) {
		newWorld(t).mountSmallDisk("trial")
		mayMount = true
	})
	if !mayMount {
		return nil
	}
	return map[string]*smallDisk{
		"nats-0":   new(w.mountSmallDisk("nats-0")),
		"worker-0": new(w.mountSmallDisk("data-worker-0")),
		"worker-1": new(w.mountSmallDisk("data-worker-1")),
	}
}

func (w *world) chaosFleet(disks map[string]*smallDisk) (victims []*victim) {
	nodes, nodesBusy := w.cluster(), &sync.Mutex{}
	for _, node := range nodes {
		restart := func() *process {
			node.start()
			return node.process
		}
		victims = append(victims, &victim{name: node.name, process: node.process, busy: nodesBusy, start: restart})
	}
	for index := range 5 {
		v := &victim{link: newLink(w.t, false, nodes...), busy: &sync.Mutex{}}
		if index < 2 {
			v.name = fmt.Sprint("dispatcher-", index)
			v.config = w.newLiveConfig(v, func(setting string) *process {
				return w.launch(v.name, w.command("dispatcher", []string{v.link.env(), setting}))
			})
		} else {
			v.name = fmt.Sprint("worker-", index-2)
			v.config = w.newLiveConfig(v, func(setting string) *process {
				return w.launchWorker(v.name, v.link.env(), setting, "TURNPIKE_WORKER_SLOTS=4")
			})
		}
		v.process = v.start()
		victims = append(victims, v)
	}
	for _, v := range victims[5:] {
		v.process.logged("worker ready")
	}
	for _, v := range victims {
		v.disk = disks[v.name]
	}
	return victims
}

func injectFaults(victims []*victim, random *rand.Rand) (faults []fault) {
	// Every kind of fault strikes every kind of process before any pair comes again.
	type strike struct{ role, kind string }
	var deck []strike
	var suffering sync.WaitGroup
	faults = make([]fault, *chaosFaults)
	for index := 0; index < len(faults); time.Sleep(chaosFaultGap / 5) {
		if len(deck) == 0 {
			deck = []strike{
				{"nats", "kill"}, {"nats", "freeze"}, {"worker", "kill"}, {"worker", "kill"}, {"dispatcher", "kill"},
				{"nats", "fill"}, {"worker", "fill"},
			}
			for _, kind := range []string{"kill", "freeze", "stall", "cut"} {
				deck = append(deck, strike{"worker", kind}, strike{"dispatcher", kind})
			}
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		next := deck[0]
		candidates := slices.DeleteFunc(slices.Clone(victims), func(v *victim) bool {
			return !strings.HasPrefix(v.name, next.role) || next.kind == "fill" && v.disk == nil
		})
		deck = deck[1:]
		if len(candidates) == 0 {
			continue
		}
		v := candidates[random.IntN(len(candidates))]
		if !v.busy.TryLock() {
			deck = append(deck, next)
			continue
		}
		length := time.Duration(random.Int64N(int64(chaosLease * 4 / 3)))
		record := &faults[index]
		suffering.Go(func() {
			defer v.busy.Unlock()
			record.what, record.from = next.kind+" "+next.role, time.Now()
			v.suffer(next.kind, length)
			record.until = time.Now()
		})
		index++
		time.Sleep(chaosFaultGap * 4 / 5)
	}
	suffering.Wait()
	return faults
}

// converse submits bursts of turns to one conversation until more says no, and returns what was accepted.
func converse(
	ctx context.Context, api testfleet.Caller, account, name string, random *rand.Rand, more func() bool,
) (promises []promise) {
	for ctx.Err() == nil && more() {
		number := len(promises)
		line, model := fmt.Sprintf("%s %d LOCK:%s SLEEP:%d", name, number, name, random.IntN(200)), "stub-cli/m"
		switch roll := random.IntN(100); {
		case roll < 2:
			line, model = line+" LOCK:lane", "serial-cli/m"
		case roll < 4:
			model = "once-cli/m"
		case roll < 12:
			line += " CHILD"
		}
		request := turn.Request{Conversation: name, Key: fmt.Sprint(number), Model: model, Message: line}
		for ctx.Err() == nil {
			if _, err := api.Client.Submit(ctx, request); err == nil {
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
		promises = append(promises, promise{id: request.ID(account), line: line, once: model == "once-cli/m"})
		if random.IntN(3) == 0 {
			awaitEnd(ctx, api, promises[number].id)
		}
	}
	if len(promises) > 0 {
		awaitEnd(ctx, api, promises[len(promises)-1].id)
	}
	return promises
}

// keepForgetting makes conversations and forgets them, so that the log has gaps, and a backup meets erasures.
func keepForgetting(ctx context.Context, api testfleet.Caller, calm *atomic.Bool) {
	for number := 0; ctx.Err() == nil && !calm.Load(); number++ {
		name := fmt.Sprint("forgotten", number)
		request := turn.Request{Conversation: name, Model: "stub-cli/m", Message: name + " 0 BYTES:100000"}
		if accepted, err := api.Client.Submit(ctx, request); err == nil {
			awaitEnd(ctx, api, accepted.ID)
		}
		if accepted, err := api.Client.Forget(ctx, name); err == nil {
			awaitEnd(ctx, api, accepted.ID)
		}
		time.Sleep(chaosFaultGap / 5)
	}
}

// awaitEnd waits for a turn to finish, but not for ever. The checker reports a turn that never does.
func awaitEnd(ctx context.Context, api testfleet.Caller, id turn.ID) {
	ctx, cancel := context.WithTimeout(ctx, 4*check.Timeout)
	defer cancel()
	watcher, err := api.Client.Watch(id, turn.Cursor{})
	if err == nil {
		defer watcher.Close()
		_, _ = watcher.Wait(ctx)
	}
}

// TestChaos does not run in parallel with other tests, whose load could make an election outlast a lease.
func TestChaos(t *testing.T) {
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=" + chaosLease.String())
	addChaosConfig(w.config)
	victims := w.chaosFleet(w.chaosDisks(t))
	api, began := w.asOperator(), time.Now()

	var submitted atomic.Int64
	var calm atomic.Bool
	var talking sync.WaitGroup
	callers := map[string]testfleet.Caller{}
	for _, account := range chaosAccounts {
		callers[account] = w.asAccount(account)
	}
	promised := make([][]promise, chaosConversations)
	for index := range promised {
		talking.Go(func() {
			more := func() bool { return submitted.Add(1) <= int64(*chaosTurns) || !calm.Load() }
			random := rand.New(rand.NewPCG(*chaosSeed, uint64(index)))
			account := chaosAccounts[index%len(chaosAccounts)]
			promised[index] = converse(t.Context(), callers[account], account, fmt.Sprint("c", index), random, more)
		})
	}
	talking.Go(func() { keepForgetting(t.Context(), api, &calm) })
	talking.Go(func() { w.keepReloading(victims, rand.New(rand.NewPCG(*chaosSeed, chaosConversations+1)), &calm) })
	// The backup is taken halfway through the faults.
	backup := w.command("turnpike", nil, "backup", w.path("backup"))
	talking.Go(func() {
		time.Sleep(time.Duration(*chaosFaults) * chaosFaultGap / 2)
		if output, err := backup.CombinedOutput(); err != nil {
			t.Errorf("the backup failed: %v: %s", err, output)
		}
	})
	faults := injectFaults(victims, rand.New(rand.NewPCG(*chaosSeed, chaosConversations)))
	calm.Store(true)
	talking.Wait()

	promises := slices.Concat(promised...)
	found := w.audit(promises, faults, chaosLease)
	w.auditBackup(w.path("backup"), promises, &found)
	kinds := map[string]int{}
	for _, struck := range faults {
		kinds[struck.what]++
	}
	t.Logf("seed %d: %d turns and %d faults %v in %s: %d exact answers, %d interrupted, %d takeovers, %d violations",
		*chaosSeed, len(promises), len(faults), kinds, time.Since(began).Round(time.Second), found.succeeded,
		found.failed, found.takeovers, len(found.violations))
	reloads, refusals := countLogged(victims, "reloaded the config"), countLogged(victims, "file cannot be used")
	t.Logf("the processes reloaded %d times, and refused %d broken files", reloads, refusals)
	if reloads == 0 || refusals == 0 {
		t.Error("the test must have both")
	}
	for _, violation := range found.violations[:min(len(found.violations), 20)] {
		t.Error(violation)
	}
	if found.succeeded*100 < len(promises)*99 {
		t.Errorf("only %d of %d turns succeeded", found.succeeded, len(promises))
	}
}

// A worker's result is held up in the network while another worker takes the turn over and finishes it.
func TestCheckerPassesWithFencingAndFailsWithout(t *testing.T) {
	t.Parallel()
	for _, unfenced := range []bool{false, true} {
		t.Run(fmt.Sprint("unfenced=", unfenced), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.setEnv(shortLease)
			network := newLink(t, unfenced, w.external())
			w.dispatcher()
			slow := w.worker("slow", network.env(), "TURNPIKE_LOG_LEVEL=debug")
			api := w.asOperator()
			const line = "c 0 GATE:go"
			id := api.Submit(turn.Request{Model: "stub-cli/m", Message: line}).ID
			w.stub.Started(line, 1)
			network.stall(true)
			w.stub.Open("go")
			w.worker("taker")
			api.Succeeds(id)
			network.stall(false)
			check.Eventually(t, "the slow worker to be back", func() bool { return len(api.Status().Workers) == 2 })
			slow.stop()

			violations := w.audit([]promise{{id: id, line: line}}, nil, 0).violations
			var want []string
			if unfenced {
				want = []string{"second result: " + line}
			}
			if !slices.Equal(violations, want) {
				t.Errorf("the checker found %q, want %q", violations, want)
			}
		})
	}
}
