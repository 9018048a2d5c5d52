package dispatcher

import (
	"context"
	"fmt"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// Get returns a turn as it stands.
func (s *Service) Get(ctx context.Context, account string, id turn.ID) (turn.Turn, error) {
	entry, err := s.lastEntry(ctx, account, id)
	if err != nil {
		return turn.Turn{}, err
	}
	return s.present(ctx, entry)
}

// present returns an entry's turn as callers see it: with its text if it succeeded, or else with what it waits for.
func (s *Service) present(ctx context.Context, entry lanes.Entry) (turn.Turn, error) {
	if entry.State != turn.Succeeded {
		entry.Turn.Waiting = s.waiting(entry)
		if silence, silent := s.fleet.Silence(entry.Holder); silent {
			entry.Turn.State = turn.Queued
			entry.Turn.Waiting = describeSilence(entry.Turn.Worker, silence)
		}
		return entry.Turn, nil
	}
	return retryValue(ctx, s, func(ctx context.Context) (turn.Turn, error) { return s.store.Turn(ctx, entry) })
}

// describeSilence says what a turn waits for whose worker has stopped sending heartbeats.
func describeSilence(worker string, silence fleet.Silence) string {
	if silence.Gone {
		return "waiting for another worker to take over from " + worker + ", which is gone"
	}
	return fmt.Sprintf("waiting for worker %s, which is silent, until its lease ends at about %s",
		worker, silence.LeaseEnd.UTC().Format(time.RFC3339))
}

// waiting says in words what a turn waits for, if it does.
func (s *Service) waiting(entry lanes.Entry) string {
	if entry.Cancel {
		return "waiting for worker " + entry.Turn.Worker + " to stop"
	}
	if entry.Asking {
		return turn.WaitingForApproval
	}
	if !entry.Waiting() {
		return ""
	}
	ahead := len(s.scheduler.OpenBefore(entry.Turn.ID.Conversation(), entry.Plan.Accepted))
	if ahead > 0 {
		return fmt.Sprintf("waiting behind %d earlier of its conversation's turns", ahead)
	}
	if entry.Op != "" {
		return "carrying out the " + string(entry.Op)
	}
	if entry.NotBefore.After(s.fleet.Now()) {
		return entry.DescribeWait()
	}
	if limit := s.scheduler.LimitOn(entry.Turn.ID); limit != "" {
		return "waiting: " + limit
	}
	availability := s.fleet.Availability(entry.Route)
	lane := s.store.Lane(entry.Lane())
	switch {
	case s.store.Lane(entry.Provider).Paused:
		return fmt.Sprintf("waiting: %s is paused; run: turnpike resume %s", entry.Provider, entry.Provider)
	case len(availability.Ready) > 0 && lane.Width > 0:
		return fmt.Sprintf("waiting on the lane of %s, which runs %d at a time", lane.Name, lane.Width)
	case len(availability.Ready) > 0:
		return "waiting for a free worker of " + entry.Provider
	case availability.Withdrawn != "":
		return "waiting: " + availability.Withdrawn
	case availability.Checking:
		return "waiting for a worker to check " + entry.Provider
	case availability.Cooling != nil:
		return fmt.Sprintf("waiting: %s is cooling down after %s", entry.Provider, availability.Cooling.Class)
	default:
		return "waiting: " + scheduler.Unserved(entry.Route, availability)
	}
}
