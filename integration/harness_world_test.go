package integration

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/stub"
	"github.com/turnpike/turnpike/turn"
)

const (
	operatorToken = "operator-token-for-the-tests"
	natsToken     = "nats-token-for-the-tests"
)

// object is a piece of a config file.
type object = map[string]any

// world is one test's installation: a folder, an environment and a config. Its processes see nothing of this machine's.
type world struct {
	t   testing.TB
	dir string
	// env is given to every process; a later value of a name wins.
	env []string
	// config is written to the config file whenever a process starts, with backends as its cliBackends.
	config   object
	backends map[string]backends.Config
	stub     stub.Folder
	// natsURL is set once there is an external server.
	natsURL string
}

// newWorld has two backends on the stub: stub-cli, which is parallel and safe to run twice, and serial-cli, which has
// a custom backend's defaults.
func newWorld(t testing.TB) *world {
	t.Helper()
	dir := t.TempDir()
	w := &world{t: t, dir: dir, config: object{}, backends: map[string]backends.Config{}, stub: stub.Folder(filepath.Join(dir, "stub"))}
	for _, folder := range []string{"home", "tmp", "cwd", "stub", "path"} {
		must(t, os.Mkdir(w.path(folder), 0o700))
	}
	w.env = []string{
		"HOME=" + w.path("home"), "TMPDIR=" + w.path("tmp"), "PATH=" + w.path("path"), "GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"TURNPIKE_CONFIG=" + w.path("config.json5"), "TURNPIKE_DATA_DIR=" + w.path("data"),
		"TURNPIKE_NATS_ADDR=127.0.0.1:0", "TURNPIKE_HTTP_ADDR=127.0.0.1:0", "TURNPIKE_HTTP_TOKEN=" + operatorToken,
	}
	w.addStub("serial-cli", nil)
	w.addStub("stub-cli", func(c *backends.Config) { c.Serialize, c.SideEffects = new(false), new(false) })
	return w
}

func (w *world) path(names ...string) string {
	return filepath.Join(append([]string{w.dir}, names...)...)
}

// addStub adds a backend that runs the stub.
func (w *world) addStub(id string, adjust func(*backends.Config)) {
	backend := backends.Config{
		Command: program(w.t, "stubcli"), Args: []string{"--folder", string(w.stub), "--provider", id},
		Input: backends.InputStdin, Output: backends.OutputJSONL, JSONLDialect: backends.DialectClaude,
		ModelArg: "--model", SessionArg: "--resume", SessionMode: backends.SessionExisting,
		SystemPromptFileArg: "--system-file", ImageArg: "--image",
	}
	if adjust != nil {
		adjust(&backend)
	}
	w.backends[id] = backend
}

// set puts a value at a dotted path of the config.
func (w *world) set(path string, value any) {
	keys, section := strings.Split(path, "."), w.config
	for _, key := range keys[:len(keys)-1] {
		if section[key] == nil {
			section[key] = object{}
		}
		section = section[key].(object)
	}
	section[keys[len(keys)-1]] = value
}

func (w *world) setEnv(pairs ...string) { w.env = append(w.env, pairs...) }

func (w *world) writeConfig() {
	w.t.Helper()
	w.set("agents.defaults.cliBackends", w.backends)
	text, err := json.MarshalIndent(w.config, "", "  ")
	must(w.t, err)
	if old, _ := os.ReadFile(w.path("config.json5")); !slices.Equal(old, text) {
		must(w.t, os.WriteFile(w.path("config.new"), text, 0o600))
		must(w.t, os.Rename(w.path("config.new"), w.path("config.json5")))
	}
}

// connect returns an operator's connection to the external server, or else to the data folder's embedded one.
func (w *world) connect(options ...nats.Option) *nats.Conn {
	w.t.Helper()
	settings := settings.Settings{DataDir: w.path("data"), NATSURL: w.natsURL}
	if w.natsURL != "" {
		settings.NATSToken = natsToken
	}
	url, credentials, err := settings.NATS()
	must(w.t, err)
	conn, err := nats.Connect(url, slices.Concat(credentials, []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(patience / 1000), nats.Timeout(patience / 10)}, options)...)
	must(w.t, err)
	w.t.Cleanup(conn.Close)
	return conn
}

// caller is a client whose calls must work.
type caller struct {
	*client.Client
	t testing.TB
}

func (w *world) caller(account string) caller {
	w.t.Helper()
	api, err := client.New(w.connect(), client.Options{Account: account})
	must(w.t, err)
	return caller{Client: api, t: w.t}
}

func (w *world) operator() caller { return w.caller(turn.Operator) }

// within returns a context that ends when the test's patience does.
func within(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func (c caller) submit(request turn.Request) turn.Turn {
	c.t.Helper()
	accepted, err := c.Submit(within(c.t), request)
	must(c.t, err)
	return accepted
}

func (c caller) get(id turn.ID) turn.Turn {
	c.t.Helper()
	got, err := c.Get(within(c.t), id)
	must(c.t, err)
	return got
}

// wait returns the turn once it has finished, in whatever state.
func (c caller) wait(id turn.ID) turn.Turn {
	c.t.Helper()
	watcher, err := c.Watch(id, turn.Cursor{})
	must(c.t, err)
	defer watcher.Close()
	finished, err := watcher.Wait(within(c.t))
	if err != nil {
		c.t.Fatalf("wait for %s: %v; it is %s", id, err, dump(c.get(id)))
	}
	return finished
}

// finish submits a turn and returns it once it has finished, in whatever state.
func (c caller) finish(request turn.Request) turn.Turn {
	c.t.Helper()
	return c.wait(c.submit(request).ID)
}

// ask is finish for a turn that must succeed.
func (c caller) ask(request turn.Request) turn.Turn {
	c.t.Helper()
	return c.succeeds(c.submit(request).ID)
}

func (c caller) succeeds(id turn.ID) turn.Turn {
	c.t.Helper()
	finished := c.wait(id)
	if finished.State != turn.Succeeded {
		c.t.Fatalf("the turn did not succeed: %s", dump(finished))
	}
	return finished
}

func (c caller) status() turn.Status {
	c.t.Helper()
	status, err := c.Status(within(c.t))
	must(c.t, err)
	return status
}

// dump shows a value in a failure's message.
func dump(value any) string {
	text, _ := json.Marshal(value)
	return string(text[:min(len(text), 4000)])
}

// steps returns the stub's steps of one kind whose line holds text.
func (w *world) steps(kind, text string) []stub.Step {
	w.t.Helper()
	steps, err := w.stub.Steps()
	must(w.t, err)
	return slices.DeleteFunc(steps, func(step stub.Step) bool { return step.Kind != kind || !strings.Contains(step.Line, text) })
}

// started waits until the stub has started count times on a line that holds text, and returns the last of those starts.
func (w *world) started(text string, count int) stub.Step {
	w.t.Helper()
	eventually(w.t, "the stub to start on "+text, func() bool { return len(w.steps("start", text)) >= count })
	return w.steps("start", text)[count-1]
}

func (w *world) open(gate string) { w.t.Helper(); must(w.t, w.stub.Open(gate)) }
