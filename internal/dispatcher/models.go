package dispatcher

import (
	"context"
	"slices"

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
		catalog.Models[index].State = s.modelState(lanes.RouteTo(model.Ref))
	}
	return catalog, nil
}

// HearFleet reads the stored heartbeats. A worker that has just started is then known, even if the message that tells
// of it is still on its way.
func (s *Service) HearFleet(ctx context.Context) error {
	return s.retry(ctx, func(ctx context.Context) error { return s.store.Roll(ctx, s.id, s.fleet.Hear) })
}

func (s *Service) modelState(route lanes.Route) turn.ModelState {
	availability := s.fleet.Availability(route)
	isLoggedIn := func(worker turn.Member) bool {
		return slices.ContainsFunc(worker.Offers, func(offer turn.Offer) bool {
			return offer.Provider == route.Provider && !offer.NoLogin
		})
	}
	switch {
	case s.store.Lane(route.Provider).Paused:
		return turn.ModelPaused
	case slices.ContainsFunc(availability.Ready, isLoggedIn):
		return turn.ModelReady
	case availability.Cooling != nil:
		return turn.ModelCooling
	case availability.Checking && availability.Withdrawn == "":
		return turn.ModelChecking
	case len(availability.Ready) > 0:
		return turn.ModelNoLogin
	default:
		return turn.ModelUnavailable
	}
}
