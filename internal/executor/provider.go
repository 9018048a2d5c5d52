package executor

import (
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

// provider is a backend that this worker runs, with how it stands on this host.
type provider struct {
	resolved registry.Provider
	rewriter *rewrite.Rewriter
	// recheck ends the wait for the next probe.
	recheck wake.Signal

	// mutex guards the fields below.
	mutex sync.Mutex
	// offer is what the latest probe found.
	offer      turn.Offer
	withdrawal *withdrawal
	// running counts the provider's attempts.
	running int
}

// newProvider puts the shared text transforms around the backend's own.
func newProvider(resolved registry.Provider, shared backends.Transforms) (*provider, error) {
	own := resolved.Config.TextTransforms
	rewriter, err := rewrite.New(backends.Transforms{
		Input: slices.Concat(shared.Input, own.Input), Output: slices.Concat(own.Output, shared.Output),
	})
	return &provider{resolved: resolved, rewriter: rewriter, recheck: wake.NewSignal()}, err
}

func (p *provider) id() string { return p.resolved.Backend.ID }

func (p *provider) traits() backends.Traits { return p.resolved.Driver.Traits() }

func (p *provider) bundlesMCP() bool {
	bundles := p.resolved.Config.BundleMCP
	return bundles != nil && *bundles
}

// identity returns the login that a provider's sessions belong to, or "" if the CLI shows none.
func (e *executor) identity(provider *provider) string {
	declared := provider.resolved.Config.Identity
	if declared != "" {
		return turn.Hash("declared " + declared)[:identityLength]
	}
	shown := provider.resolved.Driver.Login(e.host).Identity
	if shown != "" {
		return turn.Hash(shown)[:identityLength]
	}
	return ""
}

// offer returns what the fleet is told about a provider.
func (e *executor) offer(provider *provider) turn.Offer {
	provider.mutex.Lock()
	offer := provider.offer
	if provider.withdrawal != nil {
		offer.Problem = provider.withdrawal.reason
	}
	provider.mutex.Unlock()
	if offer.Problem != "" {
		return offer
	}
	offer.Identity = e.identity(provider)
	// If the CLI shows no login, each host may have another, so the host stands for it and cooldowns stay there.
	if offer.Identity == "" {
		offer.Identity = "host " + e.settings.WorkerName
	}
	return offer
}

// Offers implements claimer.Executor.
func (e *executor) Offers() []turn.Offer {
	offers := make([]turn.Offer, len(e.providerIDs))
	for index, id := range e.providerIDs {
		offers[index] = e.offer(e.providers[id])
	}
	return offers
}

// modelNames returns every name under which the config has a model, so that they share its rate limit.
func (e *executor) modelNames(provider *provider, ref string) lanes.ModelNames {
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
	for _, listed := range policy.Catalog(e.config, turn.Operator).Models {
		id, name := turn.SplitModel(listed.Ref)
		if id == provider.id() && strings.EqualFold(name, model) {
			known.Listed = name
		}
	}
	return known
}

// OffersChanged implements claimer.Executor.
func (e *executor) OffersChanged() <-chan struct{} { return e.offersChanged }
