package scheduler

import (
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// skipModelIfDue moves a waiting head on to its next model if there is a reason to, and reports whether there is. A
// turn that its account holds back keeps its model, which may well be back by the time that the turn may run.
func (p *pass) skipModelIfDue(head *OpenTurn) bool {
	s := p.scheduler
	failure, skip := p.reasonToSkip(head)
	if !skip || p.share(head.ID.Account()).Held {
		return false
	}
	s.window.leaveLine(head)
	s.startTask(head, func(last lanes.Entry) error { return s.skipModel(last, failure) })
	return true
}

// reasonToSkip reports whether a waiting head should stop waiting for its current model, and returns the failure to
// record for that model.
func (p *pass) reasonToSkip(head *OpenTurn) (_ lanes.AttemptFailure, skip bool) {
	options := &p.scheduler.options
	availability := p.availability(head.Route)
	// If no worker at all has the agent's workspace, or meets the turn's needs, the next model would fare no better.
	noWorkerFits := availability.NoWorkspace || availability.NeedsUpgrade
	if p.ready(head) || availability.Checking || noWorkerFits || p.paused(head.Route) {
		return lanes.AttemptFailure{}, false
	}
	if availability.Cooling != nil {
		return lanes.AttemptFailure{Failure: availability.Cooling.Failure(), Cooling: true}, true
	}
	// A turn from before this start may be waiting for a worker that has yet to reconnect.
	acceptedSinceStart := head.Accepted > p.scheduler.endAtStart
	noWorkerWillCome := options.Alone && acceptedSinceStart && options.Fleet.SoleWorker()
	switch {
	case noWorkerWillCome && availability.Problem != "":
		return unavailable(availability.Problem), true
	case !head.Final && (noWorkerWillCome || availability.Unoffered >= options.Lease):
		return unavailable(Unserved(head.Route, availability)), true
	default:
		return lanes.AttemptFailure{}, false
	}
}

func unavailable(message string) lanes.AttemptFailure {
	return lanes.AttemptFailure{Failure: *turn.Fail(turn.ClassUnavailable, "%s", message)}
}

// skipModel records a failure for a model that was never tried, and moves the turn on as after any other failure.
func (s *Scheduler) skipModel(last lanes.Entry, failure lanes.AttemptFailure) error {
	return s.replace(last, last.AfterFailure(failure, s.options.Limits.Crashes, s.options.Fleet.Now()), nil)
}

// Unserved explains, for a person, why no worker takes the turns of a route.
func Unserved(route lanes.Route, availability fleet.Availability) string {
	if availability.NoWorkspace {
		return "no worker has the workspace of agent " + route.Agent +
			"; `turnpike doctor` on a worker names the folder"
	}
	if unmet := availability.Unmet & route.Needs; unmet != 0 {
		return "the workers of " + route.Provider + " are too old for a conversation that uses " + unmet.String() +
			"; upgrade one"
	}
	text := "no worker offers " + route.Provider
	if availability.LacksWorkspace {
		text += " and has the workspace of agent " + route.Agent
	} else if route.Pinned != "" {
		text += " for agent " + route.Pinned
	}
	if availability.Problem != "" {
		text += " (" + availability.Problem + ")"
	}
	return text
}
