package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "seed of the chaos test's faults and messages")
	chaosTurns  = flag.Int("chaos.turns", 600, "how many turns the chaos test submits, at least")
	chaosFaults = flag.Int("chaos.faults", 16, "how many faults the chaos test injects")
	chaosScale  = flag.Int("chaos.scale", 1, "the factor for the chaos test's callers, slots and lane widths")
)

const (
	// chaosLease is longer than NATS takes to elect a leader, so that an election alone costs no worker its turns.
	chaosLease    = 12 * time.Second
	chaosCallers  = 48
	chaosFaultGap = 2 * time.Second
	// chaosTurnsPerChat is the mean length of a conversation. Each new session is told of all earlier turns, so
	// conversations that lasted the whole run would make its cost grow with the square of its length.
	chaosTurnsPerChat = 100
)

func addChaosConfig(config *testfleet.ConfigFile) {
	addConverseBackends(config)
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
		// The node keeps every turn of the run, and its disk must be full only when a fault fills it.
		"nats-0":   new(w.mountDisk(smallDiskMB+max(2**chaosFaults, *chaosTurns/50), "nats-0")),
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
		victims = append(victims,
			&victim{name: node.name, node: node, process: node.process, busy: nodesBusy, start: restart})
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
				slots := fmt.Sprint("TURNPIKE_WORKER_SLOTS=", 4**chaosScale)
				return w.launchWorker(v.name, v.link.env(), setting, slots)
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

// TestChaos does not run in parallel with other tests, whose load could make an election outlast a lease.
func TestChaos(t *testing.T) {
	w := newWorld(t)
	w.setEnv("TURNPIKE_LEASE=" + chaosLease.String())
	addChaosConfig(w.config)
	victims := w.chaosFleet(w.chaosDisks(t))
	backup := w.command("turnpike", nil, "backup", w.path("backup"))
	api, began := w.asOperator(), time.Now()

	var submitted atomic.Int64
	var calm atomic.Bool
	var talking sync.WaitGroup
	callers := map[string]testfleet.Caller{}
	for _, account := range chaosAccounts {
		callers[account] = w.asAccount(account)
	}
	promised := make([][]promise, chaosCallers**chaosScale)
	for index := range promised {
		talking.Go(func() {
			random := rand.New(rand.NewPCG(*chaosSeed, uint64(index)))
			account := chaosAccounts[index%len(chaosAccounts)]
			wanted := func() bool { return submitted.Load() < int64(*chaosTurns) || !calm.Load() }
			more := func() bool { return wanted() && random.IntN(chaosTurnsPerChat) > 0 && submitted.Add(1) > 0 }
			for chat := 0; wanted() && t.Context().Err() == nil; chat++ {
				name := fmt.Sprint("c", index, "-", chat)
				promises := converse(t.Context(), callers[account], account, name, random, more)
				promised[index] = append(promised[index], promises...)
			}
		})
	}
	talking.Go(func() { keepForgetting(t.Context(), api, &calm) })
	unusedSeed := uint64(len(promised))
	talking.Go(func() { w.keepReloading(victims, rand.New(rand.NewPCG(*chaosSeed, unusedSeed+1)), &calm) })
	// The backup is taken halfway through the faults.
	talking.Go(func() {
		time.Sleep(time.Duration(*chaosFaults) * chaosFaultGap / 2)
		if output, err := backup.CombinedOutput(); err != nil {
			t.Errorf("the backup failed: %v: %s", err, output)
		}
	})
	faults := injectFaults(victims, rand.New(rand.NewPCG(*chaosSeed, unusedSeed)))
	calm.Store(true)
	t.Logf("the faults ended after %s and %d turns", time.Since(began).Round(time.Second), submitted.Load())
	talking.Wait()
	t.Logf("the last turn ended after %s", time.Since(began).Round(time.Second))

	promises, log := slices.Concat(promised...), w.readLog()
	found := w.audit(log, promises, faults, chaosLease)
	w.auditBackup(w.path("backup"), log, promises, &found)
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

			violations := w.audit(w.readLog(), []promise{{id: id, line: line}}, nil, 0).violations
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
