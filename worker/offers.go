package worker

import (
	"context"
	"sync"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// probeEvery lets a worker notice a CLI that was installed, upgraded or removed under it.
	probeEvery = 30 * time.Second
	// quickProbe is how long the start waits for the probes, so that most are in the worker's first beat.
	quickProbe      = 25 * time.Millisecond
	identityLength  = 16
	maxProblemBytes = 600
)

// probed is a provider with what the latest probe found.
type probed struct {
	backends.Provider
	rewriter *backends.Rewriter

	mutex sync.Mutex
	offer turn.Offer
}

// startProbes keeps every provider's offer up to date.
func (r *runner) startProbes() {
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
				case <-time.After(probeEvery):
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

func (r *runner) probe(ctx context.Context, provider *probed) {
	install, err := provider.Driver.Probe(ctx, r.host)
	if ctx.Err() != nil {
		return
	}
	offer := turn.Offer{Provider: provider.Backend.ID, CLIVersion: install.Version}
	if err != nil {
		offer.Problem = lanes.Clip(err.Error(), maxProblemBytes)
	}
	provider.mutex.Lock()
	changed := offer != provider.offer
	provider.offer = offer
	provider.mutex.Unlock()
	if !changed {
		return
	}
	r.log.Debug().Str("provider", offer.Provider).Str("version", offer.CLIVersion).Str("problem", offer.Problem).Msg("checked a backend")
	select {
	case r.offersChanged <- struct{}{}:
	default:
	}
}

// identity returns the login that a provider's sessions belong to, or "" if the CLI shows none.
func (r *runner) identity(provider *probed) string {
	if declared := provider.Config.Identity; declared != "" {
		return turn.Hash("declared " + declared)[:identityLength]
	}
	if shown := provider.Driver.Login(r.host).Identity; shown != "" {
		return turn.Hash(shown)[:identityLength]
	}
	return ""
}

func (r *runner) offer(provider *probed) turn.Offer {
	provider.mutex.Lock()
	offer := provider.offer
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
func (r *runner) Offers() []turn.Offer {
	offers := make([]turn.Offer, len(r.providerIDs))
	for index, id := range r.providerIDs {
		offers[index] = r.offer(r.providers[id])
	}
	return offers
}

// OffersChanged implements lanes.Runner.
func (r *runner) OffersChanged() <-chan struct{} { return r.offersChanged }
