package fleet

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const skew = 5 * time.Minute

// skewedRoster is a store whose clock is off by offset.
type skewedRoster struct {
	offset time.Duration
	stored map[string]heard
	views  []*View
}

func (r *skewedRoster) Announce(_ context.Context, heartbeat Heartbeat) error {
	r.stored[heartbeat.ID] = heard{heartbeat: heartbeat, at: time.Now().Add(r.offset)}
	for _, view := range r.views {
		view.Hear(heartbeat, 0)
	}
	return nil
}

func (r *skewedRoster) Heartbeat(_ context.Context, id string) (Heartbeat, time.Time, error) {
	return r.stored[id].heartbeat, r.stored[id].at, nil
}

func (*skewedRoster) Roll(context.Context, string, func(Heartbeat, time.Duration)) error { return nil }

// skewedWorker is a worker on a host with a clock of its own. All share one login.
type skewedWorker struct {
	presence Presence
	book     CooldownBook
}

var sharedOffer = turn.Offer{Provider: "p", Identity: "login"}

func (r *skewedRoster) join(t *testing.T, id string, hostOffset time.Duration) *skewedWorker {
	view := NewView()
	view.clock.storeTime = view.clock.storeTime.Add(hostOffset)
	r.views = append(r.views, view)
	w := &skewedWorker{}
	w.presence = Presence{Roster: r, Fleet: view, Describe: func() Heartbeat {
		w.book.FollowClock(view.SetBack())
		return Heartbeat{
			Member: turn.Member{ID: id, Offers: []turn.Offer{sharedOffer}}, Worker: true, Lease: 30 * time.Second,
			Cooldowns: w.book.List(func(Cooldown) bool { return false }, view.Now()),
		}
	}}
	beatFor(t, 5*time.Second, w)
	return w
}

// beatFor lets time pass, with the workers' usual heartbeats.
func beatFor(t *testing.T, length time.Duration, workers ...*skewedWorker) {
	for range length / (5 * time.Second) {
		time.Sleep(5 * time.Second)
		for _, w := range workers {
			check.Value(w.presence.Announce(t.Context()))
		}
	}
}

func TestCooldownKeepsItsLengthWhenClocksAreOffOrSetBack(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ owner, peer, storeStep time.Duration }{
		{skew, -skew, 0}, {-skew, skew, 0}, {0, 0, -skew}, {skew, -skew, -skew},
	} {
		synctest.Test(t, func(t *testing.T) {
			roster := &skewedRoster{stored: map[string]heard{}}
			owner, peer := roster.join(t, "owner", c.owner), roster.join(t, "peer", c.peer)
			beatFor(t, 5*time.Second, owner, peer)
			route := lanes.RouteTo("p/m")
			limited := lanes.AttemptFailure{Failure: turn.Failure{Class: turn.ClassRateLimit}, WholeLogin: true}
			owner.book.RecordFailure(Attempt{Offer: sharedOffer, Route: route}, limited, owner.presence.Fleet.Now())
			roster.offset = c.storeStep
			beatFor(t, 25*time.Second, owner, peer)
			early := len(peer.presence.Fleet.Availability(route).Ready)
			beatFor(t, 5*time.Second, owner, peer)
			late := len(peer.presence.Fleet.Availability(route).Ready)
			if early != 0 || late != 2 {
				t.Errorf("with %+v, %d workers are ready after 25 s of 30, and %d at the end", c, early, late)
			}
		})
	}
}

func TestLeaseKeepsItsLengthWhenTheStoresClockIsSet(t *testing.T) {
	t.Parallel()
	for _, step := range []time.Duration{-skew, skew} {
		synctest.Test(t, func(t *testing.T) {
			roster := &skewedRoster{stored: map[string]heard{}}
			taker := roster.join(t, "taker", skew)
			roster.join(t, "holder", -skew)
			roster.offset = step
			beatFor(t, 10*time.Second, taker)
			check.Equal(t, check.Value(taker.presence.LeaseLeft(t.Context(), "holder")), 17*time.Second)
			silence, silent := taker.presence.Fleet.Silence("holder")
			if !silent || silence.Gone || silence.LeaseEnd.Sub(taker.presence.Fleet.Now()) != 20*time.Second {
				t.Errorf("the holder's silence is %+v", silence)
			}
		})
	}
}
