package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
)

// inspectWait outlasts a leader election, and the time for which a store doubts that a cluster is complete.
const inspectWait = 15 * time.Second

// Inspection is what Inspect found out about an external NATS server.
type Inspection struct {
	Place, Version string
	// Role is the most that the login may do. The server was checked for what that role needs.
	Role jetstream.Role
	// Prepared says that a dispatcher has made the lanes. A caller's login cannot tell.
	Prepared bool
}

// Inspect checks an external server as a service with this login would, and leaves the store as it is. lanes is how
// many lanes the config has. The error matches jetstream.ErrUnsuitable if a service would refuse to start.
func Inspect(ctx context.Context, settings settings.Settings, lanes int) (Inspection, error) {
	l := &Link{options: Options{Settings: settings}, Place: withoutLogins(settings.NATSURL)}
	found := Inspection{Place: l.Place}
	if err := l.dial("", nats.CustomInboxPrefix(jetstream.InboxPrefix(settings.Namespace))); err != nil {
		return found, err
	}
	defer l.conn.Close()
	found.Version = l.conn.ConnectedServerVersion()
	store, err := jetstream.New(l.conn, settings.Namespace, zerolog.Nop())
	if err != nil {
		return found, err
	}
	if found.Role, err = store.LoginRole(); err != nil {
		return found, err
	}
	layout := jetstream.Layout{Replicas: settings.Replicas, StoreBytes: settings.Limits.StoreBytes, Lanes: lanes}
	ctx, cancel := context.WithTimeout(ctx, inspectWait)
	defer cancel()
	// The other roles were denied a permission on purpose, when LoginRole tried it.
	endsAtDenial := found.Role == jetstream.RoleDispatcher
	if endsAtDenial {
		ctx, cancel = store.UntilFailed(ctx)
		defer cancel()
	}
	err = retry.Do(ctx, func() error {
		err := store.CheckServer(ctx, found.Role)
		if err == nil && found.Role == jetstream.RoleDispatcher {
			err = store.CheckLayout(ctx, layout)
		}
		if err == nil && found.Role != jetstream.RoleCaller {
			found.Prepared, err = store.HasLanes(ctx)
		}
		if endsAtDenial && !retry.IsPermanent(err) {
			err = cmp.Or(context.Cause(store.Failed()), err)
		}
		return store.Diagnose(err)
	})
	if err != nil && !errors.Is(err, jetstream.ErrUnsuitable) {
		err = fmt.Errorf("%w; check that most of the NATS nodes at %s are up", err, found.Place)
	}
	return found, err
}
