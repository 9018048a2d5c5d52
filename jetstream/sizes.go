package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/turn"
)

const (
	// leastStorage is the smallest store that is of any use.
	leastStorage = 64 << 20
	// budgetFactor makes the log's share, and that of the objects, hold a full store with room to spare.
	budgetFactor = 4
	// spareConsumers lets a dispatcher follow the log while the consumer of its earlier run has yet to expire.
	spareConsumers = 2
)

// streamShares has each file stream's percentage of the budget, for an account that requires max_bytes.
// One percent stays free, since NATS refuses to update a stream of an account that has nothing left.
var streamShares = map[area]int64{
	turnArea: 33, objectArea: 33, transferArea: 11, preludeArea: 7, sessionArea: 4,
	indexArea: 3, keyArea: 2, laneArea: 2, hintArea: 2, heartbeatArea: 1, countArea: 1,
}

var errTooLittleStorage = fmt.Errorf("there are less than %d MiB of file storage for each replica", leastStorage>>20)

// allowance is what the account lets one replica of the store have.
type allowance struct {
	limits natsjs.AccountLimits
	// budget is the bytes to share out among the file streams. It is 0 unless the account requires max_bytes.
	budget int64
}

// allowance reads the account's limits, and refuses those that are too low.
func (s *Store) allowance(ctx context.Context, layout Layout) (allowance, error) {
	account, err := s.api.AccountInfo(ctx)
	if err != nil {
		return allowance{}, fmt.Errorf("read the account's limits: %w", err)
	}
	// A plain limit counts every replica. A tier has the limits for one number of replicas, and counts only one.
	tier, counted := account.Tier, int64(layout.Replicas)
	if len(account.Tiers) > 0 {
		var found bool
		if tier, found = account.Tiers["R"+strconv.Itoa(layout.Replicas)]; !found {
			return allowance{}, unsuitablef("NATS is unsuitable: the account has no tier for %d replicas; "+
				"add one, or set TURNPIKE_REPLICAS to a number that it has", layout.Replicas)
		}
		counted = 1
	}
	allowed := allowance{limits: tier.Limits}
	if most := tier.Limits.MaxConsumers; most > 0 && most < max(layout.Lanes, spareConsumers) {
		return allowed, unsuitablef("NATS is unsuitable: the account allows %d consumers, and Turnpike has %d lanes; "+
			"raise max_consumers in the account", most, layout.Lanes)
	}
	if most := tier.Limits.MaxStreams; most > 0 && most <= len(streamShares) {
		return allowed, &natsjs.APIError{ErrorCode: codeTooManyStreams, Description: "too few streams are allowed"}
	}
	if tier.Limits.MaxStore >= 0 && tier.Limits.MaxStore/counted < leastStorage {
		return allowed, errTooLittleStorage
	}
	if !tier.Limits.MaxBytesRequired {
		return allowed, nil
	}
	const largestStore = 1 << 50 // This keeps the product from overflowing.
	wanted := min(cmp.Or(layout.StoreBytes, turn.DefaultLimits().StoreBytes), largestStore)
	allowed.budget = max(budgetFactor*wanted, leastStorage)
	if tier.Limits.MaxStore > 0 {
		allowed.budget = min(allowed.budget, tier.Limits.MaxStore/counted)
	}
	return allowed, nil
}

// fit gives a stream the size that the account asks for.
func (a allowance) fit(area area, config natsjs.StreamConfig) natsjs.StreamConfig {
	if share := a.budget / 100 * streamShares[area]; share > 0 {
		config.MaxBytes = min(share, cmp.Or(config.MaxBytes, share))
		if area != hintArea && area != heartbeatArea {
			config.Discard = natsjs.DiscardNew // A full stream must not drop a ticket or a key to make room.
		}
	}
	most := a.limits.StoreMaxStreamBytes
	if config.Storage == natsjs.MemoryStorage {
		most = a.limits.MemoryMaxStreamBytes
	}
	if most > 0 {
		config.MaxBytes = min(config.MaxBytes, most)
	}
	return config
}

// availableBudget returns as much of the budget as the servers and the account have room for. Only a refusal tells
// that. It is asked for with one trial stream, because a cluster may promise several streams more than it has, and then
// refuses even to make them smaller.
func (s *Store) availableBudget(ctx context.Context, replicas int, allowed allowance) (int64, error) {
	// For a moment a cluster still counts the trial stream, so a second search would find too little.
	if found := s.foundBudget.Load(); found > 0 {
		return found, nil
	}
	var held int64
	for area := range streamShares {
		info, err := s.info(ctx, area)
		if err == nil && info.Config.Replicas >= replicas {
			held += max(info.Config.MaxBytes, 0)
		} else if err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
			return 0, err
		}
	}
	for budget := allowed.budget; budget > held; budget = max(budget/4*3, leastStorage) {
		trial := natsjs.StreamConfig{Replicas: replicas, MaxBytes: budget - held}
		if most := allowed.limits.StoreMaxStreamBytes; most > 0 {
			trial.MaxBytes = min(trial.MaxBytes, most)
		}
		err := s.tryStream(ctx, trial)
		switch {
		case err == nil, codeOf(err) == codeTooManyStreams:
			s.foundBudget.Store(budget)
			return budget, nil
		case !lacksRoom(err), budget == leastStorage:
			return 0, err
		}
	}
	return min(held, allowed.budget), nil
}

// nearlyFull leaves a fifth of a limit for the results of the turns that were already accepted.
func nearlyFull(used uint64, limit int64) bool { return limit > 0 && int64(used) > limit/10*8 }

// hasFullStream reports whether a stream that turns need is close to its max_bytes.
func (s *Store) hasFullStream(ctx context.Context) (bool, error) {
	for _, area := range []area{turnArea, objectArea, preludeArea, sessionArea, indexArea, keyArea, laneArea} {
		info, err := s.info(ctx, area)
		if err != nil {
			return false, err
		}
		if nearlyFull(info.State.Bytes, info.Config.MaxBytes) {
			return true, nil
		}
	}
	return false, nil
}
