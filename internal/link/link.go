// Package link connects a turnpike command to a dispatcher: through an external NATS server, through the process that
// owns the data folder, or by starting a private server when nothing runs.
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/turn"
)

const (
	// ownerWait is how long another process may take to open or close the store.
	ownerWait = 2 * time.Minute
	// restartWait is how long a command waits for a service on this host to come back after a restart.
	restartWait   = 30 * time.Second
	reconnectWait = 250 * time.Millisecond
)

// Link is a client that also holds what the command needs to stay connected: the connection, its locks on the data
// folder, and its private server if it runs one.
type Link struct {
	*client.Client
	// Place names the external server, or else the data folder.
	Place string
	// Private says that no service is up, and that this command or another runs the server.
	Private bool

	options Options
	conn    *nats.Conn
	// presence is nil with an external server.
	presence *datadir.Presence
	// server is nil unless this command runs a private server.
	server *app.PrivateServer
}

// Open connects to the external server if the settings name one. Otherwise it connects to the owner of the data folder,
// or becomes that owner. The caller must close the link.
func Open(ctx context.Context, options Options) (*Link, error) {
	options.Account = cmp.Or(options.Account, turn.Operator)
	if err := turn.CheckAccount(options.Account); err != nil {
		return nil, err
	}
	l := &Link{options: options, Place: options.Settings.DataDir}
	var err error
	if options.Settings.NATSURL != "" {
		l.Place = withoutLogins(options.Settings.NATSURL)
		err = l.dialExternal()
	} else {
		err = l.openFolder(ctx)
	}
	if err == nil {
		clientOptions := client.Options{Account: options.Account, Namespace: options.Settings.Namespace}
		l.Client, err = client.New(l.conn, clientOptions)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// ErrNotCaller is matched by the error of a login that may not call the dispatchers, such as a worker's.
var ErrNotCaller = errors.New("this command needs an operator's NATS login")

// dialExternal connects with a reply inbox that the NATS login may read. A command that acts as another account may
// have that account's login, which can read only the account's inbox, or the operator's, which can read only the
// default one. So it tries the account's inbox first, and takes the default one if that is denied.
func (l *Link) dialExternal() error {
	prefixes := []string{strings.TrimSuffix(nats.InboxPrefix, ".")}
	if l.options.Account != turn.Operator {
		prefixes = slices.Insert(prefixes, 0, turn.InboxPrefix(l.options.Account))
	}
	for _, prefix := range prefixes {
		if err := l.dial("", nats.MaxReconnects(-1), nats.CustomInboxPrefix(prefix)); err != nil {
			return err
		}
		_, err := l.conn.Subscribe(l.conn.NewInbox(), func(*nats.Msg) {})
		err = cmp.Or(err, l.conn.Flush())
		if !errors.Is(l.conn.LastError(), nats.ErrPermissionViolation) {
			return err
		}
		l.conn.Close()
	}
	return program.Usagef("%w, and this one may not subscribe to %s.>; if it is a worker's, run the command on a "+
		"dispatcher's host, or give it an operator's login in TURNPIKE_NATS_URL", ErrNotCaller, prefixes[0])
}

// dial connects as the settings say, or to privateURL if there is one.
func (l *Link) dial(privateURL string, extra ...nats.Option) error {
	address, options, err := l.options.Settings.NATS()
	if err != nil {
		return program.Usage(err)
	}
	options = append(options, nats.Name("turnpike command"),
		nats.Timeout(5*time.Second), nats.ReconnectWait(reconnectWait),
		nats.PingInterval(5*time.Second), nats.MaxPingsOutstanding(3),
		// The default handler prints to stderr what the failing call reports anyway.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if privateURL != "" {
		address, options = privateURL, append(options, nats.SetCustomDialer(nil))
	}
	l.conn, err = nats.Connect(address, append(options, extra...)...)
	refusal := jetstream.RefusedConnection(err)
	switch {
	case err == nil:
		return nil
	case refusal != nil:
		return program.Usagef("%s: %w", l.Place, refusal)
	case l.options.Settings.NATSURL != "":
		return fmt.Errorf("NATS at %s is unreachable (%w); check that it runs and that TURNPIKE_NATS_URL is right",
			l.Place, err)
	default:
		return fmt.Errorf("the process that serves %s does not answer (%w); check that it is not stopped", l.Place, err)
	}
}

// Explain replaces the error of a call that failed because the process that ran the server has gone. It returns any
// other error as it is.
func (l *Link) Explain(err error) error {
	switch {
	case err == nil || !l.conn.IsClosed() || l.options.Settings.NATSURL != "":
		return err
	case l.Private:
		return fmt.Errorf("the turnpike command that ran the server for %s has gone; "+
			"nothing stored is lost, so run this again", l.Place)
	default:
		return fmt.Errorf("the process that served %s has gone; "+
			"nothing stored is lost, so start it and run this again", l.Place)
	}
}

// Close disconnects. A command that runs a private server first waits for its guests and its running turns.
func (l *Link) Close() error {
	if l.conn != nil {
		l.conn.Close()
	}
	if l.presence != nil {
		defer l.presence.Release()
	}
	if l.server != nil {
		return l.stopServer()
	}
	return nil
}

// withoutLogins drops the user, password or token from each of a list of URLs.
func withoutLogins(urls string) string {
	var hosts []string
	for address := range strings.SplitSeq(urls, ",") {
		hosts = append(hosts, strings.TrimSpace(address[strings.LastIndexByte(address, '@')+1:]))
	}
	return strings.Join(hosts, ",")
}
