package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/jetstream"
)

// checkServer checks the external NATS, if there is one, and reports whether it is usable.
func (u *checkup) checkServer(ctx context.Context, cfg *config.Config) bool {
	if u.settings.NATSURL == "" {
		return true
	}
	found, err := link.Inspect(ctx, u.settings, len(policy.LaneWidths(cfg)))
	if err != nil {
		u.unsuitable = errors.Is(err, jetstream.ErrUnsuitable)
		u.add(severityProblem, "nats", err.Error())
		return false
	}
	u.role = found.Role
	u.add(severityOK, "nats",
		fmt.Sprintf("connected to %s; NATS %s has what a %s needs", found.Place, found.Version, found.Role))
	if found.Role != jetstream.RoleCaller && !found.Prepared {
		u.add(severityProblem, "fleet",
			fmt.Sprintf("no dispatcher has served the namespace %q yet; start one", u.settings.Namespace))
		return false
	}
	return true
}

// checkFleet reports whether turns can be submitted.
func (u *checkup) checkFleet(live bool) bool {
	ctx, err := u.in.open(link.Options{Settings: u.settings, Worker: live})
	switch {
	case errors.Is(err, link.ErrNotCaller) && u.role != jetstream.RoleCaller:
		u.add(severityNote, "fleet", fmt.Sprintf(
			"its status is not open to a %s's login; run `turnpike status` with an operator's", u.role))
		if live {
			u.add(severityProblem, "fleet", "--live submits turns, which needs an operator's login")
		}
		return false
	case errors.Is(err, app.ErrNoStore):
		u.add(severityOK, "nats",
			"embedded; `turnpike agent` or `turnpike serve` will create the store in "+u.settings.DataDir)
		return true
	case err != nil:
		u.add(severityProblem, "nats", err.Error())
		return false
	case u.in.link.Private:
		u.add(severityOK, "nats", "embedded; no service is up, and the store in "+u.in.link.Place+" opens")
		return true
	case u.settings.NATSURL == "":
		u.add(severityOK, "nats", "connected to "+u.in.link.Place)
	}
	status, err := u.in.link.Status(ctx)
	if err != nil {
		u.add(severityProblem, "fleet", err.Error())
		return false
	}
	if len(status.Workers) == 0 {
		u.add(severityProblem, "fleet", "no worker is up; start `worker`")
		return false
	}
	u.add(severityOK, "fleet",
		count(len(status.Dispatchers), "dispatcher")+" and "+count(len(status.Workers), "worker"))
	for _, warning := range status.Warnings {
		u.add(severityProblem, "fleet", warning)
	}
	return true
}
