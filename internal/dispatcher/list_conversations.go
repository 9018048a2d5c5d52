package dispatcher

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// activity is a turn's latest entry in the log. A conversation is listed at the place of its latest activity.
type activity struct {
	id  turn.ID
	seq uint64
	// hidden says that the activity is known not to list its conversation.
	hidden bool
}

// Conversations returns one page of conversations, starting with the one that was active last.
func (s *Service) Conversations(
	ctx context.Context, account string, query turn.ConversationQuery,
) (turn.ConversationPage, error) {
	listing, err := s.checkQuery(account, turn.Query{
		Account: query.Account, Prefix: query.Prefix, Cursor: query.Cursor, Limit: query.Limit,
	})
	if err != nil {
		return turn.ConversationPage{}, err
	}
	return retryValue(ctx, s, func(ctx context.Context) (turn.ConversationPage, error) {
		if err := s.scheduler.Sync(ctx); err != nil {
			return turn.ConversationPage{}, err
		}
		return listing.conversations(ctx)
	})
}

func (l listing) conversations(ctx context.Context) (turn.ConversationPage, error) {
	page := turn.ConversationPage{Conversations: []turn.Conversation{}}
	seen := map[turn.ConversationID]bool{}
	next := position{phase: amongFinished, seq: l.from.seq}
	began, passed := time.Now(), 0
	// One conversation more than the page takes shows that another page follows.
	missing := func() int { return max(l.query.Limit+1-len(page.Conversations), callsAtOnce) }
	for batch, err := range inBatches(l.activities(ctx), missing) {
		if err != nil {
			return page, err
		}
		described, err := l.describeUnseen(ctx, batch, seen)
		if err != nil {
			return page, err
		}
		for index, found := range described {
			if found != nil && len(page.Conversations) == l.query.Limit {
				page.Next, page.More = next.String(), true
				return page, nil
			} else if found != nil {
				page.Conversations = append(page.Conversations, *found)
			} else {
				passed++
			}
			next.seq = batch[index].seq
		}
		if outOfTime(began, passed) {
			page.Next, page.More = next.String(), true
			break
		}
	}
	return page, nil
}

// describeUnseen calls conversationAt for each activity that is the first of its conversation, and adds those to seen.
func (l listing) describeUnseen(
	ctx context.Context, activities []activity, seen map[turn.ConversationID]bool,
) ([]*turn.Conversation, error) {
	described := make([]*turn.Conversation, len(activities))
	var reads errgroup.Group
	reads.SetLimit(callsAtOnce)
	for index, latest := range activities {
		if id := latest.id.Conversation(); !latest.hidden && !seen[id] {
			seen[id] = true
			reads.Go(func() (err error) {
				described[index], err = l.conversationAt(ctx, latest)
				return err
			})
		}
	}
	return described, reads.Wait()
}

// activities yields the open and the finished turns before the listing's cursor as one series, latest first.
func (l listing) activities(ctx context.Context) iter.Seq2[activity, error] {
	return func(yield func(activity, error) bool) {
		open := l.openActivities()
		for row, err := range l.hideOtherPrefixes(ctx, l.rows(ctx, l.from)) {
			if err != nil {
				yield(activity{}, err)
				return
			}
			for ; len(open) > 0 && open[0].seq > row.Seq; open = open[1:] {
				if !yield(open[0], nil) {
					return
				}
			}
			if !yield(activity{id: row.ID, seq: row.Seq, hidden: !l.filter.Matches(row) || row.Erases}, nil) {
				return
			}
		}
		for _, latest := range open {
			if !yield(latest, nil) {
				return
			}
		}
	}
}

func (l listing) openActivities() (activities []activity) {
	l.service.scheduler.EachOpen(func(open *scheduler.OpenTurn) {
		inAccount := l.filter.Account == "" || open.ID.Account() == l.filter.Account
		if inAccount && open.Seq < l.from.seq && !open.Op.Erases() {
			activities = append(activities, activity{id: open.ID, seq: open.Seq})
		}
	})
	slices.SortFunc(activities, func(a, b activity) int { return cmp.Compare(b.seq, a.seq) })
	return activities
}

// conversationAt describes the conversation of an activity. It returns nil if the conversation is forgotten or about to
// be, if its name lacks the prefix, or if it belongs on an earlier page.
func (l listing) conversationAt(ctx context.Context, latest activity) (*turn.Conversation, error) {
	entry, err := l.service.store.At(ctx, latest.seq)
	if err != nil {
		return nil, unlessUnreadable(err)
	}
	last, id := entry.Turn, latest.id.Conversation()
	forgotten := last.ID != latest.id || last.Conversation == "" || l.service.scheduler.ErasesAfter(id, last.Order)
	if forgotten || !strings.HasPrefix(last.Conversation, l.query.Prefix) {
		return nil, nil
	}
	if earlier, err := l.isOnEarlierPage(ctx, id); err != nil || earlier {
		return nil, err
	}
	turns, err := l.service.store.CountTurns(ctx, id)
	activeAt := slices.MaxFunc([]time.Time{last.CreatedAt, last.StartedAt, last.FinishedAt}, time.Time.Compare)
	return &turn.Conversation{
		Account: last.ID.Account(), Name: last.Conversation, Turns: turns, LastTurn: last.ID, LastActiveAt: activeAt,
	}, err
}

// isOnEarlierPage reports whether a conversation has been active at or after the listing's cursor.
func (l listing) isOnEarlierPage(ctx context.Context, id turn.ConversationID) (bool, error) {
	if l.from.seq == endOfLog {
		return false, nil
	}
	// The server finds a conversation's last entry at once, and its next one only by reading all that lies between.
	latest, err := l.service.store.Latest(ctx, id)
	switch {
	case err != nil || latest.Seq < l.from.seq:
		return false, unlessUnreadable(err)
	case latest.Kind != "" && !latest.Op.Erases():
		return true, nil
	}
	later := lanes.Entry{Seq: l.from.seq - 1}
	for {
		if later, err = l.service.store.Next(ctx, id, later.Seq); err != nil {
			return false, unlessUnreadable(err)
		}
		if !later.Op.Erases() {
			return true, nil
		}
	}
}
