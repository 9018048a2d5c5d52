package scheduler

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// load is what the log says that one worker runs.
type load struct {
	running int
	// latest is the sequence of the latest of those turns' entries.
	latest uint64
}

// wakeResting lets the turns that wait for a cooldown go on once it has ended, and one of them when it takes a probe.
func (r *pass) wakeResting(heads []*OpenTurn) {
	slices.SortFunc(heads, byRunnable)
	probed := map[lanes.Route]bool{}
	for _, head := range heads {
		// The entry may have come here ahead of the beat that tells of its cooldown.
		if r.now.Sub(head.seen) < passInterval {
			continue
		}
		for _, route := range head.Awaits {
			route.Pinned, route.Agent = head.Pinned, head.Agent
			outlook := r.outlook(route)
			if len(outlook.Ready) > outlook.Probing || outlook.Probing > 0 && !probed[route] {
				probed[route] = true
				r.startTask(head, r.recall)
				break
			}
		}
	}
}

// returnAside gives tickets to turns that were set aside, oldest first, and to no more at a time than the workers
// that can run them have slots.
func (r *pass) returnAside(heads []*OpenTurn, loads map[string]load) {
	slices.SortFunc(heads, byRunnable)
	out := map[lanes.Route]int{}
	for _, head := range heads {
		ready, slots := r.outlook(head.Route).Ready, 0
		for _, worker := range ready {
			slots += worker.Slots
		}
		// On a lane of limited width, a ticket that waits in a worker holds up the others. That is worth it only
		// once the worker has given a slot to a later turn.
		due := r.Lane(head.Lane()).Width == 0 || slices.ContainsFunc(ready, func(worker turn.Process) bool {
			return loads[worker.ID].running < worker.Slots || loads[worker.ID].latest > head.Seq
		})
		out[head.Route]++
		if head.handled.IsZero() && !head.hasTask && due && out[head.Route] <= slots && r.servable(head) {
			r.issues = append(r.issues, head)
		}
	}
}

func (o *OpenTurn) resting(now time.Time) bool { return len(o.Awaits) > 0 && o.NotBefore.After(now) }

func (o *OpenTurn) aside(now time.Time) bool {
	return o.Aside && o.Waiting() && !o.NotBefore.After(now)
}
