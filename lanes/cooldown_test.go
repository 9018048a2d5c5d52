package lanes

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/turn"
)

var testOffer = turn.Offer{Provider: "p", Identity: "login"}

func trialOf(account, model string) trial {
	return trial{offer: testOffer, route: routeTo("p/" + model), account: account, lease: 30 * time.Second}
}

func limitUntil(until time.Time) Setback {
	return Setback{Failure: turn.Failure{Class: turn.ClassRateLimit, Message: "secret", RetryAt: until}}
}

func never(Cooldown) bool { return false }

func workerBeat(id string, cooldowns []Cooldown, missing ...string) Beat {
	process := turn.Process{ID: id, Name: id, Offers: []turn.Offer{testOffer}, MissingWorkspaces: missing}
	return Beat{Process: process, Worker: true, Lease: time.Hour, Cooldowns: cooldowns}
}

func TestInventedModelsNeitherFillNorEndNorShowInOthersCooldowns(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var kept cooldowns
		now := time.Unix(1e9, 0)
		limit := limitUntil(now.Add(time.Hour))
		kept.strike(trialOf("other", "before"), limit, now)
		accounts := rapid.IntRange(1, 20).Draw(t, "accounts")
		for index := range rapid.IntRange(0, 300).Draw(t, "names") {
			kept.strike(trialOf(fmt.Sprint(index%accounts), fmt.Sprint("secret", index)), limit, now)
		}
		if _, rests := kept.strike(trialOf("other", "after"), limit, now); !rests && accounts == 1 {
			t.Fatal("one account left no room for another's cooldown")
		}
		limit.Model = ModelNames{Names: []string{"listed"}, Listed: "listed"}
		kept.strike(trialOf("0", "listed"), limit, now)
		for model, want := range map[string]bool{"before": false, "listed": false, "untouched": true} {
			if kept.admit(new(trialOf("other", model)), now) != want {
				t.Fatalf("admitting %s is not %t", model, want)
			}
		}
		beat, err := json.Marshal(kept.list(never, now))
		if err != nil || strings.Contains(string(beat), "secret") || len(kept.kept) > unlistedPerWorker+1 {
			t.Fatalf("%d cooldowns are kept, as %s: %v", len(kept.kept), beat, err)
		}
	})
}

func TestProbesAreRareAndOnlyTheirSuccessEndsACooldown(t *testing.T) {
	t.Parallel()
	var kept cooldowns
	now, early := time.Unix(1e9, 0), trialOf("a", "m")
	end, _ := kept.strike(early, limitUntil(now.Add(time.Hour)), now)
	kept.succeed(early, now)
	var minutes []int
	for minute := range 30 {
		for range 3 {
			probe, at := trialOf("a", "m"), now.Add(time.Duration(minute)*time.Minute)
			unclaimed := probe
			if kept.admit(&unclaimed, at) {
				kept.returnProbes(unclaimed, at)
			}
			if !kept.admit(&probe, at) {
				continue
			}
			minutes = append(minutes, minute)
			if minute > 20 {
				kept.succeed(probe, at)
			} else if until, _ := kept.strike(probe, limitUntil(time.Time{}), at); !until.Equal(end) {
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
	fleet, began := NewFleet(), time.Now().Add(-2*time.Minute)
	kept := map[string]*cooldowns{"a": {}, "b": {}, "c": {}}
	for id, own := range kept {
		own.strike(trialOf("x", "m"), limitUntil(began.Add(time.Hour)), began)
		fleet.Hear(workerBeat(id, own.list(never, began)), 0)
	}
	for id, own := range kept {
		fleet.Hear(workerBeat(id, own.list(func(c Cooldown) bool { return fleet.outlasted(id, c) }, began)), 0)
	}
	outlook := fleet.Outlook(routeTo("p/m"))
	if len(fleet.Cooldowns()) != 1 || len(outlook.Ready) != 1 || outlook.Probing != 1 {
		t.Errorf("with the cooldowns %+v, the outlook is %+v", fleet.Cooldowns(), outlook)
	}
}

func TestRouteIsUnofferedOnlyByWorkersThatLackTheWorkspace(t *testing.T) {
	t.Parallel()
	fleet := NewFleet()
	fleet.listeningSince, fleet.deafAt = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	fleet.Hear(workerBeat("lacks", nil, "code"), time.Minute)
	fleet.Hear(workerBeat("lacks", nil, "code"), 0)
	route := Route{Provider: "p", Agent: "code"}
	if outlook := fleet.Outlook(route); !outlook.NoWorkspace || len(outlook.Ready) > 0 {
		t.Errorf("with no workspace anywhere, the outlook is %+v", outlook)
	}
	elsewhere := workerBeat("has", nil)
	elsewhere.Offers = []turn.Offer{{Provider: "q"}}
	fleet.Hear(elsewhere, 0)
	if outlook := fleet.Outlook(route); outlook.NoWorkspace || outlook.Unoffered < time.Minute {
		t.Errorf("with the workspace on another provider's worker, the outlook is %+v", outlook)
	}
}

func TestMarkOfAnEarlierReleaseIsOfferedAndThenCompleted(t *testing.T) {
	t.Parallel()
	entry := Entry{Turn: turn.Turn{Agent: "code", Model: "p/m"}, Plan: Plan{Chain: []string{"p/m"}}}
	if err := json.Unmarshal([]byte(`{"kind":"accepted","provider":"p","final":true}`), &entry.Mark); err != nil {
		t.Fatal(err)
	}
	fleet := NewFleet()
	fleet.Hear(workerBeat("lacks", nil, "code"), 0)
	if entry.Check() != nil || !fleet.ready("lacks", entry.Route) || fleet.ready("lacks", entry.route()) {
		t.Errorf("the mark %+v gets no ticket, or runs without its workspace", entry.Mark)
	}
	if aside := entry.setAside(time.Now()); aside.Route != entry.route() {
		t.Errorf("set aside, the mark is %+v", aside.Mark)
	}
}

func TestOnlyAFirstRaceThatDidNotActIsTriedAgain(t *testing.T) {
	t.Parallel()
	race := Setback{Failure: turn.Failure{Class: turn.ClassAuth}, TryAgain: true}
	invalid := Setback{Failure: turn.Failure{Class: turn.ClassInvalid}, TryAgain: true, Killed: true}
	for name, test := range map[string]struct {
		setback  Setback
		acted    bool
		attempts int
	}{
		"a race":       {setback: race, attempts: 2},
		"after acting": {setback: race, acted: true, attempts: 1},
		"invalid":      {setback: invalid, attempts: 1},
	} {
		entry := Accept(turn.Turn{}, Plan{Chain: []string{"p/m"}, Patience: time.Hour}, "", "")
		for entry.Kind != Finished && entry.NotBefore.IsZero() {
			entry = entry.start("w", "claim", turn.Attempt{SideEffects: test.acted}).setBack(test.setback, 3, time.Now())
		}
		if entry.Kind != Finished || len(entry.Turn.Attempts) != test.attempts {
			t.Errorf("%s: after %d attempts the mark is %+v", name, len(entry.Turn.Attempts), entry.Mark)
		}
	}
}
