package link

import (
	"context"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/jetstream"
)

// DismissDamage ends the warnings about the damage that has been found in the store. It writes to the store itself, so
// on an external server it needs a dispatcher's login.
func (l *Link) DismissDamage(ctx context.Context) error {
	settings := l.options.Settings
	conn := l.conn
	if settings.NATSURL != "" {
		// A dispatcher's login may read only the services' reply inboxes.
		url, login, err := settings.NATS()
		if err != nil {
			return err
		}
		if conn, err = jetstream.Connect(url, settings.Namespace, zerolog.Nop(), login...); err != nil {
			return err
		}
		defer conn.Close()
	}
	store, err := jetstream.New(conn, settings.Namespace, zerolog.Nop())
	if err == nil {
		err = store.DismissDamage(ctx)
	}
	if err != nil {
		return fmt.Errorf("dismiss the damage: %w; on an external server, use a dispatcher's NATS login", err)
	}
	return nil
}
