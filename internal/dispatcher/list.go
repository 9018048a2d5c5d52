package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	defaultPageTurns = 50
	// pageTextBytes ends a page early, so that a page of long answers stays small.
	pageTextBytes = 1 << 20
	loadWidth     = 8
)

// position is a listing's cursor: a phase, and a log sequence within it.
type position struct {
	phase byte
	seq   uint64
}

const (
	amongOpen     = 'o'
	amongFinished = 'f'
	goingForward  = 'a'
)

func (p position) String() string { return string(p.phase) + strconv.FormatUint(p.seq, 10) }

// listed is a turn that belongs on a page, with the cursor that leads past it.
type listed struct {
	id   turn.ID
	past position
}

// listing is a checked query.
type listing struct {
	*Service
	query  turn.Query
	filter jetstream.RowFilter
	from   position
	// conversation has "*" for its account when every account is listed.
	conversation turn.ConversationID
}

// List returns one page of turns.
func (s *Service) List(ctx context.Context, account string, query turn.Query) (turn.Page, error) {
	listing, err := s.checkQuery(account, query)
	if err != nil {
		return turn.Page{}, err
	}
	return persist(ctx, s, func(ctx context.Context) (turn.Page, error) {
		if err := s.releaser.Sync(ctx); err != nil {
			return turn.Page{}, err
		}
		turns, next, more, err := listing.choose(ctx)
		if err != nil {
			return turn.Page{}, err
		}
		page := turn.Page{More: more}
		if more || query.Forward {
			page.Next = next.String()
		}
		return page, listing.load(ctx, turns, &page)
	})
}

func (s *Service) checkQuery(account string, query turn.Query) (listing, error) {
	query.Account, query.Limit = cmp.Or(query.Account, account), cmp.Or(query.Limit, defaultPageTurns)
	l := listing{Service: s, query: query, filter: jetstream.RowFilter{State: query.State, Class: query.Class}, from: position{amongOpen, endOfLog}}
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
	phases := []byte{amongOpen, amongFinished}
	if query.Forward {
		phases, l.from = []byte{goingForward}, position{goingForward, 0}
	}
	if query.Cursor != "" {
		seq, err := strconv.ParseUint(query.Cursor[1:], 10, 63)
		if l.from = (position{query.Cursor[0], seq}); err != nil || !slices.Contains(phases, l.from.phase) {
			return l, turn.Refuse(turn.CodeInvalid, "%.40q is not a cursor of this listing; pass the next of the page before", query.Cursor)
		}
	}
	switch state := query.State; {
	case query.Limit < 0 || query.Limit > turn.MaxPageTurns:
		return l, turn.Refuse(turn.CodeInvalid, "limit must be between 1 and %d", turn.MaxPageTurns)
	case state != "" && state != turn.Queued && state != turn.Running && !state.Finished():
		return l, turn.Refuse(turn.CodeInvalid, "state %.40q is not one of queued, running, succeeded, failed and cancelled", state)
	case query.Class != "" && !slices.Contains(turn.Classes(), query.Class):
		return l, turn.Refuse(turn.CodeInvalid, "class %.40q is not one of %v", query.Class, turn.Classes())
	default:
		return l, nil
	}
}

// load fills the page with the chosen turns, leaving out those that have changed or gone meanwhile.
func (l listing) load(ctx context.Context, chosen []listed, page *turn.Page) error {
	entries := make([]lanes.Entry, len(chosen))
	var loads errgroup.Group
	loads.SetLimit(loadWidth)
	for index, item := range chosen {
		loads.Go(func() (err error) {
			if item.past.phase == amongOpen {
				entries[index], err = l.store.Last(ctx, item.id)
			} else {
				entries[index], err = l.store.At(ctx, item.past.seq)
			}
			if errors.Is(err, lanes.ErrAbsent) || errors.Is(err, lanes.ErrMalformed) || errors.Is(err, lanes.ErrNewer) {
				return nil
			}
			return err
		})
	}
	if err := loads.Wait(); err != nil {
		return err
	}
	page.Turns = []turn.Turn{}
	shown, textBytes := map[turn.ID]bool{}, 0
	for index, entry := range entries {
		tooOld := entry.Kind != lanes.Finished && entry.Turn.CreatedAt.Before(l.query.Since)
		if entry.Turn.ID != chosen[index].id || shown[entry.Turn.ID] || tooOld || l.query.State != "" && entry.Turn.State != l.query.State {
			continue
		}
		if textBytes > pageTextBytes {
			page.Next, page.More = chosen[index-1].past.String(), true
			break
		}
		listed := entry.Turn
		if !l.query.Brief || entry.Kind != lanes.Finished {
			var err error
			if listed, err = l.present(ctx, entry); err != nil && !errors.Is(err, lanes.ErrMalformed) {
				return err
			}
		}
		page.Turns, shown[listed.ID] = append(page.Turns, listed), true
		textBytes += len(listed.Text) + len(listed.LastMessage)
	}
	return nil
}
