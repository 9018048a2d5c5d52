package console

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// object is a section of a config file.
type object = map[string]any

// world is a fleet, and the network between it and the browser. Each world has a port, and so a sign-in, of its own.
type world struct {
	*testfleet.Harness
	api testfleet.Caller
	url string
	// cutConnections drops the browser's open connections.
	cutConnections func()

	t       *testing.T
	windows windows
	// fault, if set, gets each request on its way to the dispatcher.
	fault atomic.Pointer[fault]
}

// fault stands in for the network. It delivers a request by calling dispatcher.
type fault func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler)

// newWorld returns a world whose fleet is still to be started.
func newWorld(windows windows, t *testing.T) *world {
	return &world{Harness: testfleet.New(t, testfleet.Options{HTTP: true}), t: t, windows: windows}
}

// start starts a dispatcher, and workers with these names.
func (w *world) start(workers ...string) {
	w.t.Helper()
	dispatcher := httputil.NewSingleHostReverseProxy(check.Value(url.Parse(w.Dispatcher().URL)))
	transport := &http.Transport{}
	dispatcher.Transport, dispatcher.ErrorLog = transport, log.New(io.Discard, "", 0)
	network := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		if fault := w.fault.Load(); fault != nil {
			(*fault)(writer, request, dispatcher)
		} else {
			dispatcher.ServeHTTP(writer, request)
		}
	}))
	w.t.Cleanup(func() {
		network.CloseClientConnections()
		network.Close()
		transport.CloseIdleConnections()
	})
	w.url, w.api, w.cutConnections = network.URL, w.Operator(), network.CloseClientConnections
	for _, name := range workers {
		w.Worker(name)
	}
}

func (w *world) breakNetwork(with fault) { w.fault.Store(&with) }
func (w *world) mendNetwork()            { w.fault.Store(nil) }

// open returns a laptop's tab that the operator has signed in to, at an address such as "#/turns".
func (w *world) open(address string) tab {
	w.t.Helper()
	page := w.newTab()
	// Signing in by a link would first load the overview.
	page.runFirst(fmt.Sprintf(`if (origin === %q) localStorage["turnpike-token"] = %q`, w.url, testfleet.OperatorToken))
	page.do(chromedp.Navigate(w.url + "/" + address))
	page.shows(".connection", "Live")
	return page
}

func (w *world) openTurn(id turn.ID) tab {
	w.t.Helper()
	return w.open("#/conversation?turn=" + string(id))
}

// announceDeath stores the heartbeat that a guard leaves when its worker is killed, since a worker inside this process
// cannot be.
func (w *world) announceDeath(name string) {
	w.t.Helper()
	store, err := jetstream.New(w.Connect(), turn.DefaultNamespace, zerolog.Nop())
	check.Must(w.t, err)
	last := fleet.Heartbeat{Member: turn.Member{ID: "DEAD", Name: name}, Worker: true, Lease: time.Minute, Gone: true}
	check.Must(w.t, store.Announce(check.Context(w.t), last))
}

// ask returns a request for the stub CLI.
func ask(conversation, message string) turn.Request {
	return turn.Request{Model: "stub-cli/m", Conversation: conversation, Message: message, RetrySeconds: new(0)}
}
