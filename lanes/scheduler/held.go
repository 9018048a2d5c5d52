package scheduler

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// A head is held off its lane while it waits for a cooldown to end, and while it is set aside because no worker that
// can run it had a free slot. This file decides when such heads go on.

func (o *OpenTurn) awaitsCooldown(now time.Time) bool {
	return len(o.Awaits) > 0 && o.NotBefore.After(now)
}

func (o *OpenTurn) awaitsSlot(now time.Time) bool {
	return o.Aside && o.Waiting() && !o.NotBefore.After(now)
}

// wakeAfterCooldown requeues the heads for which a cooldown has ended early. Where a cooldown is only due for a probe,
// it requeues just the oldest head, to be that probe.
func (p *pass) wakeAfterCooldown(heads []*OpenTurn) {
	s := p.scheduler
	slices.SortFunc(heads, byRunnable)
	woken := map[lanes.Route]bool{}
	for _, head := range heads {
		// The entry may have arrived ahead of the heartbeat that announces its cooldown, which would look like its end.
		if p.now.Sub(head.coolingSeenAt) < passInterval {
			continue
		}
		for _, route := range head.Awaits {
			route.Pinned = head.Pinned
			route.Agent = head.Agent
			route.Needs = head.Needs
			availability := p.availability(route)
			ended := len(availability.Ready) > availability.Probing
			needsProbe := availability.Probing > 0 && !woken[route]
			if ended || needsProbe {
				woken[route] = true
				s.startTask(head, s.requeueNow)
				break
			}
		}
	}
}

// workerLoad is what one worker runs, according to the log.
type workerLoad struct {
	running int
	// latest is the highest sequence among the entries of those turns.
	latest uint64
}

func (l workerLoad) with(running *OpenTurn) workerLoad {
	return workerLoad{running: l.running + 1, latest: max(l.latest, running.Seq)}
}

// returnAside puts heads that were set aside back in line, oldest first. For each route, no more of them are back
// at a time than the workers that can run them have slots.
func (p *pass) returnAside(heads []*OpenTurn, loads map[string]workerLoad) {
	slices.SortFunc(heads, byRunnable)
	places := map[lanes.Route]int{}
	for _, head := range heads {
		slots := 0
		for _, worker := range p.availability(head.Route).Ready {
			slots += worker.Slots
		}
		places[head.Route]++
		if places[head.Route] > slots || head.handled() || head.hasTask {
			continue
		}
		if p.dueToReturn(head, loads) && p.mayHaveTicket(head) {
			p.scheduler.window.joinLine(head)
		}
	}
}

// dueToReturn reports whether a head that was set aside should have a ticket again. If its workers are still busy, the
// ticket will wait in one of them, and on a lane of limited width that holds up the other tickets. So there the head
// returns only when a worker has a free slot, or has given a slot to a later turn, which could otherwise starve it.
func (p *pass) dueToReturn(head *OpenTurn, loads map[string]workerLoad) bool {
	if p.scheduler.options.Lane(head.Lane()).Width == 0 {
		return true
	}
	return slices.ContainsFunc(p.availability(head.Route).Ready, func(worker turn.Member) bool {
		load := loads[worker.ID]
		return load.running < worker.Slots || load.latest > head.Seq
	})
}
