package executor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/rewrite"
	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const identityLength = 16

// provider is a backend that this worker runs, with one set of settings. A reload that changes them makes a new one.
type provider struct {
	resolved registry.Provider
	rewriter *rewrite.Rewriter
	// fingerprint is equal for providers whose processes would be started alike.
	fingerprint string
	standing    *standing
	stopProbing context.CancelFunc
	// offer is what the latest probe found. The standing's mutex guards it.
	offer turn.Offer
}

// standing is the part of a provider that outlasts a change of its settings, and its removal from the config.
type standing struct {
	// recheck ends the wait for the next probe.
	recheck wake.Signal

	// mutex guards the fields below.
	mutex      sync.Mutex
	withdrawal *withdrawal
	// running counts the provider's attempts.
	running int
}

func newStanding() *standing { return &standing{recheck: wake.NewSignal()} }

// newProvider ties the driver to a host, and puts the shared text transforms around the backend's own.
func newProvider(resolved registry.Provider, host backends.Host, shared backends.Transforms) (*provider, error) {
	resolved.Driver = hostedDriver{driver: resolved.Driver, host: host}
	own := resolved.Config.TextTransforms
	rewriter, err := rewrite.New(backends.Transforms{
		Input: slices.Concat(shared.Input, own.Input), Output: slices.Concat(own.Output, shared.Output),
	})
	unchecked := turn.Offer{Provider: resolved.Backend.ID, Problem: "still being checked", Checking: true}
	return &provider{resolved: resolved, rewriter: rewriter, offer: unchecked}, err
}

func (p *provider) id() string { return p.resolved.Backend.ID }

func (p *provider) traits() backends.Traits { return p.resolved.Driver.Traits() }

func (p *provider) bundlesMCP() bool {
	bundles := p.resolved.Config.BundleMCP
	return bundles != nil && *bundles
}

// identity returns the login that a provider's sessions belong to, or "" if the CLI shows none.
func (e *executor) identity(provider *provider) string {
	return provider.identityOf(provider.resolved.Driver.Login(e.host))
}

func (p *provider) identityOf(login backends.Login) string {
	declared := p.resolved.Config.Identity
	if declared != "" {
		return turn.Hash("declared " + declared)[:identityLength]
	}
	if login.Identity != "" {
		return turn.Hash(login.Identity)[:identityLength]
	}
	return ""
}

// offer returns what the fleet is told about a provider.
func (e *executor) offer(provider *provider) turn.Offer {
	provider.standing.mutex.Lock()
	offer := provider.offer
	if provider.standing.withdrawal != nil {
		offer.Problem, offer.Checking = provider.standing.withdrawal.reason, false
	}
	provider.standing.mutex.Unlock()
	if offer.Problem != "" {
		return offer
	}
	login := provider.resolved.Driver.Login(e.host)
	offer.Identity, offer.NoLogin = provider.identityOf(login), login.Problem != ""
	// If the CLI shows no login, each host may have another, so the host stands for it and cooldowns stay there.
	if offer.Identity == "" {
		offer.Identity = "host " + e.settings.WorkerName
	}
	return offer
}

// Offers implements claimer.Executor.
func (e *executor) Offers() []turn.Offer {
	current := e.snapshot.Load()
	offers := make([]turn.Offer, len(current.providerIDs))
	for index, id := range current.providerIDs {
		offers[index] = e.offer(current.providers[id])
	}
	return offers
}

// modelNames returns every name under which the config has a model, so that they share its rate limit.
func (s *snapshot) modelNames(provider *provider, ref string) lanes.ModelNames {
	_, asked := turn.SplitModel(ref)
	model := provider.resolved.Config.Model(asked)
	known := lanes.ModelNames{Names: []string{model}}
	for _, alias := range slices.Sorted(maps.Keys(provider.resolved.Config.ModelAliases)) {
		name := provider.resolved.Config.ModelAliases[alias]
		if strings.EqualFold(name, model) {
			known.Names = append(known.Names, alias)
			known.Listed = name
		}
	}
	for _, listed := range policy.Catalog(s.config, turn.Operator).Models {
		id, name := turn.SplitModel(listed.Ref)
		if id == provider.id() && strings.EqualFold(name, model) {
			known.Listed = name
		}
	}
	return known
}

// OffersChanged implements claimer.Executor.
func (e *executor) OffersChanged() <-chan struct{} { return e.offersChanged }
