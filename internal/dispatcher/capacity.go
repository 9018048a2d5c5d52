package dispatcher

import (
	"context"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

const (
	refreshEvery = time.Second
	// measureWait is how long a measurement may take. A slower one is given up, and the last one stays in force.
	measureWait = 2 * time.Second
	// refusalAge is how old a measurement may be for a turn to be refused on the strength of it.
	refusalAge = 50 * time.Millisecond
	// mostUnmeasured is how many bytes of requests a dispatcher admits before it looks at what the others have stored.
	mostUnmeasured = 1 << 20
	// diskReserve is kept free under an embedded store, for results that are larger than the room kept for them.
	diskReserve = 256 << 20
)

// capacity is what a dispatcher knows of the room in the store, and in the accounts' queues.
type capacity struct {
	ledger ledger
	stored storeTally
	gates  waitingGates
	// measuring is held through a measurement. It guards measuredAt, which is when the last one began.
	measuring  sync.Mutex
	measuredAt time.Time
}

// keepRefreshing follows what other processes change: the store's size and health, and which lanes are paused.
func (s *Service) keepRefreshing(ctx context.Context) {
	monitor := &jetstream.Monitor{Store: s.store}
	reconnects := s.options.Conn.Stats().Reconnects
	for {
		_ = monitor.KeepDeltas(ctx) // Without them, watchers only miss some live events.
		if !retry.Sleep(ctx, refreshEvery) {
			return
		}
		if now := s.options.Conn.Stats().Reconnects; now != reconnects {
			reconnects = now
			s.scheduler.Reissue()
		}
		s.updateHealth(ctx, monitor)
		s.updateCapacity(ctx)
		_, _ = s.store.Lanes(ctx) // If this fails, the lanes as last seen stay in force.
		s.refreshTally(ctx)
	}
}

// CheckCapacity returns a refusal while the store takes no new turns, because it is full or cannot be written.
func (s *Service) CheckCapacity() error {
	if full := s.capacity.ledger.full(); full != nil {
		return full
	}
	return s.checkNotStopped()
}

// reservationFor returns the room that a turn needs. Its result is expected to hold the request once more, in the
// session chunk, and each of its later entries repeats the metadata.
func reservationFor(account string, payload lanes.Payload) *reservation {
	request := payload.Request
	if request == nil {
		return &reservation{account: account, result: resultBytes}
	}
	const firstEntry = 1 << 10
	_, stored, _ := request.JSON() // A checked request always has a JSON form.
	metadata := int64(len(request.Metadata))
	return &reservation{
		account: account,
		request: firstEntry + int64(stored) + metadata + int64(payload.Inherited.Size()),
		result:  resultBytes + int64(stored) + 2*metadata,
	}
}

// reserve takes room in the store, or refuses. It calls the store only after many bytes, and when the store is so full
// that it may have to refuse.
func (s *Service) reserve(ctx context.Context, wanted *reservation) error {
	if err := s.checkNotStopped(); err != nil {
		return err
	}
	ledger := &s.capacity.ledger
	if ledger.unmeasured()+wanted.request > mostUnmeasured {
		s.updateCapacity(ctx)
	}
	wanted.accounts = s.Config().Accounts
	if !ledger.within(sharedPart, wanted.request+wanted.result) && ledger.reserve(wanted) == nil {
		return nil
	}
	s.measureSince(ctx, time.Now().Add(-refusalAge))
	s.catchUpTally(ctx)
	if refusal := ledger.reserve(wanted); refusal != nil {
		return refusal
	}
	return nil
}

// updateCapacity measures the store. Calls that come at once share a measurement.
func (s *Service) updateCapacity(ctx context.Context) { s.measureSince(ctx, time.Now()) }

// measureSince measures the store, unless a measurement has begun since the given time.
func (s *Service) measureSince(ctx context.Context, since time.Time) {
	s.capacity.measuring.Lock()
	defer s.capacity.measuring.Unlock()
	if s.capacity.measuredAt.After(since) || s.Ready() != nil {
		return
	}
	s.capacity.measuredAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, measureWait)
	defer cancel()

	// In this order, whatever happens meanwhile is counted twice rather than not at all.
	ledger := &s.capacity.ledger
	covered := ledger.settled()
	if len(covered) > 0 && s.scheduler.Sync(ctx) != nil {
		return
	}
	var open []turn.ID
	s.scheduler.EachOpen(func(found *scheduler.OpenTurn) { open = append(open, found.ID) })
	tightest, err := s.tightestSpace(ctx)
	if err != nil {
		return
	}
	wasFull := ledger.full() != nil
	ledger.update(tightest, s.countDispatchers(), open, covered)
	if full := ledger.full(); full != nil && !wasFull {
		s.options.Log.Error().Msg(full.Message)
	}
}

// tightestSpace returns the limit with the least room. Each lies well before the point where the store itself refuses
// writes, since it would then also refuse the results of the turns that were already accepted.
func (s *Service) tightestSpace(ctx context.Context) (space, error) {
	const remedy = "forget conversations, or shorten TURNPIKE_RETENTION"
	used, accountFull, err := s.store.Usage(ctx)
	if err != nil {
		return space{}, err
	}
	if accountFull {
		return space{refusal: turn.Refuse(turn.CodeStoreFull,
			"the NATS account's storage is nearly full; raise its limit, %s", remedy)}, nil
	}
	limit := s.options.Settings.Limits.StoreBytes
	tightest := space{used: used, left: limit - used, refusal: turn.Refuse(turn.CodeStoreFull,
		"the store has too little room within its limit of %d bytes; raise TURNPIKE_MAX_STORE_BYTES, %s",
		limit, remedy)}
	if s.options.DiskFree == nil {
		return tightest, nil
	}
	disk := space{used: used, left: s.options.DiskFree() - diskReserve, refusal: diskFull()}
	if disk.left < tightest.left {
		return disk, nil
	}
	return tightest, nil
}

func diskFull() *turn.Refusal {
	return turn.Refuse(turn.CodeStoreFull, "the disk under TURNPIKE_DATA_DIR is nearly full; "+
		"free some space, forget conversations, or shorten TURNPIKE_RETENTION")
}

func (s *Service) countDispatchers() (count int) {
	for _, heartbeat := range s.fleet.Alive() {
		if !heartbeat.Worker {
			count++
		}
	}
	return count
}
