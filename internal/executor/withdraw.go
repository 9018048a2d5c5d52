package executor

import (
	"context"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/lanes/claimer"
	"github.com/turnpike/turnpike/turn"
)

// withdrawal keeps a CLI that does not obey the policy out of use, until its version changes.
type withdrawal struct {
	reason string
	// version is that of the first probe after the fault. The one before may predate the upgrade that caused it.
	version *string
}

// withdraw stops offering a provider. Its running attempts go on, since each is checked by itself.
func (r *executor) withdraw(ctx context.Context, provider *probed, cause string) {
	reason := "withdrawn until its version changes or the worker restarts: " + clip.Text(cause, maxProblemBytes)
	provider.mutex.Lock()
	first := provider.withdrawal == nil
	if first {
		provider.withdrawal = &withdrawal{reason: reason}
	}
	provider.mutex.Unlock()
	if !first {
		return
	}
	r.log.Error().Str("provider", provider.Backend.ID).Str("reason", cause).Msg("withdrew a backend")
	raise(r.offersChanged)
	r.pool.DropProvider(provider.Backend.ID)
	r.probe(ctx, provider)
	raise(provider.recheck)
}

// reviewWithdrawal reports whether a probe's version has ended a withdrawal. The provider is locked.
func (r *executor) reviewWithdrawal(provider *probed, version string) bool {
	withdrawn := provider.withdrawal
	if withdrawn == nil {
		return false
	}
	if withdrawn.version == nil {
		withdrawn.version = &version
	}
	// An attempt that is still running would leave a warm process of the old version.
	if *withdrawn.version == version || provider.running > 0 {
		return false
	}
	r.pool.DropProvider(provider.Backend.ID)
	provider.withdrawal = nil
	r.log.Info().Str("provider", provider.Backend.ID).Str("version", version).Msg("offering a withdrawn backend again")
	return true
}

// use calls run unless the provider is withdrawn, and keeps a withdrawal from ending meanwhile.
func (p *probed) use(run func() (claimer.Report, error)) (claimer.Report, error) {
	p.mutex.Lock()
	withdrawn := p.withdrawal
	p.running++
	p.mutex.Unlock()
	defer func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.running--
	}()
	if withdrawn != nil {
		return claimer.Report{}, backends.Reported(turn.ClassUnavailable, "%s is %s", p.Backend.ID, withdrawn.reason)
	}
	return run()
}
