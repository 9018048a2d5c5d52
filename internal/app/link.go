package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
)

const (
	// ownerWait is how long another process may take to open or close the store.
	ownerWait = 2 * time.Minute
	// restartWait is how long a command waits for a service on this host to come back.
	restartWait   = 30 * time.Second
	reconnectWait = 250 * time.Millisecond
)

// ErrNoStore means that nothing runs on the data folder, and nothing has been stored in it.
var ErrNoStore = errors.New("nothing is running, and there is no store")

// LinkOptions says what a command needs.
type LinkOptions struct {
	Settings settings.Settings
	// Account is empty for the operator.
	Account string
	// Worker gives a private server a worker.
	Worker bool
	// Create lets a private server create the store.
	Create bool
	// Detach refuses a private server, since it would stop with the command.
	Detach bool
	// Say tells the user what a slow step waits for.
	Say func(string)
}

// Link is a command's way to a dispatcher.
type Link struct {
	*client.Client
	// Place names the external server, or else the data folder.
	Place string
	// Private says that no service is up, and that this command or another runs the server.
	Private bool

	options LinkOptions
	conn    *nats.Conn
	seat    *datadir.Presence // a guest's
	private *private          // an owner's
}

// Open connects to the external server, or to the owner of the data folder, or else becomes that owner. Close the link.
func Open(ctx context.Context, options LinkOptions) (*Link, error) {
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
		l.Client, err = client.New(l.conn, client.Options{Account: options.Account, Namespace: options.Settings.Namespace})
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// dialExternal picks the inbox that the login may read. Another account may be reached with its own login, which has
// only that account's inbox, or with the operator's, which has only the common one.
func (l *Link) dialExternal() error {
	forever := nats.MaxReconnects(-1)
	if l.options.Account != turn.Operator {
		if err := l.dial("", forever, nats.CustomInboxPrefix(turn.InboxPrefix(l.options.Account))); err != nil {
			return err
		}
		_, err := l.conn.Subscribe(l.conn.NewInbox(), func(*nats.Msg) {})
		if err = cmp.Or(err, l.conn.Flush()); !errors.Is(l.conn.LastError(), nats.ErrPermissionViolation) {
			return err
		}
		l.conn.Close()
	}
	return l.dial("", forever)
}

// dial connects as the settings say, or to privateURL if there is one.
func (l *Link) dial(privateURL string, extra ...nats.Option) error {
	address, options, err := l.options.Settings.NATS()
	if err != nil {
		return program.Usage(err)
	}
	options = append(options, nats.Name("turnpike command"),
		nats.Timeout(5*time.Second), nats.ReconnectWait(reconnectWait), nats.PingInterval(5*time.Second), nats.MaxPingsOutstanding(3),
		// The default handler prints to stderr what the failing call reports anyway.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if privateURL != "" {
		address, options = privateURL, append(options, nats.SetCustomDialer(nil))
	}
	l.conn, err = nats.Connect(address, append(options, extra...)...)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrAuthorization):
		return program.Usagef("NATS at %s refused the login; check TURNPIKE_NATS_TOKEN or TURNPIKE_NATS_CREDS", l.Place)
	case l.options.Settings.NATSURL != "":
		return fmt.Errorf("NATS at %s is unreachable (%w); check that it runs and that TURNPIKE_NATS_URL is right", l.Place, err)
	default:
		return fmt.Errorf("the process that serves %s does not answer (%w); check that it is not stopped", l.Place, err)
	}
}

// Explain returns err, or the real cause if the server has gone for good.
func (l *Link) Explain(err error) error {
	switch {
	case err == nil || !l.conn.IsClosed() || l.options.Settings.NATSURL != "":
		return err
	case l.Private:
		return fmt.Errorf("the turnpike command that ran the server for %s has gone; nothing stored is lost, so run this again", l.Place)
	default:
		return fmt.Errorf("the process that served %s has gone; nothing stored is lost, so start it and run this again", l.Place)
	}
}

// Close disconnects. The owner of a private server first waits for the commands that joined it.
func (l *Link) Close() error {
	if l.conn != nil {
		l.conn.Close()
	}
	if l.seat != nil {
		l.seat.Release()
	}
	if l.private != nil {
		return l.private.leave(l.options.Say)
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

// sayIfSlow says text unless done is called within a second.
func sayIfSlow(say func(string), text string) (done func()) {
	timer := time.AfterFunc(time.Second, func() { say(text) })
	return func() { timer.Stop() }
}
