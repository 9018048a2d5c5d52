package dispatcher

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/turn"
)

const (
	watchEvery = time.Second
	// diskReserve is kept free under an embedded store, for the results of the turns already accepted.
	diskReserve = 256 << 20
)

// keepWatch follows what other processes change: the store's size, and the lanes' pauses.
func (s *Service) keepWatch(ctx context.Context) {
	every(ctx, watchEvery, func() {
		s.checkRoom(ctx)
		_, _ = s.store.Lanes(ctx) // The lanes as last seen stay in force.
	})
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			do()
		}
	}
}

// checkRoom stops new turns well before the store would refuse writes, since it would refuse results too.
func (s *Service) checkRoom(ctx context.Context) {
	used, accountFull, err := s.store.Usage(ctx)
	if err != nil {
		return
	}
	const remedy = "forget conversations, or shorten TURNPIKE_RETENTION"
	var full *turn.Refusal
	switch limit := s.options.Settings.Limits.StoreBytes; {
	case used >= limit:
		full = turn.Refuse(turn.CodeStoreFull, "the store holds its limit of %d bytes; raise TURNPIKE_MAX_STORE_BYTES, %s", limit, remedy)
	case accountFull:
		full = turn.Refuse(turn.CodeStoreFull, "the NATS account's storage is nearly full; raise its limit, %s", remedy)
	case s.options.DiskFree != nil && s.options.DiskFree() < diskReserve:
		full = turn.Refuse(turn.CodeStoreFull, "the disk under TURNPIKE_DATA_DIR is nearly full; free some space, %s", remedy)
	}
	if s.full.Swap(full) == nil && full != nil {
		s.options.Log.Error().Msg(full.Message)
	}
}
