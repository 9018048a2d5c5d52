package dispatcher

import (
	"context"
	"errors"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	auditEvery = 24 * time.Hour
	// auditWait is how long a start or a status waits for an audit. That of a large store goes on in the background.
	auditWait = 3 * time.Second
	// auditableBytes is about the largest store whose audit can end within that time.
	auditableBytes = 256 << 20
	// streamsCheckEvery is how often a service looks for streams that have vanished.
	streamsCheckEvery = 5 * time.Second
)

// mayAct reports whether a turn could change anything outside its conversation. A worker can tell more exactly, from
// the agent's tools; this errs towards yes.
func (s *Service) mayAct(entry lanes.Entry) bool {
	return slices.ContainsFunc(entry.Plan.Chain, func(model string) bool {
		provider, known := s.Config().Providers[turn.ProviderOf(model)]
		switch {
		case !known:
			return true
		case provider.Config.SideEffects != nil:
			return *provider.Config.SideEffects
		case s.Config().ToolSource(turn.ProviderOf(model)) == config.PluginCLI:
			return true
		default:
			traits := provider.Driver.Traits()
			return !traits.Confined || !entry.Plan.Stateless && !traits.TakesHistory
		}
	})
}

// newAuditStarter returns a function that begins the audits of the whole store, and waits a little for the first. A
// service calls it when it starts. A command lives for moments, so it does so only when it is asked for the status.
func (s *Service) newAuditStarter(ctx context.Context) func() {
	wanted, audited := make(chan struct{}, 1), make(chan struct{})
	s.background.Go(func() {
		select {
		case <-wanted:
		case <-ctx.Done():
			return
		}
		gap := s.audit(ctx)
		close(audited)
		for retry.Sleep(ctx, gap) {
			gap = s.audit(ctx)
		}
	})
	return func() {
		select {
		case wanted <- struct{}{}:
		default:
		}
		// A service does not put off its start for an audit that cannot end in time.
		if s.options.Role == RoleService {
			if size, _, err := s.store.Usage(ctx); err == nil && size > auditableBytes {
				return
			}
		}
		select {
		case <-audited:
		case <-ctx.Done():
		case <-time.After(auditWait):
		}
	}
}

// audit looks through the store for damage, logs all that is known, and returns when to look again.
func (s *Service) audit(ctx context.Context) time.Duration {
	err := s.store.Audit(ctx, lanes.Recovery{ReportOnly: s.options.Role == RoleReader, MayAct: s.mayAct})
	if s.options.Role == RoleService {
		warnings, _ := s.damageWarnings(ctx) // The audit has then failed too.
		for _, warning := range warnings {
			s.options.Log.Error().Msg(warning)
		}
	}
	if err != nil && ctx.Err() == nil {
		s.options.Log.Warn().Err(err).Msg("the audit of the store did not finish; trying again in a minute")
		return time.Minute
	}
	return auditEvery
}

func (s *Service) damageWarnings(ctx context.Context) (warnings []string, _ error) {
	damage, err := s.store.Damage(ctx)
	for _, text := range damage {
		warnings = append(warnings, "the store is damaged: "+text+
			"; restore a backup, or accept the loss with: turnpike status --dismiss-damage")
	}
	return warnings, err
}

// keepWatchingStore deals with a NATS server that has come back changed. It makes the streams that are missing beside
// the log, and audits the store again, since a server meets damage when it opens its files.
func (s *Service) keepWatchingStore(ctx context.Context) {
	reconnects := s.options.Conn.Stats().Reconnects
	for retry.Sleep(ctx, streamsCheckEvery) {
		now := s.options.Conn.Stats().Reconnects
		err := s.store.CheckStreams(ctx)
		switch {
		case errors.Is(err, natsjs.ErrStreamNotFound) && s.store.CheckLog(ctx) != nil:
			// A new log would get in the way of a restore that is in progress.
			s.options.Log.Error().Msg("the log has gone; restore it, or restart this dispatcher to begin an empty one")
		case errors.Is(err, natsjs.ErrStreamNotFound):
			s.options.Log.Error().Err(err).Msg("a stream has gone; making it again")
			if err := s.prepare(ctx); err == nil {
				s.scheduler.Refold()
			}
		case err == nil && now != reconnects && s.audit(ctx) == auditEvery:
			reconnects = now
		}
	}
}
