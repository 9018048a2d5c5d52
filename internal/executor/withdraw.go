package executor

import (
	"context"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/turn"
)

// withdrawal keeps a CLI that does not obey the policy out of use, until its version changes.
type withdrawal struct {
	reason string
	// version is the faulty one, as the first probe after the fault finds it. The probe before the fault may have
	// seen an older version, which was then upgraded.
	version *string
}

// withdraw stops offering a provider. Its running attempts go on, since each is checked by itself.
func (e *executor) withdraw(ctx context.Context, provider *provider, cause string) {
	reason := "withdrawn until its version changes or the worker restarts: " + clip.Text(cause, maxProblemBytes)
	provider.standing.mutex.Lock()
	first := provider.standing.withdrawal == nil
	if first {
		provider.standing.withdrawal = &withdrawal{reason: reason}
	}
	provider.standing.mutex.Unlock()
	if !first {
		return
	}
	e.log.Error().Str("provider", provider.id()).Str("reason", cause).Msg("withdrew a backend")
	e.offersChanged.Raise()
	e.pool.DropProvider(provider.id())
	e.probe(ctx, provider)
	provider.standing.recheck.Raise()
}

// endWithdrawalIfUpgraded ends a withdrawal, and returns true, if a probe has found another version than the faulty
// one. The caller holds the provider's mutex.
func (e *executor) endWithdrawalIfUpgraded(provider *provider, version string) bool {
	withdrawn := provider.standing.withdrawal
	if withdrawn == nil {
		return false
	}
	if withdrawn.version == nil {
		withdrawn.version = &version
	}
	// An attempt that is still running would leave a warm process of the old version.
	if *withdrawn.version == version || provider.standing.running > 0 {
		return false
	}
	e.pool.DropProvider(provider.id())
	provider.standing.withdrawal = nil
	e.log.Info().Str("provider", provider.id()).Str("version", version).Msg("offering a withdrawn backend again")
	return true
}

// startAttempt refuses an attempt on a withdrawn provider. Otherwise no withdrawal ends until endAttempt is called.
func (p *provider) startAttempt() error {
	p.standing.mutex.Lock()
	defer p.standing.mutex.Unlock()
	if p.standing.withdrawal != nil {
		return backends.Reported(turn.ClassUnavailable, "%s is %s", p.id(), p.standing.withdrawal.reason)
	}
	p.standing.running++
	return nil
}

func (p *provider) endAttempt() {
	p.standing.mutex.Lock()
	defer p.standing.mutex.Unlock()
	p.standing.running--
}
