package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/jetstream/embedded"
)

// folderWait is how long another process may take to open or close the embedded store.
const folderWait = 2 * time.Minute

// WithStore runs use on the store itself, with no dispatcher in between. If nothing serves the data folder, it runs a
// NATS server on it meanwhile, and other processes wait for the folder.
func WithStore(
	ctx context.Context, settings settings.Settings, use func(context.Context, *jetstream.Store) error,
) error {
	n := node{settings: settings, log: zerolog.Nop()}
	if settings.NATSURL != "" {
		return n.useStore(ctx, "", use)
	}
	folder := datadir.Folder(settings.DataDir)
	if !folder.HasStore() {
		return NoStoreError(folder)
	}
	presence, err := enterFolder(ctx, folder)
	if err != nil {
		return err
	}
	defer presence.Release()
	if presence.IsOwner() {
		return n.embedAndUseStore(ctx, use)
	}
	return n.useStore(ctx, presence.PrivateURL(), use)
}

// WithEmptyStore is WithStore for a restore. It creates an embedded store if there is none, and refuses one that has
// turns or that another process has open. A write to the store may be on disk only once fill has called sync,
// which is nil for an external server.
func WithEmptyStore(
	ctx context.Context, settings settings.Settings,
	fill func(ctx context.Context, store *jetstream.Store, sync func() error) error,
) error {
	if settings.NATSURL != "" {
		return WithStore(ctx, settings, func(ctx context.Context, store *jetstream.Store) error {
			return fill(ctx, store, nil)
		})
	}
	folder := datadir.Folder(settings.DataDir)
	if err := folder.Create(); err != nil {
		return err
	}
	presence, err := enterFolder(ctx, folder)
	if err != nil {
		return err
	}
	defer presence.Release()
	if !presence.IsOwner() {
		return jetstream.ErrInUse
	}
	// Even opening a store writes to it, so one that holds turns is never opened unsynced.
	checker := node{settings: settings, log: zerolog.Nop()}
	err = checker.embedAndUseStore(ctx, func(ctx context.Context, store *jetstream.Store) error {
		_, err := store.CheckReplaceable(ctx)
		return err
	})
	if err != nil {
		return err
	}
	filler := node{settings: settings, log: zerolog.Nop(), unsynced: true}
	return filler.embedAndUseStore(ctx, func(ctx context.Context, store *jetstream.Store) error {
		return fill(ctx, store, filler.server.Sync)
	})
}

func (n *node) embedAndUseStore(ctx context.Context, use func(context.Context, *jetstream.Store) error) error {
	if err := n.embed("127.0.0.1:0"); err != nil {
		return err
	}
	return n.useStore(ctx, "", use)
}

// useStore connects as openStore does, runs use, and closes the node.
func (n *node) useStore(
	ctx context.Context, privateURL string, use func(context.Context, *jetstream.Store) error,
) error {
	store, err := n.openStore(privateURL)
	if err == nil {
		err = n.untilWriteFails(ctx, func(ctx context.Context) error { return use(ctx, store) })
	}
	return errors.Join(err, n.close())
}

// untilWriteFails runs work, but ends it as soon as the node's embedded server fails to write. Its requests would
// otherwise only time out, which names no cause.
func (n *node) untilWriteFails(ctx context.Context, work func(context.Context) error) error {
	if n.server == nil {
		return work(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(n.server.WriteFailed(), func() { cancel(embedded.ErrUnwritable) })()
	err := work(ctx)
	if err != nil && errors.Is(context.Cause(ctx), embedded.ErrUnwritable) {
		return fmt.Errorf("%w (TURNPIKE_DATA_DIR), and run the command again", embedded.ErrUnwritable)
	}
	return err
}

func enterFolder(ctx context.Context, folder datadir.Folder) (*datadir.Presence, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, folderWait,
		fmt.Errorf("another process has kept %s locked for %s; check that it is not stopped", folder, folderWait))
	defer cancel()
	return folder.Enter(ctx)
}

// openStore connects as the settings say, or to privateURL if there is one.
func (n *node) openStore(privateURL string) (*jetstream.Store, error) {
	url, options, err := n.settings.NATS()
	if err != nil {
		return nil, program.Usage(err)
	}
	if n.server != nil {
		options = n.server.InProcess()
	} else if privateURL != "" {
		url, options = privateURL, append(options, nats.SetCustomDialer(nil))
	}
	// With an inbox of its own, the login need not be allowed to read the replies to the services.
	options = append(options, nats.CustomInboxPrefix(n.settings.Namespace+".backup"), nats.RetryOnFailedConnect(false))
	conn, err := jetstream.Connect(url, n.settings.Namespace, n.log, options...)
	if err != nil {
		return nil, err
	}
	n.conns = append(n.conns, conn)
	return jetstream.New(conn, n.settings.Namespace, n.log)
}
