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

// StoreUse is what a command does with the store that it opens.
type StoreUse int

const (
	// ReadStore shares the store with whatever runs on it.
	ReadStore StoreUse = iota
	// ReplaceStore creates an embedded store if there is none, and refuses one that another process has open.
	ReplaceStore
)

// folderWait is how long another process may take to open or close the embedded store.
const folderWait = 2 * time.Minute

// WithStore runs use on the store itself, with no dispatcher in between. If nothing serves the data folder, it runs a
// NATS server on it meanwhile, and other processes wait for the folder.
func WithStore(
	ctx context.Context, settings settings.Settings, purpose StoreUse,
	use func(context.Context, *jetstream.Store) error,
) error {
	n := node{settings: settings, log: zerolog.Nop()}
	var privateURL string
	if settings.NATSURL == "" {
		presence, err := enterFolder(ctx, datadir.Folder(settings.DataDir), purpose)
		if err != nil {
			return err
		}
		defer presence.Release()
		privateURL = presence.PrivateURL()
		if presence.IsOwner() {
			if err := n.embed("127.0.0.1:0"); err != nil {
				return err
			}
		} else if purpose == ReplaceStore {
			return jetstream.ErrInUse
		}
	}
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

func enterFolder(ctx context.Context, folder datadir.Folder, purpose StoreUse) (*datadir.Presence, error) {
	if purpose == ReplaceStore {
		if err := folder.Create(); err != nil {
			return nil, err
		}
	} else if !folder.HasStore() {
		return nil, NoStoreError(folder)
	}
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
