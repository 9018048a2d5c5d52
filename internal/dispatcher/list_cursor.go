package dispatcher

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// phase is a stage of a listing. Its value is the first letter of a cursor.
type phase byte

// A listing goes through the open turns and then the finished ones, each newest first. A forward listing has only the
// finished turns, oldest first.
const (
	amongOpen     phase = 'o'
	amongFinished phase = 'f'
	goingForward  phase = 'a'
)

// position is a listing's cursor: a phase, and a log sequence within it.
type position struct {
	phase phase
	seq   uint64
	// at is when the entry at seq was stored, which ties a forward cursor to one history of the log. The first
	// release's cursors lack it.
	at time.Time
	// finishedAt is when the entry says that its turn finished, which unlike at is the same after a restore.
	finishedAt time.Time
}

func (p position) String() string {
	text := string(rune(p.phase)) + strconv.FormatUint(p.seq, 10)
	for _, stamp := range []time.Time{p.at, p.finishedAt} {
		if p.phase != goingForward || stamp.IsZero() {
			break
		}
		text += "-" + strconv.FormatInt(stamp.UnixNano(), 36)
	}
	return text
}

// parsePosition returns where a query's page starts.
func parsePosition(query turn.Query) (position, error) {
	switch {
	case query.Cursor == "" && query.Forward:
		return position{phase: goingForward}, nil
	case query.Cursor == "":
		return position{phase: amongOpen, seq: endOfLog}, nil
	}
	given := position{phase: phase(query.Cursor[0])}
	fits := given.phase == amongOpen || given.phase == amongFinished
	if query.Forward {
		fits = given.phase == goingForward
	}
	parts := strings.Split(query.Cursor[1:], "-")
	var err error
	given.seq, err = strconv.ParseUint(parts[0], 10, 63)
	fits = fits && err == nil && (len(parts) == 1 || query.Forward && len(parts) <= 3)
	for index, stamp := range []*time.Time{&given.at, &given.finishedAt} {
		if index+1 < len(parts) {
			nanoseconds, err := strconv.ParseInt(parts[index+1], 36, 64)
			fits = fits && err == nil
			*stamp = time.Unix(0, nanoseconds)
		}
	}
	if !fits {
		return position{}, turn.Refuse(turn.CodeInvalid,
			"%.40q is not a cursor of this listing; pass the next of the page before", query.Cursor)
	}
	return given, nil
}

// cursorAt returns the cursor to hand out for a position.
func (s *Service) cursorAt(ctx context.Context, next position) string {
	if next.phase == goingForward && next.seq > 0 && next.finishedAt.IsZero() {
		entry, _ := s.store.At(ctx, next.seq) // The cursor of an erased turn goes without the time.
		next.finishedAt = entry.Turn.FinishedAt
	}
	return next.String()
}

// checkHistory refuses a forward cursor from another history of the log, which would skip the turns that have taken
// the places before it. It returns the cursor with its time, if it had none.
func (s *Service) checkHistory(ctx context.Context, cursor position) (position, error) {
	if cursor.phase != goingForward || cursor.seq == 0 {
		return cursor, nil
	}
	err := s.store.CheckCopiedAnchor(ctx, lanes.Anchor{Seq: cursor.seq, At: cursor.at}, cursor.finishedAt)
	if err == nil && cursor.at.IsZero() {
		// All that can be known of such a cursor is that it was at a finished entry.
		var event lanes.LogEvent
		event, err = s.store.EventAt(ctx, cursor.seq)
		cursor.at = event.At
		if errors.Is(err, lanes.ErrAbsent) {
			err = nil
		} else if event.Kind != "" && event.Kind != lanes.Finished {
			err = lanes.ErrOtherHistory
		}
	}
	if errors.Is(err, lanes.ErrOtherHistory) {
		err = turn.Refuse(turn.CodeInvalid, "the cursor is from another history of the store, as after a restore; "+
			"list again without a cursor, and skip the turns that you have handled already")
	}
	return cursor, err
}
