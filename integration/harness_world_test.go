package integration

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/stub"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// object is a piece of JSON, for a config file or a request.
type object = map[string]any

// world is one test's installation: a folder, an environment and a config. Its processes see nothing of this machine's
// environment.
type world struct {
	t   testing.TB
	dir string
	// env is given to every process; a later value of a name wins.
	env []string
	// config is written to the config file whenever a process starts.
	config  *testfleet.ConfigFile
	stub    testfleet.Stub
	streams testfleet.Streams
	// natsURL is set once there is an external server.
	natsURL string
	// programs is the folder from which later processes of ours start. If it is empty, they are built for the tests.
	programs string
	// earlier says that compareBuilds gave this world an earlier release's programs, which may lack a feature.
	earlier bool
}

// newWorld has two backends on the stub: stub-cli, which is parallel and safe to run twice, and serial-cli, which has
// a custom backend's defaults.
func newWorld(t testing.TB) *world {
	t.Helper()
	w := &world{t: t, dir: t.TempDir()}
	stubFolder := stub.Folder(w.path("stub"))
	w.config = testfleet.NewConfigFile(program(t, "stubcli"), stubFolder)
	w.stub = testfleet.NewStub(t, stubFolder)
	w.streams = testfleet.NewStreams(t, w.connect)
	for _, folder := range []string{"home", "tmp", "cwd", "stub", "path"} {
		check.Must(t, os.Mkdir(w.path(folder), 0o700))
	}
	w.env = []string{
		"HOME=" + w.path("home"), "TMPDIR=" + w.path("tmp"), "PATH=" + w.path("path"),
		"GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"TURNPIKE_CONFIG=" + w.path("config.json5"), "TURNPIKE_DATA_DIR=" + w.path("data"),
		"TURNPIKE_NATS_ADDR=127.0.0.1:0", "TURNPIKE_HTTP_ADDR=127.0.0.1:0",
		"TURNPIKE_HTTP_TOKEN=" + testfleet.OperatorToken,
	}
	w.config.AddStub("serial-cli", nil)
	w.config.AddStub("stub-cli", func(c *backends.Config) { c.Serialize, c.SideEffects = new(false), new(false) })
	return w
}

func (w *world) path(names ...string) string {
	return filepath.Join(append([]string{w.dir}, names...)...)
}

func (w *world) setEnv(pairs ...string) { w.env = append(w.env, pairs...) }

func (w *world) writeConfig() {
	w.t.Helper()
	text := []byte(w.config.Text())
	old, _ := os.ReadFile(w.path("config.json5")) // There is none before the first process.
	if !slices.Equal(old, text) {
		// A process that is starting must not read half a file.
		check.Must(w.t, os.WriteFile(w.path("config.new"), text, 0o600))
		check.Must(w.t, os.Rename(w.path("config.new"), w.path("config.json5")))
	}
}

// connect returns an operator's connection to the external server, or else to the data folder's embedded one.
func (w *world) connect(options ...nats.Option) *nats.Conn {
	w.t.Helper()
	place := settings.Settings{DataDir: w.path("data"), NATSURL: w.natsURL}
	if w.natsURL != "" {
		place.NATSToken = testfleet.NATSToken
	}
	url, credentials, err := place.NATS()
	check.Must(w.t, err)
	// The connection must outlast the restarts and the load that tests put a server through.
	reconnecting := []nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(90 * time.Millisecond), nats.Timeout(9 * time.Second),
	}
	conn, err := nats.Connect(url, slices.Concat(credentials, reconnecting, options)...)
	check.Must(w.t, err)
	w.t.Cleanup(conn.Close)
	return conn
}

func (w *world) asAccount(account string) testfleet.Caller {
	w.t.Helper()
	api, err := client.New(w.connect(), client.Options{Account: account})
	check.Must(w.t, err)
	return testfleet.NewCaller(w.t, api)
}

func (w *world) asOperator() testfleet.Caller { return w.asAccount(turn.Operator) }

// httpAs returns a caller of a dispatcher's HTTP API.
func (p *process) httpAs(token string) httpcaller.Caller { return httpcaller.New(p.w.t, p.url, token) }
