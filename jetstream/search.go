package jetstream

import (
	"context"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// MatchingIDs returns, sorted, the ids of an account's turns that match a checked prefix. The account may be "*", for
// any. It reads only the server's list of subjects, and no entry.
func (s *Store) MatchingIDs(ctx context.Context, account string, prefix turn.IDPrefix) ([]turn.ID, error) {
	filter := []string{account, "*", "*"}
	tokens := strings.Split(string(prefix), ".")
	copy(filter, tokens[:len(tokens)-1]) // Each token before the last is whole, and so narrows the list.
	if account != turn.EveryAccount && filter[0] != account {
		return nil, nil
	}
	stream, err := s.open(ctx, turnArea)
	if err != nil {
		return nil, err
	}
	subjects, err := subjectsOf(ctx, stream, s.subject(turnArea, strings.Join(filter, ".")))
	var ids []turn.ID
	for _, subject := range subjects {
		if id := turn.ID(s.tail(turnArea, subject)); prefix.Matches(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}
