package executor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
)

const (
	// probeEvery lets a worker notice a CLI that was installed, upgraded or removed under it.
	probeEvery = 30 * time.Second
	// probeWithdrawnEvery is shorter, since someone is likely to be repairing a CLI that was withdrawn.
	probeWithdrawnEvery = 2 * time.Second
	// quickProbe is how long the start waits for the probes, so that most are in the worker's first heartbeat.
	quickProbe      = 25 * time.Millisecond
	maxProblemBytes = 600
)

func (p *provider) probeGap() time.Duration {
	p.standing.mutex.Lock()
	defer p.standing.mutex.Unlock()
	if p.standing.withdrawal != nil {
		return probeWithdrawnEvery
	}
	return probeEvery
}

// startProbes keeps every provider's offer up to date. A probe asks the driver whether this host can run the backend.
func (e *executor) startProbes() {
	var first sync.WaitGroup
	for _, provider := range e.snapshot.Load().providers {
		first.Add(1)
		e.startProbing(provider, first.Done)
	}
	done := make(chan struct{})
	e.background.Go(func() {
		first.Wait()
		close(done)
	})
	select {
	case <-done:
	case <-time.After(quickProbe):
	}
}

// startProbing probes a provider until its stopProbing is called. It calls probed after the first time.
func (e *executor) startProbing(provider *provider, probed func()) {
	ctx, stop := context.WithCancel(e.ctx)
	provider.stopProbing = stop
	e.background.Go(func() {
		e.probe(ctx, provider)
		probed()
		for {
			select {
			case <-ctx.Done():
				return
			case <-provider.standing.recheck:
			case <-time.After(provider.probeGap()):
			}
			e.probe(ctx, provider)
		}
	})
}

func (e *executor) probe(ctx context.Context, provider *provider) {
	install, err := provider.resolved.Driver.Probe(ctx, e.host)
	if ctx.Err() != nil {
		return
	}
	offer := turn.Offer{Provider: provider.id(), CLIVersion: install.Version}
	if err != nil {
		offer.Problem = clip.Text(err.Error(), maxProblemBytes)
		offer.Absent = isAbsent(provider.resolved, e.settings, e.snapshot.Load().config, e.host.Env)
	}
	provider.standing.mutex.Lock()
	worked := provider.offer.Problem == ""
	provider.standing.mutex.Unlock()
	// A CLI may fail for want of room. It is probed again when the worker comes back.
	if err != nil && worked && isHostFault(e.blameHost(err)) {
		return
	}
	provider.standing.mutex.Lock()
	changed := offer != provider.offer
	provider.offer = offer
	if err == nil {
		ended := e.endWithdrawalIfUpgraded(provider, install.Version)
		changed = changed || ended
	}
	provider.standing.mutex.Unlock()
	if !changed {
		return
	}
	e.log.Debug().Str("provider", offer.Provider).Str("version", offer.CLIVersion).
		Str("problem", offer.Problem).Msg("checked a backend")
	e.offersChanged.Raise()
}

// isAbsent reports whether a provider whose probe failed is merely one that nobody has installed or asked for here.
func isAbsent(provider registry.Provider, settings settings.Settings, cfg *config.Config, env []string) bool {
	id := provider.Backend.ID
	_, notInstalled := provider.Config.LookPath(id, env)
	return notInstalled != nil && !cfg.Configures(id) && !slices.Contains(settings.WorkerBackends, id)
}
