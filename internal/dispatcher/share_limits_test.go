package dispatcher_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestABurstStopsAtMaxWaiting(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ limit, dispatchers int }{{5, 1}, {90, 1}, {5, 2}, {90, 2}} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			t.Parallel()
			fleet := testfleet.New(t, testfleet.Options{})
			fleet.Config.Set("accounts.team.maxWaiting", test.limit)
			var services []*dispatcher.Service
			for range test.dispatchers {
				services = append(services, fleet.Dispatcher().Service)
			}
			var accepted atomic.Int64
			var burst sync.WaitGroup
			for index := range test.limit + 40 {
				burst.Go(func() {
					service := services[index%len(services)]
					_, err := service.Submit(check.Context(t), "team", request(fmt.Sprint(index), "hi"))
					if err == nil {
						accepted.Add(1)
					} else {
						requireRefusal(t, err, turn.CodeQueueFull)
					}
				})
			}
			burst.Wait()
			if over := int(accepted.Load()) - test.limit; over < 0 || over >= test.dispatchers {
				t.Errorf("%d turns were accepted", accepted.Load())
			}
			check.Equal(t, fleet.Streams.Count("turnpike_turns"), uint64(accepted.Load()))
		})
	}
}

func TestMaxWaitingRefusesOnlyAnAccountsNewTurns(t *testing.T) {
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{})
	fleet.Config.Set("accounts.team.maxWaiting", 1)
	fleet.Config.GrantAgent("other")
	service := fleet.Dispatcher().Service
	ctx, team := check.Context(t), fleet.Caller("team")
	cancelled := team.Submit(request("a", "cancelled"))
	team.Cancel(cancelled.ID)
	first := team.Submit(request("b", "first"))

	_, err := team.Client.Submit(ctx, request("c", "second"))
	testfleet.WantRefusal(t, err, turn.CodeQueueFull, "accounts.team.maxWaiting")
	_, err = service.Replay(ctx, turn.Operator, turn.Replay{ID: cancelled.ID})
	testfleet.WantRefusal(t, err, turn.CodeQueueFull, "accounts.team.maxWaiting")

	check.Equal(t, team.Submit(request("b", "first")).ID, first.ID)
	fleet.Caller("other").Submit(request("c", "second"))
	team.Ask(request("a", "/reset"))
	team.Forget("b")
	team.Submit(request("c", "second"))
}

func TestAFullStoreRefusesTheAccountThatFilledIt(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	fleet := testfleet.New(t, testfleet.Options{Settings: func(s *settings.Settings) { s.Limits.StoreBytes = limit }})
	running := fleet.Dispatcher()
	// fill stores turns until the account is refused by name, with nearly all of the store in use. Each turn is
	// cancelled, so that it holds no room for a result.
	sent := 0
	fill := func(account string) {
		stored := 0
		check.Eventually(t, "the store to fill", func() bool {
			for size := 256 << 10; ; {
				sent++
				large := request("large", fmt.Sprint(sent))
				large.System = strings.Repeat("x", size)
				accepted, err := running.Service.Submit(check.Context(t), account, large)
				switch {
				case err == nil:
					stored += size
					_, err = running.Service.Cancel(check.Context(t), account, accepted.ID)
					check.Must(t, err)
				case size > 16<<10:
					size /= 4
				default:
					return stored > limit*88/100 && strings.Contains(err.Error(), account+" has used its share")
				}
			}
		})
	}
	fill("first")

	running.Stop()
	running = fleet.Dispatcher()
	var refusal error
	for small := 0; refusal == nil; small++ {
		_, refusal = running.Service.Submit(check.Context(t), "first", request("large", fmt.Sprint("small ", small)))
	}
	testfleet.WantRefusal(t, refusal, turn.CodeStoreFull, "account first has used its share")
	fleet.Caller("second").Submit(request("small", "hi"))

	fleet.Caller("first").Forget("large")
	fill("second")
	fleet.Caller("first").Submit(request("small", "hi"))
}
