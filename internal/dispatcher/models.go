package dispatcher

import (
	"context"

	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Models returns what the account may ask for.
func (s *Service) Models(_ context.Context, account string) (turn.Catalog, error) {
	if err := turn.CheckAccount(account); err != nil {
		return turn.Catalog{}, err
	}
	catalog := policy.Catalog(s.Config(), account)
	for index, model := range catalog.Models {
		provider, _ := turn.SplitModel(model.Ref)
		availability := s.fleet.Availability(lanes.Route{Provider: provider})
		readySoon := availability.Cooling != nil || availability.Checking
		catalog.Models[index].Offered = len(availability.Ready) > 0 || readySoon
	}
	return catalog, nil
}
