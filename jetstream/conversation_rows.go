package jetstream

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// rowsAtOnce is how many rows of a conversation are read in parallel.
const rowsAtOnce = 8

// conversationRows keeps the rows of the conversations that were listed last, oldest first. A finished turn does not
// change, so the next page of a listing, or the console's next look, reads only the turns that are new.
var conversationRows = sharedReads[[]lanes.Row]{most: 16}

// ConversationRows returns the rows of a conversation's finished turns, oldest first. It reads the log, since the index
// drops the old rows of a conversation that goes on. The account in the id may be "*", for any account.
//
// Each turn is read by its own subject. With a wildcard the server would go through every file of the log from the
// conversation's first turn on, and take no write meanwhile.
func (s *Store) ConversationRows(ctx context.Context, conversation turn.ConversationID) (rows []lanes.Row, _ error) {
	err := conversationRows.use(ctx, readKey{store: s, id: turn.ID(conversation)}, func(kept *[]lanes.Row) (err error) {
		if rows, err = s.updateRows(ctx, conversation, *kept); errors.Is(err, lanes.ErrOtherHistory) {
			rows, err = s.updateRows(ctx, conversation, nil)
		}
		*kept = rows
		return err
	})
	return slices.Clone(rows), err
}

// updateRows adds the conversation's new rows to the known ones. It returns lanes.ErrOtherHistory if those may no
// longer hold.
func (s *Store) updateRows(
	ctx context.Context, conversation turn.ConversationID, known []lanes.Row,
) ([]lanes.Row, error) {
	ids, end, err := s.turnIDs(ctx, conversation)
	if err != nil {
		return nil, err
	}
	for _, row := range known {
		if !ids[row.ID] {
			return nil, lanes.ErrOtherHistory
		}
		delete(ids, row.ID)
	}
	added, err := s.readRows(ctx, slices.Collect(maps.Keys(ids)), end)
	if err == nil && len(known) > 0 {
		last := known[len(known)-1]
		err = s.CheckAnchor(ctx, lanes.Anchor{Seq: last.Seq, At: last.At})
		// After a forget, the same ids may name new turns.
		if slices.ContainsFunc(added, func(row lanes.Row) bool { return row.Erases }) {
			err = lanes.ErrOtherHistory
		}
	}
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(slices.Values(slices.Concat(known, added)), func(a, b lanes.Row) int {
		return cmp.Compare(a.Seq, b.Seq)
	}), nil
}

// turnIDs returns the ids of a conversation's turns, among them all that have a record up to the sequence end. It reads
// only the server's list of subjects.
func (s *Store) turnIDs(
	ctx context.Context, conversation turn.ConversationID,
) (ids map[turn.ID]bool, end uint64, _ error) {
	stream, err := s.open(ctx, turnArea)
	if err != nil {
		return nil, 0, err
	}
	subjects, err := subjectsOf(ctx, stream, s.subject(turnArea, turnsOf(conversation)))
	ids = make(map[turn.ID]bool, len(subjects))
	for _, subject := range subjects {
		ids[turn.ID(s.tail(turnArea, subject))] = true
	}
	// The end comes from the same answer as the subjects, so the two agree even if a replica that lags gave it.
	return ids, stream.CachedInfo().State.LastSeq, err
}

// readRows returns the rows of those turns that had finished by the sequence end. The turns are read at different
// moments, so a later row could take a listing's cursor past a turn that was read just before it finished.
func (s *Store) readRows(ctx context.Context, ids []turn.ID, end uint64) ([]lanes.Row, error) {
	rows := make([]lanes.Row, len(ids))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(rowsAtOnce)
	for index, id := range ids {
		reads.Go(func() error {
			event, err := s.lastEvent(ctx, id)
			if event.Kind == lanes.Finished && event.Seq <= end {
				rows[index] = event.Row()
			}
			return err
		})
	}
	err := reads.Wait()
	return slices.DeleteFunc(rows, func(row lanes.Row) bool { return row.Seq == 0 }), err
}

// lastEvent returns the last event of a turn that can be read, or an empty one.
func (s *Store) lastEvent(ctx context.Context, id turn.ID) (last lanes.LogEvent, _ error) {
	found, err := s.getLast(ctx, turnArea, string(id))
	if errors.Is(err, lanes.ErrAbsent) {
		return last, nil
	} else if err != nil {
		return last, err
	}
	if event, err := s.logEvent(found); err == nil {
		return event, nil
	}
	for found, err := range s.walk(ctx, turnArea, string(id), 0) {
		if err != nil {
			return last, err
		}
		if event, err := s.logEvent(found); err == nil {
			last = event
		}
	}
	return last, nil
}
