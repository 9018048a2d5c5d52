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
	// The first probe comes after two leases, and the gap doubles this many times.
	probeDoublings = 3
	// Callers choose the names of models, so a worker keeps only so many cooldowns of those that its config lacks.
	unlistedPerAccount = 16
	unlistedPerWorker  = 128
)

// cooldownSteps is how long a cooldown lasts after each failure in a row, when the vendor names no time.
// The other classes may be down to one request, and must not hold up the rest.
var cooldownSteps = map[turn.Class][]time.Duration{
	turn.ClassRateLimit: {30 * time.Second, time.Minute, 5 * time.Minute},
	turn.ClassAuth:      {30 * time.Second, time.Minute, 5 * time.Minute},
	turn.ClassBilling:   {5 * time.Minute, 15 * time.Minute, time.Hour},
}

// StartsCooldown reports whether a failure of the class puts a login or a model into a cooldown.
func StartsCooldown(class turn.Class) bool { return cooldownSteps[class] != nil }

// Cooldown keeps a login, or one of its models, out of use. It holds nothing that a caller wrote.
type Cooldown struct {
	Provider string `json:"provider"`
	Identity string `json:"identity"`
	// ModelKeys has the key of the model's own name, then those of its aliases. It is empty for a whole login.
	ModelKeys []string `json:"modelKeys,omitempty"`
	// Model is the model's name, if the config has it.
	Model string     `json:"model,omitempty"`
	Class turn.Class `json:"class"`
	Until time.Time  `json:"until"`
	// ProbeAt, if set, is when the worker that keeps the cooldown lets one turn through, to see if it still holds.
	ProbeAt time.Time `json:"probeAt,omitzero"`
}

// scope is what a cooldown rests. A whole login has no modelKey.
type scope struct{ provider, identity, modelKey string }

func (c Cooldown) scope() scope {
	rested := scope{provider: c.Provider, identity: c.Identity}
	if len(c.ModelKeys) > 0 {
		rested.modelKey = c.ModelKeys[0]
	}
	return rested
}

func (c Cooldown) covers(offer turn.Offer, route lanes.Route) bool {
	return c.Provider == offer.Provider && c.Identity == offer.Identity &&
		(len(c.ModelKeys) == 0 || slices.Contains(c.ModelKeys, route.ModelKey))
}

func (c Cooldown) probeDue(now time.Time) bool { return !c.ProbeAt.IsZero() && !c.ProbeAt.After(now) }

// Failure is what a turn that is skipped for the cooldown learns.
func (c Cooldown) Failure() turn.Failure {
	rested := "the model"
	if len(c.ModelKeys) == 0 {
		rested = "the login"
	}
	return turn.Failure{Class: c.Class, Message: rested + " is cooling down after " + string(c.Class), RetryAt: c.Until}
}

func (c Cooldown) status() turn.Cooldown {
	if len(c.ModelKeys) > 0 && c.Model == "" {
		c.Model = "#" + c.ModelKeys[0]
	}
	return turn.Cooldown{
		Provider: c.Provider, Identity: c.Identity, Model: c.Model, Class: c.Class, Message: c.Failure().Message,
		Until: c.Until,
	}
}

// KeptCooldown stays for a while after its end, so that failures in a row are known as such.
type KeptCooldown struct {
	Cooldown
	strikes, probes int
	// account is the one whose turn began it.
	account string
	// ceded says that another worker keeps a longer one of the same scope.
	ceded bool
}

func (k *KeptCooldown) inForce(now time.Time) bool { return !k.ceded && k.Until.After(now) }
func (k *KeptCooldown) unlisted() bool             { return len(k.ModelKeys) > 0 && k.Model == "" }

func (k *KeptCooldown) planProbe(lease time.Duration, now time.Time) {
	k.ProbeAt = now.Add(2 * lease << min(k.probes, probeDoublings))
}

// CooldownBook are those that one worker ran into. The zero value is ready to use.
type CooldownBook struct {
	mutex sync.Mutex
	kept  map[scope]*KeptCooldown
}

// Trial is an attempt as the cooldowns see it.
type Trial struct {
	Offer   turn.Offer
	Route   lanes.Route
	Account string
	Lease   time.Duration
	// Probes holds the cooldowns that let the attempt through.
	Probes []*KeptCooldown
}

