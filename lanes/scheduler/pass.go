package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

const (
	parallelIssues = 8
	// reissuesPerLane bounds how many tickets are issued again at a time, in case a lane has lost them.
	reissuesPerLane = 16
)

// pass looks at conversations' heads with one reading of the clock and of the fleet. The releaser is locked.
type pass struct {
	*Scheduler
	now      time.Time
	outlooks map[lanes.Route]fleet.Availability
	issues   []*OpenTurn
}

func (r *Scheduler) newPass() *pass {
	return &pass{Scheduler: r, now: time.Now(), outlooks: map[lanes.Route]fleet.Availability{}}
}

func (r *Scheduler) scheduleConversation(id turn.ConversationID) {
	if head := r.queue[id].head(); head != nil {
		review := r.newPass()
		review.consider(head)
		review.issue()
		if head.Aside {
			r.Fleet.Changed.Raise() // Only a review of all knows whose turn it is among those set aside.
		}
	}
}

// keepScheduling acts on what time and the fleet change, as opposed to the log.
func (r *Scheduler) keepScheduling() {
	ticker := time.NewTicker(passInterval)
	defer ticker.Stop()
	for reissueAt := time.Now().Add(r.Lease); ; {
		began := time.Now()
		reissue := began.After(reissueAt)
		if reissue {
			reissueAt = began.Add(r.Lease)
		}
		r.scheduleAll(reissue)
		// A large queue in a large fleet must not be walked once for every beat.
		retry.Sleep(r.ctx, 50*time.Since(began))
		select {
		case <-r.ctx.Done():
			return
		case <-ticker.C:
		case <-r.Fleet.Changed:
		}
	}
}

func (r *Scheduler) scheduleAll(reissue bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	review := r.newPass()
	var stale, resting, aside []*OpenTurn
	loads := map[string]load{}
	for _, line := range r.queue {
		for _, open := range line.turns {
			if open.Waiting() && open.Op == "" && review.now.Sub(open.At) > r.Limits.Wait {
				review.startTask(open, r.giveUp)
			}
		}
		head := line.head()
		if head == nil {
			continue
		}
		review.consider(head)
		if reissue && head.Op == "" && !head.handled.IsZero() && review.now.Sub(head.handled) > r.Lease {
			stale = append(stale, head)
		}
		switch {
		case head.Kind == lanes.Started:
			before := loads[head.Holder]
			loads[head.Holder] = load{running: before.running + 1, latest: max(before.latest, head.Seq)}
		case head.resting(review.now):
			resting = append(resting, head)
		case head.aside(review.now):
			aside = append(aside, head)
		}
	}
	review.wakeResting(resting)
	review.returnAside(aside, loads)
	slices.SortFunc(stale, byRunnable)
	perLane := map[string]int{}
	for _, head := range stale {
		if perLane[head.Lane()]++; perLane[head.Lane()] <= reissuesPerLane {
			review.issues = append(review.issues, head)
		}
	}
	review.issue()
}

func byRunnable(a, b *OpenTurn) int { return cmp.Compare(a.runnable, b.runnable) }

func (r *pass) outlook(route lanes.Route) fleet.Availability {
	outlook, known := r.outlooks[route]
	if !known {
		outlook = r.Fleet.Availability(route)
		r.outlooks[route] = outlook
	}
	return outlook
}

func (r *pass) consider(head *OpenTurn) {
	switch {
	case head.resting(r.now):
		head.seen = cmp.Or(head.seen, r.now)
	case head.delayedByOldRelease(r.now):
		r.startTask(head, r.completeHeader)
	case head.hasTask || head.NotBefore.After(r.now):
	case head.Op != "":
		r.startTask(head, r.carryOut)
	case head.Kind == lanes.Started:
		r.considerRunning(head)
	default:
		r.considerWaiting(head)
	}
}

// considerRunning leaves a turn to the lane's redelivery, which keeps its place, unless no worker would get that.
func (r *pass) considerRunning(head *OpenTurn) {
	if head.handled.IsZero() {
		if head.handled = r.now; r.Fleet.Gone(head.Holder) {
			r.startTask(head, r.redeliver)
			return
		}
	}
	unserved := len(r.outlook(head.Route).Ready) == 0 || r.Lane(head.Provider).Paused
	if since := r.now.Sub(head.handled); head.Cancel && since > passInterval || unserved && since > fleet.HeartbeatInterval(r.Lease) {
		head.handled = r.now
		r.startTask(head, r.reclaim)
	}
}

