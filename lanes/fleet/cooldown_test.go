package fleet

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var testOffer = turn.Offer{Provider: "p", Identity: "login"}

func attemptOf(account, model string) Attempt {
	return Attempt{Offer: testOffer, Route: lanes.RouteTo("p/" + model), Account: account, Lease: 30 * time.Second}
}

func limitUntil(until time.Time) lanes.AttemptFailure {
	return lanes.AttemptFailure{Failure: turn.Failure{Class: turn.ClassRateLimit, Message: "secret", RetryAt: until}}
}

func never(Cooldown) bool { return false }

func workerHeartbeat(id string, cooldowns []Cooldown, missing ...string) Heartbeat {
	process := turn.Member{ID: id, Name: id, Offers: []turn.Offer{testOffer}, MissingWorkspaces: missing}
	return Heartbeat{Member: process, Worker: true, Lease: time.Hour, Cooldowns: cooldowns}
}

func TestInventedModelsNeitherFillNorEndNorShowInOthersCooldowns(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var book CooldownBook
		now := time.Unix(1e9, 0)
		limit := limitUntil(now.Add(time.Hour))
		book.RecordFailure(attemptOf("other", "before"), limit, now)
		accounts := rapid.IntRange(1, 20).Draw(t, "accounts")
		for index := range rapid.IntRange(0, 300).Draw(t, "names") {
			book.RecordFailure(attemptOf(fmt.Sprint(index%accounts), fmt.Sprint("secret", index)), limit, now)
		}
		if _, started := book.RecordFailure(attemptOf("other", "after"), limit, now); !started && accounts == 1 {
			t.Fatal("one account left no capacity for another's cooldown")
		}
		limit.Model = lanes.ModelNames{Names: []string{"listed"}, Listed: "listed"}
		book.RecordFailure(attemptOf("0", "listed"), limit, now)
		for model, want := range map[string]bool{"before": false, "listed": false, "untouched": true} {
			if book.Admit(new(attemptOf("other", model)), now) != want {
				t.Fatalf("admitting %s is not %t", model, want)
			}
		}
		listed, err := json.Marshal(book.List(never, now))
		if err != nil || strings.Contains(string(listed), "secret") || len(book.kept) > unlistedPerWorker+1 {
			t.Fatalf("%d cooldowns are book, as %s: %v", len(book.kept), listed, err)
		}
	})
}

func TestProbesAreRareAndOnlyTheirSuccessEndsACooldown(t *testing.T) {
	t.Parallel()
	var book CooldownBook
	now := time.Unix(1e9, 0)
	early := attemptOf("a", "m")
	end, _ := book.RecordFailure(early, limitUntil(now.Add(time.Hour)), now)
	book.RecordSuccess(early, now)
	var minutes []int
	for minute := range 30 {
		for range 3 {
			probe := attemptOf("a", "m")
			at := now.Add(time.Duration(minute) * time.Minute)
			unclaimed := probe
			if book.Admit(&unclaimed, at) {
				book.ReturnProbes(unclaimed, at)
			}
			if !book.Admit(&probe, at) {
				continue
			}
			minutes = append(minutes, minute)
			if minute > 20 {
				book.RecordSuccess(probe, at)
			} else if until, _ := book.RecordFailure(probe, limitUntil(time.Time{}), at); !until.Equal(end) {
				t.Errorf("a failed probe moved the end to %v", until)
			}
		}
	}
	if got := fmt.Sprint(minutes[:8]); got != "[1 3 7 15 23 23 23 24]" {
		t.Errorf("turns were let through at the minutes %s", got)
	}
}

func TestOneWorkerKeepsASharedCooldownAndOnlyItProbes(t *testing.T) {
	t.Parallel()
	view := NewView()
	began := time.Now().Add(-2 * time.Minute)
	books := map[string]*CooldownBook{"a": {}, "b": {}, "c": {}}
	for id, own := range books {
		own.RecordFailure(attemptOf("x", "m"), limitUntil(began.Add(time.Hour)), began)
		view.Hear(workerHeartbeat(id, own.List(never, began)), 0)
	}
	for id, own := range books {
		view.Hear(workerHeartbeat(id, own.List(func(c Cooldown) bool { return view.Outlasted(id, c) }, began)), 0)
	}
	availability := view.Availability(lanes.RouteTo("p/m"))
	if len(view.Cooldowns()) != 1 || len(availability.Ready) != 1 || availability.Probing != 1 {
		t.Errorf("with the cooldowns %+v, the availability is %+v", view.Cooldowns(), availability)
	}
}
