package fleet

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// longestCooldown bounds a vendor's reset time, so that a wrong one heals by itself.
	longestCooldown = 24 * time.Hour
	// longCooldown is the length beyond which a cooldown lets probes through.
	longCooldown = 2 * time.Minute
	// The first probe comes after two leases, and the gap between probes doubles this many times.
	probeDoublings = 3
	// A model is unlisted if the worker's config does not name it. Callers can make up any number of such names, so a
	// worker keeps only this many cooldowns for them.
	unlistedPerAccount = 16
	unlistedPerWorker  = 128
)

// KeptCooldown is a cooldown in a CooldownBook. It stays there after its end, until an attempt succeeds, so that a
// further failure is known to be one in a row.
type KeptCooldown struct {
	Cooldown
	// repeats counts the times that the cooldown has begun again with no success between.
	repeats int
	// probes counts the probes since it last began.
	probes int
	// account is the one whose turn first caused it.
	account string
	// outlasted says that another worker owns a longer cooldown of the same scope, which applies instead.
	outlasted bool
}

func (k *KeptCooldown) inForce(now time.Time) bool { return !k.outlasted && k.Until.After(now) }
func (k *KeptCooldown) unlisted() bool             { return len(k.ModelKeys) > 0 && k.Model == "" }

func (k *KeptCooldown) planProbe(lease time.Duration, now time.Time) {
	k.ProbeAt = now.Add(2 * lease << min(k.probes, probeDoublings))
}

// CooldownBook holds the cooldowns that one worker ran into, and so owns. The worker asks it before each attempt and
// tells it how the attempt ended. The zero value is ready to use, and it is safe for concurrent use.
type CooldownBook struct {
	mutex sync.Mutex
	kept  map[scope]*KeptCooldown
	// setBack is what FollowClock was last given.
	setBack time.Duration
}

// FollowClock keeps the cooldowns from growing longer when the clock is set back. It is given View.SetBack.
func (b *CooldownBook) FollowClock(setBack time.Duration) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	step := setBack - b.setBack
	if step <= 0 {
		return
	}
	b.setBack = setBack
	for _, kept := range b.kept {
		kept.Until = kept.Until.Add(-step)
		if !kept.ProbeAt.IsZero() {
			kept.ProbeAt = kept.ProbeAt.Add(-step)
		}
	}
}

// Attempt is what a CooldownBook needs to know about one attempt.
type Attempt struct {
	// Offer names the provider and the login, and Route the model.
	Offer   turn.Offer
	Route   lanes.Route
	Account string
	// Lease is the unit of the gaps between probes.
	Lease time.Duration
	// Probes is set by Admit to the cooldowns that let the attempt through as their probe.
	Probes []*KeptCooldown
}

// Admit reports whether the attempt may be made: each cooldown that covers it must be due for a probe. The attempt
// then takes those probes, so that no other attempt gets them.
func (b *CooldownBook) Admit(attempt *Attempt, now time.Time) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	var due []*KeptCooldown
	for _, kept := range b.kept {
		if !kept.inForce(now) || !kept.covers(attempt.Offer, attempt.Route) {
			continue
		}
		if !kept.probeDue(now) {
			return false
		}
		due = append(due, kept)
	}
	for _, kept := range due {
		kept.probes++
		kept.planProbe(attempt.Lease, now)
	}
	attempt.Probes = due
	return true
}

// ReturnProbes undoes Admit for an attempt that was not made after all, so that the next attempt can be the probe.
func (b *CooldownBook) ReturnProbes(attempt Attempt, now time.Time) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, kept := range attempt.Probes {
		kept.probes = max(kept.probes-1, 0)
		kept.ProbeAt = now
	}
}

