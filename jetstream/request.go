package jetstream

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Request returns the request of the turn that any entry belongs to. That of a replay whose original was forgotten is
// lanes.ErrAbsent, so it reaches no model in the moments before it is erased too.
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
	data, err := s.readPayload(ctx, entry, func(list *manifest) *part {
		exact = list.Exact
		return &list.Request
	})
	if err != nil {
		return request, err
	}
	if json.Unmarshal(data, &request) != nil {
		return request, fmt.Errorf("the request of %s: %w", entry.Turn.ID, lanes.ErrMalformed)
	}
	// Where the request cannot tell, its chain shows that it was to stay on one model.
	if !exact && request.Fallbacks == nil && len(entry.Plan.Chain) == 1 {
		request.Fallbacks = []string{}
	}
	return request, nil
}

// LostEmptyFallbacks reports whether an entry's turn was stored by a release that took empty fallbacks for none given.
func (s *Store) LostEmptyFallbacks(ctx context.Context, entry lanes.Entry) (bool, error) {
	entry, err := s.accepted(ctx, entry)
	if err != nil {
		return false, err
	}
	list, _, err := readManifest(entry)
	return !list.Exact, err
}

// accepted returns the first entry of an entry's turn.
func (s *Store) accepted(ctx context.Context, entry lanes.Entry) (lanes.Entry, error) {
	if entry.Kind == lanes.Accepted {
		return entry, nil
	}
	return s.At(ctx, entry.Plan.Accepted)
}
