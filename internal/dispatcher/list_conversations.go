package dispatcher

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// maxConversationsPerPage bounds how many conversations' names are read for one page, which may then be short.
const maxConversationsPerPage = 1000

// activity is a turn's latest entry in the log. A conversation is listed at the place of its latest activity.
type activity struct {
	id  turn.ID
	seq uint64
}

// Conversations returns one page of conversations, starting with the one that was active last.
func (s *Service) Conversations(
	ctx context.Context, account string, query turn.ConversationQuery,
) (turn.ConversationPage, error) {
	listing, err := s.checkQuery(account, turn.Query{Account: query.Account, Cursor: query.Cursor, Limit: query.Limit})
	if err != nil {
		return turn.ConversationPage{}, err
	}
	return retryValue(ctx, s, func(ctx context.Context) (turn.ConversationPage, error) {
		if err := s.scheduler.Sync(ctx); err != nil {
			return turn.ConversationPage{}, err
		}
		return listing.conversations(ctx, query.Prefix)
	})
}

func (l listing) conversations(ctx context.Context, prefix string) (turn.ConversationPage, error) {
	page := turn.ConversationPage{Conversations: []turn.Conversation{}}
	seen := map[turn.ConversationID]bool{}
	next := position{phase: amongFinished, seq: l.from.seq}
	looked := 0
	for latest, err := range l.activities(ctx) {
		if err != nil {
			return page, err
		}
		looked++
		var found *turn.Conversation
		if !seen[latest.id.Conversation()] {
			seen[latest.id.Conversation()] = true
			if found, err = l.conversationAt(ctx, latest, prefix); err != nil {
				return page, err
			}
		}
		pageOverflows := found != nil && len(page.Conversations) == l.query.Limit
		if pageOverflows || looked > maxRowsPerPage || len(seen) > maxConversationsPerPage {
			page.Next, page.More = next.String(), true
			break
		}
		if found != nil {
			page.Conversations = append(page.Conversations, *found)
		}
		next.seq = latest.seq
	}
	return page, nil
}

// activities yields the open and the finished turns before the listing's cursor as one series, latest first.
func (l listing) activities(ctx context.Context) iter.Seq2[activity, error] {
	return func(yield func(activity, error) bool) {
		open := l.openActivities()
		for row, err := range l.rows(ctx, l.from) {
			if err != nil {
				yield(activity{}, err)
				return
			}
			for ; len(open) > 0 && open[0].seq > row.Seq; open = open[1:] {
				if !yield(open[0], nil) {
					return
				}
			}
			if l.filter.Matches(row) && !row.Erases && !yield(activity{row.ID, row.Seq}, nil) {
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
			activities = append(activities, activity{open.ID, open.Seq})
		}
	})
	slices.SortFunc(activities, func(a, b activity) int { return cmp.Compare(b.seq, a.seq) })
	return activities
}

// conversationAt describes the conversation of an activity. It returns nil if the conversation is forgotten or about to
// be, if its name lacks the prefix, or if it belongs on an earlier page.
func (l listing) conversationAt(ctx context.Context, latest activity, prefix string) (*turn.Conversation, error) {
	entry, err := l.service.store.At(ctx, latest.seq)
	if err != nil {
		return nil, unlessUnreadable(err)
	}
	last, id := entry.Turn, latest.id.Conversation()
	forgotten := last.ID != latest.id || last.Conversation == "" || l.service.scheduler.ErasesAfter(id, last.Order)
	if forgotten || !strings.HasPrefix(last.Conversation, prefix) {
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
	later := lanes.Entry{Seq: l.from.seq - 1}
	for {
		var err error
		if later, err = l.service.store.Next(ctx, id, later.Seq); err != nil {
			return false, unlessUnreadable(err)
		}
		if !later.Op.Erases() {
			return true, nil
		}
	}
}
