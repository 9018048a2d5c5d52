package jetstream

import (
	"context"
	"fmt"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Request returns a turn's request, given any of its entries. For a replay whose original has been forgotten it returns
// lanes.ErrAbsent, so that the text reaches no model in the moments before the replay is erased too.
func (s *Store) Request(ctx context.Context, entry lanes.Entry) (request turn.Request, err error) {
	if entry.Turn.ReplayOf != "" {
		if err := s.CheckStored(ctx, entry.Turn.Order); err != nil {
			return request, err
		}
	}
	if entry, err = s.accepted(ctx, entry); err != nil {
		return request, err
	}
	var exact bool
	data, err := s.readPayload(ctx, entry, func(contents *manifest) *part {
		exact = contents.Exact
		return &contents.Request
	})
	if err != nil {
		return request, err
	}
	if turn.Unmarshal(data, &request) != nil {
		return request, fmt.Errorf("the request of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	}
	// The first release dropped an empty contents of fallbacks. A chain of one model shows that there were to be none.
	if !exact && request.Fallbacks == nil && len(entry.Plan.Chain) == 1 {
		request.Fallbacks = []string{}
	}
	return request, nil
}

// LostEmptyFallbacks reports whether a turn's request was stored by the first release, which stored an empty list of
// fallbacks as a missing one.
func (s *Store) LostEmptyFallbacks(ctx context.Context, entry lanes.Entry) (bool, error) {
	entry, err := s.accepted(ctx, entry)
	if err != nil {
		return false, err
	}
	contents, _, err := readManifest(entry)
	return !contents.Exact, err
}

// accepted returns the first entry of an entry's turn. A fork's copy of a turn is a single entry.
func (s *Store) accepted(ctx context.Context, entry lanes.Entry) (lanes.Entry, error) {
	if entry.Kind == lanes.Accepted || isCopy(entry.Turn.ID) {
		return entry, nil
	}
	return s.At(ctx, entry.Plan.Accepted)
}
