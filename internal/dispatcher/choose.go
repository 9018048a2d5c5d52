package dispatcher

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

const (
	endOfLog = math.MaxInt64
	// forwardRows bounds how many rows one page of a forward listing looks through.
	forwardRows = 20_000
)

// choose returns the turns of the listing's next page, the position after them, and whether more may follow.
func (l listing) choose(ctx context.Context) (chosen []listed, next position, more bool, _ error) {
	next = l.from
	if next.phase == amongOpen {
		if chosen = l.openTurns(); len(chosen) > l.query.Limit {
			return chosen[:l.query.Limit], chosen[l.query.Limit-1].past, true, nil
		}
		next = position{amongFinished, endOfLog}
	}
	if l.query.State != "" && !l.query.State.Finished() {
		return chosen, next, false, nil
	}
	looked := 0
	for row, err := range l.rows(ctx, next) {
		if err != nil {
			return nil, next, false, err
		}
		tooOld := row.At.Before(l.query.Since)
		if tooOld && !l.query.Forward {
			break
		}
		wanted := l.filter.Matches(row) && !tooOld
		if looked++; wanted && len(chosen) == l.query.Limit || looked > forwardRows {
			return chosen, next, true, nil
		}
		if next.seq = row.Seq; wanted {
			chosen = append(chosen, listed{id: row.ID, past: next})
		}
	}
	return chosen, next, false, nil
}

// openTurns returns the newest matching open turns, one more than a page takes if there are that many.
func (l listing) openTurns() []listed {
	if l.query.State.Finished() || l.query.Class != "" {
		return nil
	}
	var chosen []listed
	oldest := uint64(0)
	keepNewest := func() {
		slices.SortFunc(chosen, func(a, b listed) int { return cmp.Compare(b.past.seq, a.past.seq) })
		if len(chosen) > l.query.Limit {
			chosen = chosen[:l.query.Limit+1]
			oldest = chosen[l.query.Limit].past.seq
		}
	}
	_, conversationHash, _ := strings.Cut(string(l.conversation), ".")
	l.releaser.EachOpen(func(open *scheduler.OpenTurn) {
		if open.Accepted <= oldest || open.Accepted >= l.from.seq || open.Op == lanes.OpExpire ||
			l.query.State != "" && open.Waiting() != (l.query.State == turn.Queued) ||
			l.filter.Account != "" && open.ID.Account() != l.filter.Account ||
			!strings.HasSuffix(string(open.ID.Conversation()), conversationHash) {
			return
		}
		if chosen = append(chosen, listed{id: open.ID, past: position{amongOpen, open.Accepted}}); len(chosen) > 2*l.query.Limit {
			keepNewest()
		}
	})
	keepNewest()
	return chosen
}

// rows yields the finished turns beyond a position, in the listing's direction. Some may not match its filter.
func (l listing) rows(ctx context.Context, from position) iter.Seq2[lanes.Row, error] {
	return func(yield func(lanes.Row, error) bool) {
		head, recent := l.releaser.Unindexed()
		if l.conversation != "" {
			var err error
			if recent, err = l.store.ConversationRows(ctx, l.conversation); err != nil {
				yield(lanes.Row{}, err)
				return
			}
			head = lanes.Checkpoint{}
		}
		if l.query.Forward {
			for row, err := range l.store.RowsAfter(ctx, head, from.seq) {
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
		l.store.RowsBefore(ctx, head, l.filter, from.seq)(yield)
	}
}
