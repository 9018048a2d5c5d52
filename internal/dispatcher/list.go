package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	defaultPageTurns = 50
	// pageTextBytes ends a page early, so that a page of long answers stays small.
	pageTextBytes = 1 << 20
)

// listed is a turn that belongs on a page.
type listed struct {
	id turn.ID
	// after is where the next page would start if this turn were the last of its page.
	after position
}

// listing is a checked query.
type listing struct {
	service *Service
	query   turn.Query
	filter  jetstream.RowFilter
	from    position
	// candidates is how many turns are chosen for a page. It exceeds the query's limit if a filter needs their entries.
	candidates int
	// conversation has "*" for its account when every account is listed.
	conversation turn.ConversationID
}

// List returns one page of turns.
func (s *Service) List(ctx context.Context, account string, query turn.Query) (turn.Page, error) {
	listing, err := s.checkQuery(account, query)
	if err != nil {
		return turn.Page{}, err
	}
	return retryValue(ctx, s, func(ctx context.Context) (turn.Page, error) {
		var err error
		if listing.from, err = s.checkHistory(ctx, listing.from); err != nil {
			return turn.Page{}, err
		}
		if err := s.scheduler.Sync(ctx); err != nil {
			return turn.Page{}, err
		}
		turns, next, more, err := listing.choose(ctx)
		if err != nil {
			return turn.Page{}, err
		}
		page := turn.Page{More: more}
		if more || query.Forward {
			page.Next = s.cursorAt(ctx, next)
		}
		err = listing.load(ctx, turns, &page)
		return page, err
	})
}

func (s *Service) checkQuery(account string, query turn.Query) (listing, error) {
	query.Account = cmp.Or(query.Account, account)
	query.Limit = cmp.Or(query.Limit, defaultPageTurns)
	l := listing{service: s, query: query}
	l.filter = jetstream.RowFilter{State: query.State, Class: query.Class, Since: query.Since, Until: query.Until}
	l.candidates = query.Limit
	hasTimes := !query.Since.IsZero() || !query.Until.IsZero()
	if query.Priority != "" || query.User != "" || query.Model != "" || query.Prefix != "" || hasTimes {
		l.candidates = turn.MaxPageTurns
	}
	if query.Account != account {
		if err := operatorOnly(account, "list another account's turns"); err != nil {
			return l, err
		}
	}
	if query.Account != turn.EveryAccount {
		if err := turn.CheckAccount(query.Account); err != nil {
			return l, err
		}
		l.filter.Account = query.Account
	}
	if query.Conversation != "" {
		l.conversation = turn.NewConversationID(query.Account, query.Conversation)
	}
	var err error
	if l.from, err = parsePosition(query); err != nil {
		return l, err
	}
	knownState := query.State == turn.Queued || query.State == turn.Running || query.State.Finished()
	switch {
	case query.Limit < 0 || query.Limit > turn.MaxPageTurns:
		return l, turn.Refuse(turn.CodeInvalid, "limit must be between 1 and %d", turn.MaxPageTurns)
	case query.State != "" && !knownState:
		return l, turn.Refuse(turn.CodeInvalid,
			"state %.40q is not one of queued, running, succeeded, failed and cancelled", query.State)
	case query.Class != "" && !slices.Contains(turn.Classes(), query.Class):
		return l, turn.Refuse(turn.CodeInvalid, "class %.40q is not one of %v", query.Class, turn.Classes())
	case !slices.Contains([]turn.Priority{"", turn.PriorityNormal, turn.PriorityBatch}, query.Priority):
		return l, turn.Refuse(turn.CodeInvalid, "priority %.40q is not normal or batch", query.Priority)
	default:
		return l, nil
	}
}

// matches applies the filters that take a turn's entry, because the index cannot answer them exactly.
func (l listing) matches(t turn.Turn) bool {
	query := l.query
	provider, _ := turn.SplitModel(t.Model)
	return l.inTime(cmp.Or(t.FinishedAt, t.CreatedAt)) && strings.HasPrefix(t.Conversation, query.Prefix) &&
		(query.Priority == "" || query.Priority == cmp.Or(t.Priority, turn.PriorityNormal)) &&
		(!query.Asking || len(t.PendingApprovals()) > 0) &&
		(query.User == "" || query.User == t.User) &&
		(query.Model == "" || query.Model == t.Model || query.Model == provider)
}

// mayShow reports whether a row's turn is worth reading.
func (l listing) mayShow(row lanes.Row) bool {
	return l.filter.Matches(row) && row.Tags.MayMatch(l.query) && (row.FinishedAt.IsZero() || l.inTime(row.FinishedAt))
}

func (l listing) inTime(at time.Time) bool {
	return !at.Before(l.query.Since) && (l.query.Until.IsZero() || at.Before(l.query.Until))
}

// load fills the page with the chosen turns, leaving out those that have changed or gone since they were chosen.
func (l listing) load(ctx context.Context, chosen []listed, page *turn.Page) error {
	page.Turns = []turn.Turn{}
	// A turn that finishes during the listing may have been chosen both as open and as finished.
	shown := map[turn.ID]bool{}
	textBytes := 0
	var entries []lanes.Entry
	for index := range chosen {
		// Entries are read as they are needed, since the page may be full long before the last.
		var err error
		if len(entries) == 0 {
			end := min(index+max(l.query.Limit+1, defaultPageTurns), len(chosen))
			if entries, err = l.readEntries(ctx, chosen[index:end]); err != nil {
				return err
			}
		}
		entry := entries[0]
		entries = entries[1:]
		gone := entry.Turn.ID != chosen[index].id
		if _, silent := l.service.fleet.Silence(entry.Holder); silent {
			entry.Turn.State = turn.Queued
		}
		otherState := l.query.State != "" && entry.Turn.State != l.query.State
		if gone || !l.matches(entry.Turn) || otherState || shown[entry.Turn.ID] {
			continue
		}
		if textBytes > pageTextBytes || len(page.Turns) == l.query.Limit {
			page.Next = l.service.cursorAt(ctx, chosen[index-1].after)
			page.More = true
			break
		}
		next := entry.Turn
		if !l.query.OmitText || entry.Kind != lanes.Finished {
			next, err = l.service.present(ctx, entry)
			if err != nil && !errors.Is(err, lanes.ErrMalformed) {
				return err
			}
		}
		page.Turns = append(page.Turns, next)
		shown[next.ID] = true
		textBytes += listedBytes(next)
	}
	return nil
}

// readEntries returns the last entry of each chosen turn. An entry that has gone or is unreadable is no error.
func (l listing) readEntries(ctx context.Context, chosen []listed) ([]lanes.Entry, error) {
	entries := make([]lanes.Entry, len(chosen))
	var reads errgroup.Group
	reads.SetLimit(callsAtOnce)
	for index, item := range chosen {
		reads.Go(func() (err error) {
			if item.after.phase == amongOpen {
				entries[index], err = l.service.store.Last(ctx, item.id)
			} else {
				entries[index], err = l.service.store.At(ctx, item.after.seq)
			}
			lighten(&entries[index])
			if err != nil || !l.matches(entries[index].Turn) {
				return unlessUnreadable(err)
			}
			return l.service.addReplayedBy(ctx, &entries[index].Turn)
		})
	}
	return entries, reads.Wait()
}
