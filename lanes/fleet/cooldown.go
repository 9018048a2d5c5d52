package fleet

import (
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// cooldownSteps is how long a cooldown lasts after the first, second and later failures in a row, when the vendor names
// no time. A class that is not listed starts no cooldown: one request may have caused it, and must not hold up the
// rest.
var cooldownSteps = map[turn.Class][]time.Duration{
	turn.ClassRateLimit: {30 * time.Second, time.Minute, 5 * time.Minute},
	turn.ClassAuth:      {30 * time.Second, time.Minute, 5 * time.Minute},
	turn.ClassBilling:   {5 * time.Minute, 15 * time.Minute, time.Hour},
}

// StartsCooldown reports whether a failure of the class puts a login or a model into a cooldown.
func StartsCooldown(class turn.Class) bool { return cooldownSteps[class] != nil }

// Cooldown keeps a login, or one of its models, out of use for a while. Every account can see it, so it holds nothing
// that a caller wrote.
type Cooldown struct {
	Provider string `json:"provider"`
	// Identity names the login.
	Identity string `json:"identity"`
	// ModelKeys has the key of the model's own name, then those of its aliases. It is empty for a whole login.
	ModelKeys []string `json:"modelKeys,omitempty"`
	// Model is the model's name, if the config has it.
	Model string     `json:"model,omitempty"`
	Class turn.Class `json:"class"`
	Until time.Time  `json:"until"`
	// ProbeAt, if set, is when the worker that owns the cooldown lets one turn through. That turn is a probe: it
	// shows whether the vendor still turns the login away.
	ProbeAt time.Time `json:"probeAt,omitzero"`
}

// scope is what a cooldown applies to: one model of a login, or the whole login if modelKey is empty.
type scope struct{ provider, identity, modelKey string }

func (c Cooldown) scope() scope {
	covered := scope{provider: c.Provider, identity: c.Identity}
	if len(c.ModelKeys) > 0 {
		covered.modelKey = c.ModelKeys[0]
	}
	return covered
}

// covers reports whether the cooldown applies to a route's turns on the login of an offer.
func (c Cooldown) covers(offer turn.Offer, route lanes.Route) bool {
	return c.Provider == offer.Provider && c.Identity == offer.Identity &&
		(len(c.ModelKeys) == 0 || slices.Contains(c.ModelKeys, route.ModelKey))
}

func (c Cooldown) probeDue(now time.Time) bool { return !c.ProbeAt.IsZero() && !c.ProbeAt.After(now) }

// Failure returns what is recorded on a turn that skips a model because of the cooldown.
func (c Cooldown) Failure() turn.Failure {
	subject := "the model"
	if len(c.ModelKeys) == 0 {
		subject = "the login"
	}
	message := subject + " is cooling down after " + string(c.Class)
	return turn.Failure{Class: c.Class, Message: message, RetryAt: c.Until}
}

// Status returns the cooldown as it is shown to people. A model that the config does not list is shown by its key.
func (c Cooldown) Status() turn.Cooldown {
	if len(c.ModelKeys) > 0 && c.Model == "" {
		c.Model = "#" + c.ModelKeys[0]
	}
	return turn.Cooldown{
		Provider: c.Provider, Identity: c.Identity, Model: c.Model, Class: c.Class, Message: c.Failure().Message,
		Until: c.Until,
	}
}
