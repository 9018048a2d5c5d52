package fleet

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

var testOffer = turn.Offer{Provider: "p", Identity: "login"}

func trialOf(account, model string) Trial {
	return Trial{Offer: testOffer, Route: lanes.RouteTo("p/" + model), Account: account, Lease: 30 * time.Second}
}

func limitUntil(until time.Time) lanes.AttemptFailure {
	return lanes.AttemptFailure{Failure: turn.Failure{Class: turn.ClassRateLimit, Message: "secret", RetryAt: until}}
}

func never(Cooldown) bool { return false }

func workerBeat(id string, cooldowns []Cooldown, missing ...string) Heartbeat {
	process := turn.Process{ID: id, Name: id, Offers: []turn.Offer{testOffer}, MissingWorkspaces: missing}
	return Heartbeat{Process: process, Worker: true, Lease: time.Hour, Cooldowns: cooldowns}
}

func TestInventedModelsNeitherFillNorEndNorShowInOthersCooldowns(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var kept CooldownBook
		now := time.Unix(1e9, 0)
		limit := limitUntil(now.Add(time.Hour))
		kept.Strike(trialOf("other", "before"), limit, now)
		accounts := rapid.IntRange(1, 20).Draw(t, "accounts")
		for index := range rapid.IntRange(0, 300).Draw(t, "names") {
			kept.Strike(trialOf(fmt.Sprint(index%accounts), fmt.Sprint("secret", index)), limit, now)
		}
		if _, rests := kept.Strike(trialOf("other", "after"), limit, now); !rests && accounts == 1 {
			t.Fatal("one account left no room for another's cooldown")
		}
		limit.Model = lanes.ModelNames{Names: []string{"listed"}, Listed: "listed"}
		kept.Strike(trialOf("0", "listed"), limit, now)
		for model, want := range map[string]bool{"before": false, "listed": false, "untouched": true} {
			if kept.Admit(new(trialOf("other", model)), now) != want {
				t.Fatalf("admitting %s is not %t", model, want)
			}
		}
		beat, err := json.Marshal(kept.List(never, now))
		if err != nil || strings.Contains(string(beat), "secret") || len(kept.kept) > unlistedPerWorker+1 {
			t.Fatalf("%d cooldowns are kept, as %s: %v", len(kept.kept), beat, err)
		}
	})
}

func TestProbesAreRareAndOnlyTheirSuccessEndsACooldown(t *testing.T) {
	t.Parallel()
	var kept CooldownBook
	now, early := time.Unix(1e9, 0), trialOf("a", "m")
	end, _ := kept.Strike(early, limitUntil(now.Add(time.Hour)), now)
	kept.Succeed(early, now)
	var minutes []int
	for minute := range 30 {
		for range 3 {
			probe, at := trialOf("a", "m"), now.Add(time.Duration(minute)*time.Minute)
			unclaimed := probe
			if kept.Admit(&unclaimed, at) {
				kept.ReturnProbes(unclaimed, at)
			}
			if !kept.Admit(&probe, at) {
				continue
			}
			minutes = append(minutes, minute)
			if minute > 20 {
				kept.Succeed(probe, at)
			} else if until, _ := kept.Strike(probe, limitUntil(time.Time{}), at); !until.Equal(end) {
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
	fleet, began := NewView(), time.Now().Add(-2*time.Minute)
	kept := map[string]*CooldownBook{"a": {}, "b": {}, "c": {}}
	for id, own := range kept {
		own.Strike(trialOf("x", "m"), limitUntil(began.Add(time.Hour)), began)
		fleet.Hear(workerBeat(id, own.List(never, began)), 0)
	}
	for id, own := range kept {
		fleet.Hear(workerBeat(id, own.List(func(c Cooldown) bool { return fleet.Outlasted(id, c) }, began)), 0)
	}
	outlook := fleet.Availability(lanes.RouteTo("p/m"))
	if len(fleet.Cooldowns()) != 1 || len(outlook.Ready) != 1 || outlook.Probing != 1 {
		t.Errorf("with the cooldowns %+v, the outlook is %+v", fleet.Cooldowns(), outlook)
	}
}

func TestRouteIsUnofferedOnlyByWorkersThatLackTheWorkspace(t *testing.T) {
	t.Parallel()
	fleet := NewView()
	fleet.listeningSince, fleet.deafAt = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	fleet.Hear(workerBeat("lacks", nil, "code"), time.Minute)
	fleet.Hear(workerBeat("lacks", nil, "code"), 0)
	route := lanes.Route{Provider: "p", Agent: "code"}
	if outlook := fleet.Availability(route); !outlook.NoWorkspace || len(outlook.Ready) > 0 {
		t.Errorf("with no workspace anywhere, the outlook is %+v", outlook)
	}
	elsewhere := workerBeat("has", nil)
	elsewhere.Offers = []turn.Offer{{Provider: "q"}}
	fleet.Hear(elsewhere, 0)
	if outlook := fleet.Availability(route); outlook.NoWorkspace || outlook.Unoffered < time.Minute {
		t.Errorf("with the workspace on another provider's worker, the outlook is %+v", outlook)
	}
}

func TestMarkOfAnEarlierReleaseIsOfferedAndThenCompleted(t *testing.T) {
	t.Parallel()
	entry := lanes.Entry{Turn: turn.Turn{Agent: "code", Model: "p/m"}, Plan: lanes.Plan{Chain: []string{"p/m"}}}
	if err := json.Unmarshal([]byte(`{"kind":"accepted","provider":"p","final":true}`), &entry.Header); err != nil {
		t.Fatal(err)
	}
	fleet := NewView()
	fleet.Hear(workerBeat("lacks", nil, "code"), 0)
	if entry.Check() != nil || !fleet.Ready("lacks", entry.Route) || fleet.Ready("lacks", entry.FullRoute()) {
		t.Errorf("the mark %+v gets no ticket, or runs without its workspace", entry.Header)
	}
	if aside := entry.SetAside(time.Now()); aside.Route != entry.FullRoute() {
		t.Errorf("set aside, the mark is %+v", aside.Header)
	}
}