func (r *pass) considerWaiting(head *OpenTurn) {
	if setback, skipped := r.reasonToSkip(head); skipped {
		r.startTask(head, func(last lanes.Entry) error { return r.skip(last, setback) })
		return
	}
	switch servable := r.servable(head); {
	case head.handled.IsZero() && servable && !head.Aside:
		r.issues = append(r.issues, head)
	case !head.handled.IsZero() && !servable:
		r.startTask(head, r.recall)
	}
}

// servable reports whether the turn may have a ticket. One that the lane's workers pull but cannot serve would block
// the rest, as on a pinned lane, which carries several providers.
func (r *pass) servable(head *OpenTurn) bool {
	outlook := r.outlook(head.Route)
	if head.Pinned != "" {
		return len(outlook.Ready) > 0 && !r.Lane(head.Provider).Paused
	}
	return len(outlook.Ready) > 0 || !outlook.LacksWorkspace
}

func (r *pass) reasonToSkip(head *OpenTurn) (lanes.AttemptFailure, bool) {
	outlook := r.outlook(head.Route)
	// Without a workspace anywhere, the next candidate would fare no better.
	if len(outlook.Ready) > 0 || outlook.Checking || outlook.NoWorkspace || r.Lane(head.Provider).Paused {
		return lanes.AttemptFailure{}, false
	}
	if outlook.Cooling != nil {
		return lanes.AttemptFailure{Failure: outlook.Cooling.Failure(), Cooling: true}, true
	}
	// A turn from before this start may be waiting for a worker that has yet to reconnect.
	alone := r.Alone && head.Accepted > r.backlogEnd && r.Fleet.SoleWorker()
	switch {
	case alone && outlook.Problem != "":
		return lanes.AttemptFailure{Failure: *turn.Fail(turn.ClassUnavailable, "%s", outlook.Problem)}, true
	case !head.Final && (alone || outlook.Unoffered >= r.Lease):
		return lanes.AttemptFailure{Failure: *turn.Fail(turn.ClassUnavailable, "%s", Unserved(head.Route, outlook))}, true
	default:
		return lanes.AttemptFailure{}, false
	}
}

// Unserved says in words that no worker offers a route.
func Unserved(route lanes.Route, outlook fleet.Availability) string {
	if outlook.NoWorkspace {
		return "no worker has the workspace of agent " + route.Agent + "; `turnpike doctor` on a worker names the folder"
	}
	text := "no worker offers " + route.Provider
	if outlook.LacksWorkspace {
		text += " and has the workspace of agent " + route.Agent
	} else if route.Pinned != "" {
		text += " for agent " + route.Pinned
	}
	if outlook.Problem != "" {
		text += " (" + outlook.Problem + ")"
	}
	return text
}

// issue publishes the tickets in the order in which their turns became runnable. On a lane of limited width each is
// confirmed before the next, which keeps that order however many dispatchers do the same.
func (r *pass) issue() {
	slices.SortFunc(r.issues, byRunnable)
	releaser := r.Scheduler
	for _, head := range r.issues {
		head.handled = r.now
		ticket := head.ticket()
		if r.tickets[ticket.Lane] == nil {
			r.tickets[ticket.Lane] = &taskQueue{ctx: r.ctx, group: &r.group, width: 1}
			if r.Lane(ticket.Lane).Width == 0 {
				r.tickets[ticket.Lane].width = parallelIssues
			}
		}
		r.tickets[ticket.Lane].add(func() { releaser.publish(ticket) })
	}
}

func (r *Scheduler) publish(ticket lanes.Ticket) {
	_, _ = retry.Value(r.ctx, func() (struct{}, error) { // It fails only when the releaser stops.
		if r.Spent(ticket) {
			return struct{}{}, nil
		}
		return struct{}{}, r.Store.Issue(r.ctx, ticket)
	})
}
