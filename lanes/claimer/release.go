package claimer

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
)

const parallelReleases = 32

// ReleaseStore is what Release needs of the store.
type ReleaseStore interface {
	Store
	// Delivered returns the tickets that the lanes have given to any worker, and that are not acknowledged. Their
	// receipts are good only for Nak.
	Delivered(ctx context.Context) ([]lanes.Delivery, error)
}

// release is the state of one call of Release.
type release struct {
	store      ReleaseStore
	worker     string
	crashLimit int
	fleet      *fleet.View
}

// Release does for a worker that was killed what the end of its lease would do later. It tells the fleet that the
// worker is gone, fails its turns that must not run again, and returns its tickets to their lanes. The caller must know
// that the worker and all its CLIs are dead. It is safe to call again after an error.
func Release(ctx context.Context, store ReleaseStore, worker string, crashLimit int) error {
	last, _, err := store.Heartbeat(ctx, worker)
	if errors.Is(err, lanes.ErrAbsent) {
		return nil // The worker never joined, or its lease is long over.
	} else if err != nil {
		return err
	}
	last.Gone = true
	r := release{store: store, worker: worker, crashLimit: crashLimit, fleet: fleet.NewView()}
	presence := fleet.Presence{Roster: store, Fleet: r.fleet, Describe: func() fleet.Heartbeat { return last }}
	if _, err := presence.Announce(ctx); err != nil {
		return err
	}
	deliveries, err := store.Delivered(ctx)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(parallelReleases)
	for _, delivery := range deliveries {
		group.Go(func() error { return r.returnTicket(ctx, delivery) })
	}
	return group.Wait()
}

// returnTicket puts a ticket back on its lane, unless another worker is running its turn. Nothing records who has a
// ticket before its claim, so those of other workers go back too. That does no harm: the claim picks one worker.
func (r release) returnTicket(ctx context.Context, delivery lanes.Delivery) error {
	last, err := r.store.Last(ctx, delivery.Turn)
	switch {
	case retry.IsPermanent(err):
		// The next receiver deals with a turn that is erased or cannot be read.
	case err != nil:
		return err
	case delivery.SpentBy(last):
		// A worker keeps a spent ticket while its CLI lingers, so that a serial lane waits for that CLI.
		held := func(other fleet.Heartbeat) bool { return other.Worker && r.holds(ctx, other.ID, delivery) }
		if slices.ContainsFunc(r.fleet.Alive(), held) {
			return nil
		}
	case last.Holder == r.worker:
		if err := r.finishUnlessRepeatable(ctx, last); err != nil {
			return err
		}
	case last.Kind == lanes.Started && r.holds(ctx, last.Holder, delivery):
		return nil
	}
	r.store.Nak(delivery, 0)
	return nil
}

func (r release) holds(ctx context.Context, worker string, delivery lanes.Delivery) bool {
	holds, err := r.store.Ask(ctx, worker, lanes.WorkerRequest{Kind: lanes.RequestHolds, Delivery: delivery})
	return err == nil && holds
}

// finishUnlessRepeatable finishes a turn of the dead worker that no other may run, so that its caller need not wait for
// a free worker to learn that. Any other turn is left to its taker, and so keeps its place on the lane.
func (r release) finishUnlessRepeatable(ctx context.Context, started lanes.Entry) error {
	_, err := lanes.UpdateAndTell(ctx, r.store, started, func(last lanes.Entry) (lanes.Entry, *lanes.Payload, bool) {
		if last.Kind != lanes.Started || last.Holder != r.worker {
			return last, nil, false
		}
		crashed := last.Crash(r.crashLimit, r.fleet.Now())
		return crashed, nil, crashed.Kind == lanes.Finished
	})
	return err
}
