package executor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/rewrite"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// probeEvery lets a worker notice a CLI that was installed, upgraded or removed under it.
	probeEvery = 30 * time.Second
	// probeWithdrawnEvery is sooner, since someone is likely to be mending the CLI.
	probeWithdrawnEvery = 2 * time.Second
	// quickProbe is how long the start waits for the probes, so that most are in the worker's first beat.
	quickProbe      = 25 * time.Millisecond
	identityLength  = 16
	maxProblemBytes = 600
)

// probed is a provider with what the latest probe found.
type probed struct {
	registry.Provider
	rewriter *rewrite.Rewriter
	// recheck ends the wait for the next probe.
	recheck chan struct{}

	mutex      sync.Mutex
	offer      turn.Offer
	withdrawal *withdrawal
	// running counts the provider's attempts.
	running int
}

func (p *probed) probeGap() time.Duration {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.withdrawal != nil {
		return probeWithdrawnEvery
	}
	return probeEvery
}

// raise signals on a channel with a buffer of one, unless a signal is pending.
func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// startProbes keeps every provider's offer up to date.
func (r *executor) startProbes() {
	var first sync.WaitGroup
	for id, provider := range r.providers {
		provider.offer = turn.Offer{Provider: id, Problem: "still being checked", Checking: true}
		first.Add(1)
		r.background.Go(func() {
			for probedOnce := sync.OnceFunc(first.Done); ; {
				r.probe(r.ctx, provider)
				probedOnce()
				select {
				case <-r.ctx.Done():
					return
				case <-provider.recheck:
				case <-time.After(provider.probeGap()):
				}
			}
		})
	}
	done := make(chan struct{})
	r.background.Go(func() { first.Wait(); close(done) })
	select {
	case <-done:
	case <-time.After(quickProbe):
	}
	select {
	case <-r.offersChanged:
	default:
	}
}

func (r *executor) probe(ctx context.Context, provider *probed) {
	install, err := provider.Driver.Probe(ctx, r.host)
	if ctx.Err() != nil {
		return
	}
	offer := turn.Offer{Provider: provider.Backend.ID, CLIVersion: install.Version}
	if err != nil {
		offer.Problem = clip.Text(err.Error(), maxProblemBytes)
	}
	provider.mutex.Lock()
	changed := offer != provider.offer
	provider.offer = offer
	if err == nil && r.reviewWithdrawal(provider, install.Version) {
		changed = true
	}
	provider.mutex.Unlock()
	if !changed {
		return
	}
	r.log.Debug().Str("provider", offer.Provider).Str("version", offer.CLIVersion).Str("problem", offer.Problem).Msg("checked a backend")
	raise(r.offersChanged)
}

// identity returns the login that a provider's sessions belong to, or "" if the CLI shows none.
func (r *executor) identity(provider *probed) string {
	if declared := provider.Config.Identity; declared != "" {
		return turn.Hash("declared " + declared)[:identityLength]
	}
	if shown := provider.Driver.Login(r.host).Identity; shown != "" {
		return turn.Hash(shown)[:identityLength]
	}
	return ""
}

func (r *executor) offer(provider *probed) turn.Offer {
	provider.mutex.Lock()
	offer := provider.offer
	if provider.withdrawal != nil {
		offer.Problem = provider.withdrawal.reason
	}
	provider.mutex.Unlock()
	if offer.Problem != "" {
		return offer
	}
	// A login that cannot be told apart may differ on each host, so its cooldowns stay there.
	if offer.Identity = r.identity(provider); offer.Identity == "" {
		offer.Identity = "host " + r.settings.WorkerName
	}
	return offer
}

// Offers implements lanes.Runner.
func (r *executor) Offers() []turn.Offer {
	offers := make([]turn.Offer, len(r.providerIDs))
	for index, id := range r.providerIDs {
		offers[index] = r.offer(r.providers[id])
	}
	return offers
}

// modelNames returns every name under which the config has a model, so that they share its rate limit.
func (r *executor) modelNames(provider *probed, ref string) lanes.ModelNames {
	_, asked := turn.SplitModel(ref)
	model := provider.Config.Model(asked)
	known := lanes.ModelNames{Names: []string{model}}
	for _, alias := range slices.Sorted(maps.Keys(provider.Config.ModelAliases)) {
		if name := provider.Config.ModelAliases[alias]; strings.EqualFold(name, model) {
			known.Names, known.Listed = append(known.Names, alias), name
		}
	}
	for _, listed := range policy.Catalog(r.config, turn.Operator).Models {
		id, name := turn.SplitModel(listed.Ref)
		if id == provider.Backend.ID && strings.EqualFold(name, model) {
			known.Listed = name
		}
	}
	return known
}

// OffersChanged implements lanes.Runner.
func (r *executor) OffersChanged() <-chan struct{} { return r.offersChanged }
