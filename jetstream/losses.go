package jetstream

import (
	"context"
	"errors"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// When the log loses entries, a turn that has run can look as if it were still waiting. This file finds such turns, and
// fails those that must not run twice.

// answerLosses deals with the findings of lost entries that no dispatcher has dealt with yet.
func (s *Store) answerLosses(ctx context.Context, recovery lanes.Recovery) error {
	if recovery.ReportOnly {
		return nil
	}
	losses, err := s.findings(ctx)
	losses = slices.DeleteFunc(losses, func(found finding) bool { return found.Lost.Seq == 0 })
	if err != nil || len(losses) == 0 {
		return err
	}
	checkpoint, err := s.Checkpoint(ctx)
	if err != nil {
		return err
	}
	drift, err := s.findDrift(ctx)
	if err != nil {
		return err
	}
	if drift.found() {
		checkpoint = lanes.Checkpoint{} // The schedulers are about to fold the whole log.
	}
	tickets, err := s.ticketsOnLanes(ctx)
	if err != nil {
		return err
	}
	log, err := s.surveyLog(ctx, 1)
	if err != nil {
		return err
	}
	for id, entry := range log.open {
		// No scheduler would ever end a turn that the checkpoint has passed.
		abandoned := entry.Plan.Accepted < checkpoint.Oldest
		inDoubt := entry.Waiting() && entry.Op == "" && recovery.MayAct(entry) && precedes(entry, losses) &&
			(!tickets.showUnstarted(entry, log) || recovery.Waiting != nil && !recovery.Waiting[id])
		if (abandoned || inDoubt) && (entry.Op.Erases() || log.erased[id.Conversation()] < entry.Seq) {
			if err := s.failAsLost(ctx, entry); err != nil {
				return err
			}
		}
	}
	for _, found := range losses {
		found.Lost = lanes.Anchor{}
		if err := s.rewrite(ctx, found); err != nil && !errors.Is(err, lanes.ErrConflict) {
			return err
		}
	}
	return nil
}

// precedes reports whether an entry was written before some of the lost ones. A later history has used their sequences
// again, so the time counts too.
func precedes(entry lanes.Entry, losses []finding) bool {
	return slices.ContainsFunc(losses, func(found finding) bool {
		return entry.Seq < found.Lost.Seq && (found.Lost.At.IsZero() || !entry.Turn.CreatedAt.After(found.Lost.At))
	})
}

// ticketOnLane is a ticket that has not been acknowledged.
type ticketOnLane struct {
	ticket    lanes.Ticket
	delivered bool
}

type ticketsByConversation map[turn.ConversationID][]ticketOnLane

func (s *Store) ticketsOnLanes(ctx context.Context) (ticketsByConversation, error) {
	tickets := ticketsByConversation{}
	deliveredThrough := map[string]uint64{}
	for found, err := range s.scan(ctx, laneArea, ">", 0) {
		if err != nil {
			return nil, err
		}
		ticket, err := s.ticket(found)
		if err != nil {
			continue
		}
		if _, known := deliveredThrough[ticket.Lane]; !known {
			consumer, err := s.api.Consumer(ctx, s.stream(laneArea), laneToken(ticket.Lane))
			if err == nil {
				deliveredThrough[ticket.Lane] = consumer.CachedInfo().Delivered.Stream
			} else if !errors.Is(err, natsjs.ErrConsumerNotFound) {
				return nil, err
			}
		}
		id := ticket.Turn.Conversation()
		tickets[id] = append(tickets[id], ticketOnLane{ticket, found.seq <= deliveredThrough[ticket.Lane]})
	}
	return tickets, nil
}

// showUnstarted reports whether the lanes prove that a turn has not run: no worker has had its ticket yet, or the
// ticket of a turn ahead of it is still there.
func (t ticketsByConversation) showUnstarted(entry lanes.Entry, log *logSurvey) bool {
	return slices.ContainsFunc(t[entry.Turn.ID.Conversation()], func(found ticketOnLane) bool {
		if found.ticket.Turn == entry.Turn.ID {
			return !found.delivered
		}
		place := found.ticket.Seq
		if ahead, open := log.open[found.ticket.Turn]; open {
			place = ahead.Plan.Accepted
		}
		return place < entry.Plan.Accepted
	})
}

// failAsLost finishes a turn whose last readable entry is the given one, unless the turn has moved on.
func (s *Store) failAsLost(ctx context.Context, entry lanes.Entry) error {
	last, err := s.Last(ctx, entry.Turn.ID)
	if err != nil && !errors.Is(err, lanes.ErrAbsent) || last.Seq > entry.Seq {
		return err
	}
	if err := s.CheckStored(ctx, entry.Seq); errors.Is(err, lanes.ErrAbsent) {
		return nil
	}
	// If the turn's last record is unreadable, the server may take the subject for empty.
	for _, tip := range []uint64{max(last.Tip, entry.Seq), 0} {
		failed, err := s.Append(ctx, entry.FailAsLost(time.Now()), nil, tip)
		if err == nil {
			s.Publish(entry.Turn.ID, failed.Done(""))
			logs.ForTurn(s.log, entry.Turn.ID).Error().Msg("failed a turn whose later entries may be lost")
		}
		if !errors.Is(err, lanes.ErrConflict) {
			return err
		}
	}
	return nil
}
