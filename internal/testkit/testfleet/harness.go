package testfleet

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// Harness is a fleet that belongs to a test. Its methods end the test on an error, and the fleet closes with the test.
type Harness struct {
	Fleet *Fleet
	// Config gives each part that starts its config, unless Options.Config has a text. What it says of stub-cli and
	// serial-cli is laid over their defaults.
	Config  *ConfigFile
	Stub    Stub
	Streams Streams
	// Log holds what all parts have logged. Its end is shown if the test fails.
	Log *check.Output

	t testing.TB
	// builtConfig is the text that Config gave last.
	builtConfig string
}

// New starts a fleet that has only its NATS server.
func New(t testing.TB, options Options) *Harness {
	t.Helper()
	log := &check.Output{}
	options.Log = log
	fleet, err := Open(options)
	check.Must(t, err)
	t.Cleanup(func() {
		if err := fleet.Close(); err != nil {
			t.Errorf("close the fleet: %v", err)
		}
		if t.Failed() {
			t.Logf("the fleet said:\n%s", log.Tail(5000))
		}
	})
	h := &Harness{
		Fleet: fleet, Config: NewConfigFile(check.Value(os.Executable()), fleet.Stub), Stub: NewStub(t, fleet.Stub),
		Log: log, t: t,
	}
	h.Streams = NewStreams(t, h.Connect)
	return h
}

// Serve starts a fleet with one dispatcher and one worker, which is named "worker".
func Serve(t testing.TB, options Options) *Harness {
	t.Helper()
	h := New(t, options)
	h.Serve()
	return h
}

// Serve starts a dispatcher and a worker named "worker", and returns the dispatcher.
func (h *Harness) Serve(changes ...Setting) *Dispatcher {
	h.t.Helper()
	started := h.Dispatcher(changes...)
	h.Worker("worker", changes...)
	return started
}

// applyConfig hands Config to the fleet, unless the test has given the fleet a text of its own.
func (h *Harness) applyConfig() {
	if h.Fleet.Options.Config == h.builtConfig {
		h.builtConfig = h.Config.Text()
		h.Fleet.Options.Config = h.builtConfig
	}
}

// Reload gives the running parts the config as it now stands.
func (h *Harness) Reload() {
	h.t.Helper()
	h.applyConfig()
	check.Must(h.t, h.Fleet.Reload())
}

// Dispatcher starts a dispatcher, and returns once it serves.
func (h *Harness) Dispatcher(changes ...Setting) *Dispatcher {
	h.t.Helper()
	h.applyConfig()
	started, err := h.Fleet.StartDispatcher(changes...)
	check.Must(h.t, err)
	return started
}

// Worker starts a worker, and returns once it has announced itself.
func (h *Harness) Worker(name string, changes ...Setting) *Worker {
	h.t.Helper()
	h.applyConfig()
	started, err := h.Fleet.StartWorker(name, changes...)
	check.Must(h.t, err)
	return started
}

// Connect returns a connection to the NATS server.
func (h *Harness) Connect(options ...nats.Option) *nats.Conn {
	h.t.Helper()
	conn, err := h.Fleet.Connect(options...)
	check.Must(h.t, err)
	return conn
}

// Caller returns a caller that speaks for an account.
func (h *Harness) Caller(account string) Caller {
	h.t.Helper()
	api, err := h.Fleet.Client(account)
	check.Must(h.t, err)
	return NewCaller(h.t, api)
}

// Operator returns a caller that speaks for the operator.
func (h *Harness) Operator() Caller {
	h.t.Helper()
	return h.Caller(turn.Operator)
}

// AwaitLog returns once any part has logged this message.
func (h *Harness) AwaitLog(message string) {
	h.t.Helper()
	field := `"message":` + strconv.Quote(message)
	check.Eventually(h.t, "the log to say "+message, func() bool { return strings.Contains(h.Log.String(), field) })
}
