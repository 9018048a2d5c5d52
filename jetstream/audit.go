package jetstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// maxFindings bounds the findings of one kind that an audit stores. The last stands for all the rest.
const maxFindings = 10

// AuditLog implements scheduler.Store.
func (s *Store) AuditLog(ctx context.Context, from uint64, recovery lanes.Recovery) error {
	if _, err := s.auditLog(ctx, from); err != nil {
		return err
	}
	return s.answerLosses(ctx, recovery)
}

// Audit reads the whole of the log, the objects and the conversation states. It reports the damage that it finds, fails
// the turns that may have run unrecorded, and rebuilds the states that are wrong.
func (s *Store) Audit(ctx context.Context, recovery lanes.Recovery) error {
	checkpoint, err := s.Checkpoint(ctx)
	if err != nil {
		return err
	}
	log, err := s.auditLog(ctx, 1)
	if err != nil {
		return err
	}
	return errors.Join(
		s.reportAbandoned(ctx, log, checkpoint), s.answerLosses(ctx, recovery),
		s.auditSessions(ctx, log, checkpoint, recovery), s.auditObjects(ctx, log),
	)
}

// FindDamage audits the log and the objects, which are what a backup holds, and returns all damage that has not been
// dismissed. It stores its findings among the keys, so they go into a backup too.
func (s *Store) FindDamage(ctx context.Context) ([]string, error) {
	return throughOutages(ctx, s, func() ([]string, error) {
		log, err := s.auditLog(ctx, 1)
		if err == nil {
			err = s.auditObjects(ctx, log)
		}
		if errors.Is(err, natsjs.ErrStreamNotFound) {
			return nil, nil // Taking the snapshot says what is wrong.
		} else if err != nil {
			return nil, err
		}
		return s.Damage(ctx)
	})
}

// reportSpans stores a finding for each run of records. problem says what is wrong with them.
func (s *Store) reportSpans(ctx context.Context, area area, bad spans, problem string) error {
	for index, run := range bad[:min(len(bad), maxFindings)] {
		text := fmt.Sprintf("%s of %s: %s", run, s.stream(area), problem)
		if index == maxFindings-1 {
			run.last = bad[len(bad)-1].last
			text = fmt.Sprintf("some of %s of %s: %s", run, s.stream(area), problem)
		}
		found := finding{Text: text}
		if area == turnArea {
			found.Lost.Seq = run.last
		}
		if err := s.report(ctx, found); err != nil {
			return err
		}
	}
	return nil
}

// reportUnreadable reports the gaps of a stream that are damage, and returns them.
func (s *Store) reportUnreadable(ctx context.Context, area area, gaps spans) (spans, error) {
	bad, err := s.unreadable(ctx, area, gaps)
	if err == nil && len(bad) > 0 {
		// A record that was being removed during the first look is listed as removed by now.
		bad, err = s.unreadable(ctx, area, bad)
	}
	if err != nil {
		return nil, err
	}
	return bad, s.reportSpans(ctx, area, bad, "unreadable")
}

func (s *Store) auditLog(ctx context.Context, from uint64) (*logSurvey, error) {
	log, err := s.surveyLog(ctx, from)
	if err != nil {
		return nil, err
	}
	if err := s.reportSpans(ctx, turnArea, log.malformed, "malformed"); err != nil || len(log.gaps) == 0 {
		return log, err
	}
	unreadable, err := s.reportUnreadable(ctx, turnArea, log.gaps)
	if err != nil {
		return nil, err
	}
	lost, err := s.lostEntries(ctx, log)
	if err != nil {
		return nil, err
	}
	var missing spans
	for _, seq := range lost {
		if !unreadable.has(seq) && !missing.has(seq) {
			gap := log.gaps[slices.IndexFunc(log.gaps, func(gap span) bool { return gap.last >= seq })]
			missing.add(gap.first, gap.last)
		}
	}
	return log, s.reportSpans(ctx, turnArea, missing, "missing, with no forget or expiry to account for it")
}