// RecordFailure records a failed attempt, and returns the end of the cooldown that this starts or renews. It returns
// false if the failure's class causes no cooldown, or if the book is at its capacity for unlisted models.
func (b *CooldownBook) RecordFailure(attempt Attempt, failure lanes.AttemptFailure, now time.Time) (time.Time, bool) {
	if !StartsCooldown(failure.Class) {
		return time.Time{}, false
	}
	cooldown := Cooldown{Provider: attempt.Offer.Provider, Identity: attempt.Offer.Identity}
	if failure.Class == turn.ClassRateLimit && !failure.WholeLogin {
		cooldown.Model = failure.Model.Listed
		cooldown.ModelKeys = failure.Model.Keys(attempt.Route)
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	kept := b.kept[cooldown.scope()]
	switch {
	case kept == nil:
		kept = &KeptCooldown{Cooldown: cooldown, account: attempt.Account}
		added := b.add(kept, now)
		if !added {
			return time.Time{}, false
		}
	case !kept.Until.After(now):
		// Only a failure after the end is a repeat. Attempts that ran side by side and failed together count once.
		kept.repeats++
		kept.probes = 0
	}
	length := kept.lengthAfter(attempt, failure, now)
	kept.Class = failure.Class
	kept.Until = now.Add(length).Round(0) // Round drops the monotonic clock, so that all workers compare the same ends.
	kept.ProbeAt = time.Time{}
	kept.outlasted = false
	if length > longCooldown {
		kept.planProbe(attempt.Lease, now)
	}
	return kept.Until, true
}

// lengthAfter returns how long from now the cooldown lasts after a failed attempt.
func (k *KeptCooldown) lengthAfter(attempt Attempt, failure lanes.AttemptFailure, now time.Time) time.Duration {
	switch {
	case !failure.RetryAt.IsZero():
		return min(max(failure.RetryAt.Sub(now), time.Second), longestCooldown)
	case slices.Contains(attempt.Probes, k) && k.Until.After(now):
		// A probe that fails, and names no time, leaves the end where it was.
		return k.Until.Sub(now)
	default:
		steps := cooldownSteps[failure.Class]
		return steps[min(k.repeats, len(steps)-1)]
	}
}

// add puts a cooldown in the book, and reports whether there was capacity for it. To free capacity it drops only
// cooldowns that are over. Ending one early would wake its turns, whose failures would then end others, and so on.
func (b *CooldownBook) add(added *KeptCooldown, now time.Time) bool {
	if added.unlisted() && b.atCapacity(added.account) {
		maps.DeleteFunc(b.kept, func(_ scope, kept *KeptCooldown) bool { return kept.unlisted() && !kept.inForce(now) })
		if b.atCapacity(added.account) {
			return false
		}
	}
	if b.kept == nil {
		b.kept = map[scope]*KeptCooldown{}
	}
	b.kept[added.scope()] = added
	return true
}

// atCapacity reports whether the book can take no more cooldowns of unlisted models from an account.
func (b *CooldownBook) atCapacity(account string) bool {
	var all, own int
	for _, kept := range b.kept {
		if !kept.unlisted() {
			continue
		}
		all++
		if kept.account == account {
			own++
		}
	}
	return all >= unlistedPerWorker || own >= unlistedPerAccount
}

// RecordSuccess records a successful attempt. That ends the cooldowns which it probed, and drops those that cover it
// and are over. Any other stays: it began while the attempt was running, so the success proves nothing about it.
func (b *CooldownBook) RecordSuccess(attempt Attempt, now time.Time) {
	b.End(func(kept *KeptCooldown) bool {
		over := kept.covers(attempt.Offer, attempt.Route) && !kept.inForce(now)
		return over || slices.Contains(attempt.Probes, kept)
	})
}

// End ends and drops the cooldowns that match. The book is locked while matches runs.
func (b *CooldownBook) End(matches func(*KeptCooldown) bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	maps.DeleteFunc(b.kept, func(_ scope, kept *KeptCooldown) bool { return matches(kept) })
}

// List returns the cooldowns in force, for the worker's heartbeat. It gives up each one that another worker's cooldown
// outlasts, so that a login which several workers share has one owner and only that worker sends probes.
func (b *CooldownBook) List(outlasted func(Cooldown) bool, now time.Time) (inForce []Cooldown) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, kept := range b.kept {
		if !kept.inForce(now) {
			continue
		}
		kept.outlasted = outlasted(kept.Cooldown)
		if !kept.outlasted {
			inForce = append(inForce, kept.Cooldown)
		}
	}
	return inForce
}
