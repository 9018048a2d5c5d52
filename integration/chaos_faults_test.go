package integration

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// victim is a process that the test injects faults into, one at a time.
type victim struct {
	name    string
	process *process
	link    *link
	start   func() *process
	// node is nil for a dispatcher or a worker, and config for a NATS node.
	node   *natsNode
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
		if v.node != nil {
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
	if v.node != nil {
		v.catchUp()
	}
}

// catchUp gives a NATS node up to 5 s before the next is struck. The first second is for it to learn that it is behind.
func (v *victim) catchUp() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	time.Sleep(time.Second)
	for ctx.Err() == nil && !v.node.healthy(ctx) {
		time.Sleep(chaosFaultGap / 10)
	}
}

// strike is one kind of fault for one kind of process.
type strike struct{ role, kind string }

// deck has every kind of fault for every kind of process.
var deck = []strike{
	{"nats", "kill"}, {"nats", "freeze"}, {"nats", "fill"},
	{"worker", "kill"}, {"worker", "kill"}, {"worker", "kill"}, {"worker", "fill"},
	{"worker", "freeze"}, {"worker", "stall"}, {"worker", "cut"},
	{"dispatcher", "kill"}, {"dispatcher", "kill"},
	{"dispatcher", "freeze"}, {"dispatcher", "stall"}, {"dispatcher", "cut"},
}

func (s strike) suits(v *victim) bool {
	return strings.HasPrefix(v.name, s.role) && (s.kind != "fill" || v.disk != nil)
}

// planStrikes deals one shuffled deck after another, so that each strike comes once before any comes again.
func planStrikes(victims []*victim, random *rand.Rand) (plan []strike) {
	for len(plan) < *chaosFaults {
		for _, index := range random.Perm(len(deck)) {
			if slices.ContainsFunc(victims, deck[index].suits) {
				plan = append(plan, deck[index])
			}
		}
	}
	return plan[:*chaosFaults]
}

// awaitVictim takes the first of the strikes for which a victim is free, and returns its index and that victim, locked.
func awaitVictim(strikes []strike, victims []*victim, random *rand.Rand) (int, *victim) {
	for order := random.Perm(len(victims)); ; time.Sleep(chaosFaultGap / 20) {
		for index, next := range strikes {
			for _, candidate := range order {
				if v := victims[candidate]; next.suits(v) && v.busy.TryLock() {
					return index, v
				}
			}
		}
	}
}

// injectFaults starts a fault every chaosFaultGap, or as soon after as a victim is free, and returns when all are over.
func injectFaults(victims []*victim, random *rand.Rand) []fault {
	plan := planStrikes(victims, random)
	faults := make([]fault, len(plan))
	var suffering sync.WaitGroup
	for number := range faults {
		// A strike may overtake those whose victims are busy, but only so far that the mix stays the same throughout.
		index, v := awaitVictim(plan[:min(len(plan), len(deck))], victims, random)
		next, length := plan[index], time.Duration(random.Int64N(int64(chaosLease*4/3)))
		plan = slices.Delete(plan, index, index+1)
		suffering.Go(func() {
			defer v.busy.Unlock()
			began := time.Now()
			v.suffer(next.kind, length)
			faults[number] = fault{what: next.kind + " " + next.role, from: began, until: time.Now()}
		})
		time.Sleep(chaosFaultGap)
	}
	suffering.Wait()
	return faults
}
