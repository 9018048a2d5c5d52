package dispatcher

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

const (
	endOfLog = math.MaxInt64
	// searchTime is how long one page may look for turns or conversations that match. The page may then be short.
	searchTime = 500 * time.Millisecond
)

// choose returns the turns of the listing's next page, the position after them, and whether more may follow.
func (l listing) choose(ctx context.Context) (chosen []listed, next position, more bool, _ error) {
	next = l.from
	if next.phase == amongOpen {
		chosen = l.openTurns()
		if len(chosen) > l.candidates {
			return chosen[:l.candidates], chosen[l.candidates-1].after, true, nil
		}
		next = position{phase: amongFinished, seq: endOfLog}
	}
	if l.query.Asking || l.query.State != "" && !l.query.State.Finished() {
		return chosen, next, false, nil
	}
	began, passed := time.Now(), 0
	for row, err := range l.hideOtherPrefixes(ctx, l.rows(ctx, next)) {
		if err != nil {
			return nil, next, false, err
		}
		tooOld := row.At.Before(l.query.Since)
		if tooOld && !l.query.Forward {
			break
		}
		wanted := l.mayShow(row) && !tooOld
		if wanted && len(chosen) == l.candidates {
			return chosen, next, true, nil
		}
		next = position{phase: next.phase, seq: row.Seq, at: row.At}
		if wanted {
			chosen = append(chosen, listed{id: row.ID, after: next})
		} else if passed++; outOfTime(began, passed) {
			return chosen, next, true, nil
		}
	}
	return chosen, next, false, nil
}

// outOfTime reports whether a search that has passed over some rows should end its page. However slow the store is, a
// page gets past a fair number of them.
func outOfTime(began time.Time, passed int) bool {
	return passed > turn.MaxPageTurns && time.Since(began) > searchTime
}

// openTurns returns the newest matching open turns, one more than a page takes if there are that many.
func (l listing) openTurns() []listed {
	if l.query.State.Finished() || l.query.Class != "" {
		return nil
	}
	var chosen []listed
	// The open turns come in no order. To bound the memory, chosen is cut to size whenever it has doubled, and turns
	// no newer than the oldest that was kept are then skipped.
	var oldest uint64
	keepNewest := func() {
		slices.SortFunc(chosen, func(a, b listed) int { return cmp.Compare(b.after.seq, a.after.seq) })
		if len(chosen) > l.candidates {
			chosen = chosen[:l.candidates+1]
			oldest = chosen[l.candidates].after.seq
		}
	}
	_, conversationHash, _ := strings.Cut(string(l.conversation), ".")
	l.service.scheduler.EachOpen(func(open *scheduler.OpenTurn) {
		inRange := oldest < open.Accepted && open.Accepted < l.from.seq
		if !inRange || open.Op == lanes.OpExpire || l.query.Asking && !l.service.awaitsAnswer(open.Header) {
			return
		}
		_, silent := l.service.fleet.Silence(open.Holder)
		otherState := l.query.State != "" && (open.Waiting() || silent) != (l.query.State == turn.Queued)
		otherAccount := l.filter.Account != "" && open.ID.Account() != l.filter.Account
		otherPriority := l.query.Priority == turn.PriorityNormal && open.Batch
		otherConversation := !strings.HasSuffix(string(open.ID.Conversation()), conversationHash)
		if otherState || otherAccount || otherPriority || otherConversation {
			return
		}
		chosen = append(chosen, listed{id: open.ID, after: position{phase: amongOpen, seq: open.Accepted}})
		if len(chosen) > 2*l.candidates {
			keepNewest()
		}
	})
	keepNewest()
	return chosen
}

// rows yields the finished turns beyond a position, in the listing's direction. Some may not match its filter.
// The older rows come from the stored index, and the most recent from the scheduler, which has yet to write them.
// The rows of a single conversation all come from the log.
func (l listing) rows(ctx context.Context, from position) iter.Seq2[lanes.Row, error] {
	return func(yield func(lanes.Row, error) bool) {
		head, recent := l.service.scheduler.Unindexed()
		if l.conversation != "" {
			var err error
			if recent, err = l.service.store.ConversationRows(ctx, l.conversation); err != nil {
				yield(lanes.Row{}, err)
				return
			}
			head = lanes.Checkpoint{}
		}
		if l.query.Forward {
			for row, err := range l.service.store.RowsAfter(ctx, head, from.seq) {
				if !yield(row, err) {
					return
				}
			}
			for _, row := range recent {
				if row.Seq > from.seq && !yield(row, nil) {
					return
				}
			}
			return
		}
		for _, row := range slices.Backward(recent) {
			if row.Seq < from.seq && !yield(row, nil) {
				return
			}
		}
		l.service.store.RowsBefore(ctx, head, l.filter, from.seq)(yield)
	}
}
