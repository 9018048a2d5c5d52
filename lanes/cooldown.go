package lanes

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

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
	modelKeyLength     = 12
)

// cooldownSteps is how long a cooldown lasts after each failure in a row, when the vendor names no time.
// The other classes may be down to one request, and must not hold up the rest.
var cooldownSteps = map[turn.Class][]time.Duration{
	turn.ClassRateLimit: {30 * time.Second, time.Minute, 5 * time.Minute},
	turn.ClassAuth:      {30 * time.Second, time.Minute, 5 * time.Minute},
	turn.ClassBilling:   {5 * time.Minute, 15 * time.Minute, time.Hour},
}

// modelKey stands for a model's name wherever other accounts' turns are decided, since a caller wrote that name.
func modelKey(name string) string { return turn.Hash(strings.ToLower(name))[:modelKeyLength] }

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

func (c Cooldown) covers(offer turn.Offer, route Route) bool {
	return c.Provider == offer.Provider && c.Identity == offer.Identity &&
		(len(c.ModelKeys) == 0 || slices.Contains(c.ModelKeys, route.ModelKey))
}

func (c Cooldown) probeDue(now time.Time) bool { return !c.ProbeAt.IsZero() && !c.ProbeAt.After(now) }

// failure is what a turn that is skipped for the cooldown learns.
func (c Cooldown) failure() turn.Failure {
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
		Provider: c.Provider, Identity: c.Identity, Model: c.Model, Class: c.Class, Message: c.failure().Message,
		Until: c.Until,
	}
}

// keptCooldown stays for a while after its end, so that failures in a row are known as such.
type keptCooldown struct {
	Cooldown
	strikes, probes int
	// account is the one whose turn began it.
	account string
	// ceded says that another worker keeps a longer one of the same scope.
	ceded bool
}

func (k *keptCooldown) inForce(now time.Time) bool { return !k.ceded && k.Until.After(now) }
func (k *keptCooldown) unlisted() bool             { return len(k.ModelKeys) > 0 && k.Model == "" }

func (k *keptCooldown) planProbe(lease time.Duration, now time.Time) {
	k.ProbeAt = now.Add(2 * lease << min(k.probes, probeDoublings))
}

// cooldowns are those that one worker ran into. The zero value is ready to use.
type cooldowns struct {
	mutex sync.Mutex
	kept  map[scope]*keptCooldown
}

// trial is an attempt as the cooldowns see it.
type trial struct {
	offer   turn.Offer
	route   Route
	account string
	lease   time.Duration
	// probes holds the cooldowns that let the attempt through.
	probes []*keptCooldown
}

// admit reports whether the attempt may be made. If that is as a probe, no other attempt gets the same one.
func (c *cooldowns) admit(t *trial, now time.Time) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var due []*keptCooldown
	for _, kept := range c.kept {
		if !kept.inForce(now) || !kept.covers(t.offer, t.route) {
			continue
		}
		if !kept.probeDue(now) {
			return false
		}
		due = append(due, kept)
	}
	for _, kept := range due {
		kept.probes++
		kept.planProbe(t.lease, now)
	}
	t.probes = due
	return true
}

// returnProbes leaves the probes of an attempt that was never made to the next.
func (c *cooldowns) returnProbes(t trial, now time.Time) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, kept := range t.probes {
		kept.probes, kept.ProbeAt = max(kept.probes-1, 0), now
	}
}

// strike starts a cooldown if the setback calls for one and there is room for it, and returns its end.
func (c *cooldowns) strike(t trial, setback Setback, now time.Time) (time.Time, bool) {
	steps := cooldownSteps[setback.Class]
	if steps == nil {
		return time.Time{}, false
	}
	cooldown := Cooldown{Provider: t.offer.Provider, Identity: t.offer.Identity}
	if setback.Class == turn.ClassRateLimit && !setback.WholeLogin {
		cooldown.Model, cooldown.ModelKeys = setback.Model.Listed, setback.Model.keys(t.route)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	kept := c.kept[cooldown.scope()]
	switch {
	case kept == nil:
		kept = &keptCooldown{Cooldown: cooldown, account: t.account}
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
	case slices.Contains(t.probes, kept) && kept.Until.After(now): // A probe that fails must not put the end off.
		rest = kept.Until.Sub(now)
	}
	// Round drops the monotonic clock, so that every worker compares the same ends.
	kept.Class, kept.Until, kept.ProbeAt, kept.ceded = setback.Class, now.Add(rest).Round(0), time.Time{}, false
	if rest > longCooldown {
		kept.planProbe(t.lease, now)
	}
	return kept.Until, true
}

// add never makes room by ending a cooldown, since the turns that this released would end others in turn.
func (c *cooldowns) add(added *keptCooldown, now time.Time) bool {
	if added.unlisted() && c.full(added.account) {
		maps.DeleteFunc(c.kept, func(_ scope, kept *keptCooldown) bool { return kept.unlisted() && !kept.inForce(now) })
		if c.full(added.account) {
			return false
		}
	}
	if c.kept == nil {
		c.kept = map[scope]*keptCooldown{}
	}
	c.kept[added.scope()] = added
	return true
}

func (c *cooldowns) full(account string) bool {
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

// succeed ends the cooldowns that the attempt probed, and forgets the strikes of those that are over.
// An attempt that was already running when a cooldown began proves nothing about it.
func (c *cooldowns) succeed(t trial, now time.Time) {
	c.end(func(kept *keptCooldown) bool {
		return slices.Contains(t.probes, kept) || kept.covers(t.offer, t.route) && !kept.inForce(now)
	})
}

func (c *cooldowns) end(ends func(*keptCooldown) bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.kept, func(_ scope, kept *keptCooldown) bool { return ends(kept) })
}

// list returns those in force. It cedes each that another worker outlasts, which leaves one worker to send probes.
func (c *cooldowns) list(outlasted func(Cooldown) bool, now time.Time) (inForce []Cooldown) {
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

// ModelNames is what a worker's config knows of a model.
type ModelNames struct {
	// Names has the name that the backend is given, then its aliases.
	Names []string
	// Listed is the first of them, unless only a caller has ever written it.
	Listed string
}

func (m ModelNames) keys(route Route) (keys []string) {
	for _, name := range m.Names {
		keys = append(keys, modelKey(name))
	}
	if !slices.Contains(keys, route.ModelKey) {
		keys = append(keys, route.ModelKey)
	}
	return keys
}