// lostEntries returns, in order, sequences in the log's gaps that should have an entry. The server forgets a loss when
// it restarts, and then shows the gap like any removal. But the index and the tickets still name what was there.
func (s *Store) lostEntries(ctx context.Context, log *logSurvey) (lost []uint64, _ error) {
	retention, err := s.Retention(ctx)
	if err != nil {
		return nil, err
	}
	named, err := s.namedInGaps(ctx, log.gaps, retention)
	if err != nil {
		return nil, err
	}
	for seq, id := range named {
		erased, err := s.erasedOnPurpose(ctx, log, id.Conversation(), seq)
		if err != nil {
			return nil, err
		}
		// A replay of a forgotten turn is replaced by a blank one.
		if last, _ := s.Last(ctx, id); !erased && (last.Seq < seq || log.erased[id.Conversation()] == 0) {
			lost = append(lost, seq)
		}
	}
	// Only an erasure in progress, or one that has outlived the retention, leaves a log without its last record.
	end := log.state.LastSeq
	erasing := slices.ContainsFunc(slices.Collect(maps.Values(log.erased)), func(seq uint64) bool { return seq > end })
	if log.gaps.has(end) && len(log.open) > 0 && !erasing && time.Since(log.state.LastTime) < retention/2 {
		lost = append(lost, end)
	}
	slices.Sort(lost)
	return lost, nil
}

// namedInGaps returns the turns that the index or a ticket places in the gaps, by sequence. It leaves out those that
// the index knows to be erased, or that are old enough to have expired without a trace.
func (s *Store) namedInGaps(ctx context.Context, gaps spans, retention time.Duration) (map[uint64]turn.ID, error) {
	checkpoint, err := s.Checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	named := map[uint64]turn.ID{}
	erased := map[turn.ConversationID]uint64{}
	for row, err := range s.RowsAfter(ctx, checkpoint, gaps[0].first-1) {
		switch {
		case err != nil:
			return nil, err
		case row.Erases || row.Hidden:
			erased[row.ID.Conversation()] = row.Seq
		case gaps.has(row.Seq) && time.Since(row.At) < retention:
			named[row.Seq] = row.ID
		}
	}
	for found, err := range s.scan(ctx, laneArea, ">", 0) {
		if err != nil {
			return nil, err
		}
		if ticket, err := s.ticket(found); err == nil && gaps.has(ticket.Seq) && time.Since(found.at) < retention {
			named[ticket.Seq] = ticket.Turn
		}
	}
	maps.DeleteFunc(named, func(seq uint64, id turn.ID) bool { return erased[id.Conversation()] > seq })
	return named, nil
}

// reportAbandoned reports the turns that are open although the checkpoint has passed them. No scheduler knows of them.
func (s *Store) reportAbandoned(ctx context.Context, log *logSurvey, checkpoint lanes.Checkpoint) error {
	var latest uint64
	for id, entry := range log.open {
		if entry.Plan.Accepted >= checkpoint.Oldest {
			continue
		}
		erased, err := s.erasedOnPurpose(ctx, log, id.Conversation(), entry.Seq)
		if err != nil {
			return err
		}
		if last, _ := s.Last(ctx, id); !erased && last.Seq <= entry.Seq {
			latest = max(latest, entry.Seq)
		}
	}
	if latest == 0 {
		return nil
	}
	text := fmt.Sprintf("the results of turns up to record %d of %s are missing", latest, s.stream(turnArea))
	return s.report(ctx, finding{Text: text, Lost: lanes.Anchor{Seq: latest + 1}})
}

