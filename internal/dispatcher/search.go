package dispatcher

import (
	"cmp"
	"context"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Search returns up to turn.MaxMatches turns whose ids match a prefix, without their text. It covers the caller's own
// turns, or for the operator everyone's.
func (s *Service) Search(ctx context.Context, account string, search turn.Search) (turn.Page, error) {
	if err := cmp.Or(turn.CheckAccount(account), search.Prefix.Check()); err != nil {
		return turn.Page{}, err
	}
	if account == turn.Operator {
		account = turn.EveryAccount
	}
	return retryValue(ctx, s, func(ctx context.Context) (turn.Page, error) {
		page := turn.Page{Turns: []turn.Turn{}}
		ids, err := s.store.MatchingIDs(ctx, account, search.Prefix)
		if err != nil {
			return page, err
		}
		for _, id := range ids {
			if page.More = len(page.Turns) == turn.MaxMatches; page.More {
				break
			}
			entry, err := s.store.Last(ctx, id)
			switch {
			case unlessUnreadable(err) != nil:
				return page, err
			case err != nil: // The turn still counts, or the prefix would pass for another turn's alone.
				page.Turns = append(page.Turns, turn.Turn{ID: id, Account: id.Account()})
			case entry.Op != lanes.OpExpire:
				lighten(&entry)
				entry.Turn.Text = ""
				page.Turns = append(page.Turns, entry.Turn)
			}
		}
		return page, nil
	})
}
