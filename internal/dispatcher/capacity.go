package dispatcher

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/turn"
)

const (
	refreshEvery = time.Second
	// diskReserve is kept free under an embedded store, for the results of the turns already accepted.
	diskReserve = 256 << 20
)

// keepRefreshing follows what other processes change: the store's size, and which lanes are paused.
func (s *Service) keepRefreshing(ctx context.Context) {
	for retry.Sleep(ctx, refreshEvery) {
		s.updateCapacity(ctx)
		_, _ = s.store.Lanes(ctx) // If this fails, the lanes as last seen stay in force.
	}
}

// CheckCapacity returns a refusal while the store is too full for new turns.
func (s *Service) CheckCapacity() error {
	full := s.full.Load()
	if full == nil {
		return nil
	}
	return full
}

// updateCapacity decides whether new turns are refused. That must begin well before the store itself refuses writes,
// since it would then also refuse the results of the turns that were already accepted.
func (s *Service) updateCapacity(ctx context.Context) {
	used, accountFull, err := s.store.Usage(ctx)
	if err != nil {
		return
	}
	const remedy = "forget conversations, or shorten TURNPIKE_RETENTION"
	limit := s.options.Settings.Limits.StoreBytes
	var full *turn.Refusal
	switch {
	case used >= limit:
		full = turn.Refuse(turn.CodeStoreFull,
			"the store holds its limit of %d bytes; raise TURNPIKE_MAX_STORE_BYTES, %s", limit, remedy)
	case accountFull:
		full = turn.Refuse(turn.CodeStoreFull, "the NATS account's storage is nearly full; raise its limit, %s", remedy)
	case s.options.DiskFree != nil && s.options.DiskFree() < diskReserve:
		full = turn.Refuse(turn.CodeStoreFull,
			"the disk under TURNPIKE_DATA_DIR is nearly full; free some space, %s", remedy)
	}
	previous := s.full.Swap(full)
	if previous == nil && full != nil {
		s.options.Log.Error().Msg(full.Message)
	}
}