// auditSessions compares the sessions bucket with the states in the log that the checkpoint takes for saved.
func (s *Store) auditSessions(
	ctx context.Context, log *logSurvey, checkpoint lanes.Checkpoint, recovery lanes.Recovery,
) error {
	type savedState struct{ seq, revision uint64 }
	saved := map[turn.ConversationID]savedState{}
	bucket, err := s.survey(ctx, sessionArea, 1, func(found message) {
		stored, err := decode[storedConversation](found, nil)
		if errors.Is(err, lanes.ErrNewer) {
			stored.Seq = log.state.LastSeq + 1
		}
		id := turn.ConversationID(s.tail(sessionArea, found.subject))
		saved[id] = savedState{seq: stored.Seq, revision: found.seq}
	})
	if err != nil {
		return err
	}
	var wrong []turn.ConversationID
	for id, seq := range log.states {
		if seq > checkpoint.Through || saved[id].seq >= seq {
			continue
		}
		// The value may have been replaced during the survey, or have gone with its conversation.
		now, err := decode[storedConversation](s.getLast(ctx, sessionArea, string(id)))
		unusable := errors.Is(err, lanes.ErrAbsent) || errors.Is(err, lanes.ErrMalformed) || err == nil && now.Seq < seq
		if unusable && log.erased[id] != seq && s.CheckStored(ctx, seq) == nil {
			wrong = append(wrong, id)
		}
	}
	if len(wrong) > 0 {
		text := fmt.Sprintf("%s lacked the state of %d conversations at record %d; the log has it",
			s.stream(sessionArea), len(wrong), bucket.state.LastSeq)
		if err := s.report(ctx, finding{Text: text}); err != nil {
			return err
		}
	}
	for id, stored := range saved {
		if log.gaps.has(stored.seq) && log.erased[id] == 0 {
			wrong = append(wrong, id) // Its entry is lost, which the audit of the log has reported.
		}
	}
	// The bucket has a gap for every value that was replaced, so those are looked into only if its count is off.
	var unreadable spans
	if uint64(len(saved)) < bucket.state.Msgs {
		if unreadable, err = s.reportUnreadable(ctx, sessionArea, bucket.gaps); err != nil {
			return err
		}
	}
	if recovery.ReportOnly || len(wrong) == 0 && len(unreadable) == 0 {
		return nil
	}
	if len(unreadable) > 0 {
		if err := s.emptySessions(ctx); err != nil {
			return err
		}
		// The conversations that have a turn to run come first.
		wrong = nil
		for id := range log.open {
			wrong = append(wrong, id.Conversation())
		}
		slices.Sort(wrong)
		wrong = slices.AppendSeq(slices.Compact(wrong), maps.Keys(log.states))
		clear(saved)
	}
	for _, id := range wrong {
		if err := s.rebuildConversation(ctx, id, saved[id].revision); err != nil {
			return err
		}
	}
	s.log.Warn().Msg("rebuilt conversation states from the log")
	return nil
}

// emptySessions removes every conversation state. NATS can neither replace nor remove a single value that fails its
// checksum. The index goes first, so that the schedulers save all states again even if this process dies.
func (s *Store) emptySessions(ctx context.Context) error {
	if err := s.purge(ctx, indexArea, ">", 0); err != nil {
		return err
	}
	return s.requestRemoval(ctx, "PURGE", sessionArea, nil)
}

// auditObjects looks for the pieces that the log's entries list.
func (s *Store) auditObjects(ctx context.Context, log *logSurvey) error {
	objects, err := s.survey(ctx, objectArea, 1, func(message) {})
	if err != nil {
		return err
	}
	var missing []uint64
	for seq, pieces := range log.pieces {
		pieces = slices.DeleteFunc(pieces, func(piece uint64) bool {
			return piece <= objects.state.LastSeq && !objects.gaps.has(piece)
		})
		if len(pieces) == 0 {
			continue
		}
		event, err := s.EventAt(ctx, seq)
		if errors.Is(err, lanes.ErrAbsent) {
			continue
		} else if err != nil {
			return err
		}
		if erased, err := s.erasedOnPurpose(ctx, log, event.ID.Conversation(), seq); err != nil {
			return err
		} else if !erased {
			missing = append(missing, pieces...)
		}
	}
	slices.Sort(missing)
	var bad spans
	for _, seq := range slices.Compact(missing) {
		bad.add(seq, seq)
	}
	return s.reportSpans(ctx, objectArea, bad, "missing or unreadable, so requests, answers or sessions are incomplete")
}