// Admit reports whether the attempt may be made. If that is as a probe, no other attempt gets the same one.
func (c *CooldownBook) Admit(t *Trial, now time.Time) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var due []*KeptCooldown
	for _, kept := range c.kept {
		if !kept.inForce(now) || !kept.covers(t.Offer, t.Route) {
			continue
		}
		if !kept.probeDue(now) {
			return false
		}
		due = append(due, kept)
	}
	for _, kept := range due {
		kept.probes++
		kept.planProbe(t.Lease, now)
	}
	t.Probes = due
	return true
}

// ReturnProbes leaves the probes of an attempt that was never made to the next.
func (c *CooldownBook) ReturnProbes(t Trial, now time.Time) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, kept := range t.Probes {
		kept.probes, kept.ProbeAt = max(kept.probes-1, 0), now
	}
}

// Strike starts a cooldown if the setback calls for one and there is room for it, and returns its end.
func (c *CooldownBook) Strike(t Trial, setback lanes.AttemptFailure, now time.Time) (time.Time, bool) {
	steps := cooldownSteps[setback.Class]
	if steps == nil {
		return time.Time{}, false
	}
	cooldown := Cooldown{Provider: t.Offer.Provider, Identity: t.Offer.Identity}
	if setback.Class == turn.ClassRateLimit && !setback.WholeLogin {
		cooldown.Model, cooldown.ModelKeys = setback.Model.Listed, setback.Model.Keys(t.Route)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	kept := c.kept[cooldown.scope()]
	switch {
	case kept == nil:
		kept = &KeptCooldown{Cooldown: cooldown, account: t.Account}
		if !c.add(kept, now) {
			return time.Time{}, false
		}
	case !kept.Until.After(now): // Attempts that ran side by side and failed together are one strike.
		kept.strikes++
		kept.probes = 0
	}
	rest := steps[min(kept.strikes, len(steps)-1)]
	switch {
	case !setback.RetryAt.IsZero():
		rest = min(max(setback.RetryAt.Sub(now), time.Second), longestCooldown)
	case slices.Contains(t.Probes, kept) && kept.Until.After(now): // A probe that fails must not put the end off.
		rest = kept.Until.Sub(now)
	}
	// Round drops the monotonic clock, so that every worker compares the same ends.
	kept.Class, kept.Until, kept.ProbeAt, kept.ceded = setback.Class, now.Add(rest).Round(0), time.Time{}, false
	if rest > longCooldown {
		kept.planProbe(t.Lease, now)
	}
	return kept.Until, true
}

// add never makes room by ending a cooldown, since the turns that this released would end others in turn.
func (c *CooldownBook) add(added *KeptCooldown, now time.Time) bool {
	if added.unlisted() && c.full(added.account) {
		maps.DeleteFunc(c.kept, func(_ scope, kept *KeptCooldown) bool { return kept.unlisted() && !kept.inForce(now) })
		if c.full(added.account) {
			return false
		}
	}
	if c.kept == nil {
		c.kept = map[scope]*KeptCooldown{}
	}
	c.kept[added.scope()] = added
	return true
}

func (c *CooldownBook) full(account string) bool {
	all, own := 0, 0
	for _, kept := range c.kept {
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

// Succeed ends the cooldowns that the attempt probed, and forgets the strikes of those that are over.
// An attempt that was already running when a cooldown began proves nothing about it.
func (c *CooldownBook) Succeed(t Trial, now time.Time) {
	c.End(func(kept *KeptCooldown) bool {
		return slices.Contains(t.Probes, kept) || kept.covers(t.Offer, t.Route) && !kept.inForce(now)
	})
}

func (c *CooldownBook) End(ends func(*KeptCooldown) bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.kept, func(_ scope, kept *KeptCooldown) bool { return ends(kept) })
}

// List returns those in force. It cedes each that another worker outlasts, which leaves one worker to send probes.
func (c *CooldownBook) List(outlasted func(Cooldown) bool, now time.Time) (inForce []Cooldown) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, kept := range c.kept {
		if !kept.inForce(now) {
			continue
		}
		kept.ceded = outlasted(kept.Cooldown)
		if !kept.ceded {
			inForce = append(inForce, kept.Cooldown)
		}
	}
	return inForce
}
