// Package testfleet runs a whole Turnpike inside a test's process: an embedded NATS server, dispatchers and workers.
//
// The package's TestMain must call [Main]. A test then starts from [New] or [Serve]:
//
//	f := testfleet.Serve(t, testfleet.Options{})
//	answer := f.Operator().Ask(turn.Request{Model: "stub-cli/m", Message: "hello"})
//
// An Example, which has no testing.T, starts from [Start] or [Open]. A test that kills, freezes or signals a process
// belongs in the integration package instead.
package testfleet

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/stub"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/jetstream/embedded"
)

// The tokens of every fleet.
const (
	// OperatorToken is the operator's bearer token for the HTTP API.
	OperatorToken = "operator-token-for-the-tests"
	// NATSToken is what the NATS server asks of every connection.
	NATSToken = "nats-token-for-the-tests"
)

// connectTimeout is generous because tests share busy machines.
const connectTimeout = 30 * time.Second

// Options configures dispatchers and workers. The zero value gives the defaults, with the bundled backends and two that
// run the stub CLI: stub-cli, which is parallel and safe to run twice, and serial-cli, which has a custom backend's
// defaults.
type Options struct {
	// Config is the text of the config file.
	Config string
	// Settings applies to every dispatcher and worker.
	Settings Setting
	// Backends are registered as a plugin's are. See [Scripted].
	Backends []backends.Backend
	// Stubs holds the ids of more backends that run the stub CLI, with a custom backend's defaults.
	Stubs []string
	// HTTP makes each dispatcher serve the HTTP API as well as the NATS API.
	HTTP bool
	// Log receives the JSON logs of all parts, and must be safe for concurrent use. Nil discards them.
	Log io.Writer
}

// Fleet is one NATS server, with the dispatchers and workers that were started on it.
type Fleet struct {
	// Options is read whenever a part starts, so a change applies to the parts that start after it.
	Options Options
	// Dir is a scratch folder that holds the store, the config files and the data folders. Close removes it.
	Dir string
	// Stub holds the record and the gates of the stub CLI.
	Stub stub.Folder

	server *embedded.Server

	mutex sync.Mutex
	// stops holds what Close must call, in the order of starting.
	stops []func() error
	// reloads holds, for each part, the function that gives it a new config.
	reloads []func(text string) error
}

// Open starts a fleet that has only its NATS server. Close it.
func Open(options Options) (*Fleet, error) {
	if !isolated {
		return nil, errors.New("a fleet must not see this machine's environment; call testfleet.Main from TestMain")
	}
	dir, err := os.MkdirTemp("", "fleet-")
	if err != nil {
		return nil, err
	}
	f := &Fleet{Options: options, Dir: dir, Stub: stub.Folder(filepath.Join(dir, "stub"))}
	f.onClose(func() error { return os.RemoveAll(dir) })
	if err := os.Mkdir(string(f.Stub), 0o700); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.server, err = embedded.Start(embedded.Options{
		Addr: "127.0.0.1:0", StoreDir: f.StoreDir(), Access: embedded.Access{Token: NATSToken}, Log: zerolog.Nop(),
	})
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.onClose(func() error { f.server.Close(); return nil })
	return f, nil
}

// Start starts a fleet with one dispatcher and one worker, which is named "worker". Close it.
func Start(options Options) (*Fleet, error) {
	f, err := Open(options)
	if err != nil {
		return nil, err
	}
	if _, err = f.StartDispatcher(); err == nil {
		_, err = f.StartWorker("worker")
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close stops every part, without waiting for running turns, and removes the fleet's folder.
func (f *Fleet) Close() error {
	f.mutex.Lock()
	stops := f.stops
	f.stops = nil
	f.mutex.Unlock()
	var err error
	for _, stop := range slices.Backward(stops) {
		err = errors.Join(err, stop())
	}
	return err
}

func (f *Fleet) onClose(stop func() error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.stops = append(f.stops, stop)
}

// StoreDir returns the folder in which the NATS server keeps its streams.
func (f *Fleet) StoreDir() string { return filepath.Join(f.Dir, "store") }

// NATSURL returns the server's address on loopback. A connection to it needs NATSToken.
func (f *Fleet) NATSURL() string { return f.server.URL() }

// Connect returns a connection to the NATS server, which closes with the fleet.
func (f *Fleet) Connect(options ...nats.Option) (*nats.Conn, error) {
	defaults := []nats.Option{nats.Token(NATSToken), nats.Timeout(connectTimeout)}
	conn, err := nats.Connect(f.NATSURL(), append(defaults, options...)...)
	if err != nil {
		return nil, err
	}
	f.onClose(func() error { conn.Close(); return nil })
	return conn, nil
}

// Client returns a client that speaks for an account, on a connection of its own.
func (f *Fleet) Client(account string) (*client.Client, error) {
	own, err := f.settings("client", nil)
	if err != nil {
		return nil, err
	}
	conn, err := f.Connect()
	if err != nil {
		return nil, err
	}
	return client.New(conn, client.Options{Account: account, Namespace: own.Namespace})
}

// part is what a dispatcher or a worker starts from.
type part struct {
	settings settings.Settings
	config   *config.Source
	log      zerolog.Logger
	conn     *nats.Conn
}

// newPart reads the options as a program reads its environment and its config file, and connects to NATS.
func (f *Fleet) newPart(name string, changes []Setting) (p part, err error) {
	if p.settings, err = f.settings(name, changes); err != nil {
		return p, err
	}
	p.log = zerolog.Nop()
	if f.Options.Log != nil {
		p.log = p.settings.Logger(f.Options.Log)
	}
	if err := f.openConfig(&p); err != nil {
		return p, err
	}
	p.conn, err = jetstream.Connect("", p.settings.Namespace, p.log, f.server.InProcess()...)
	return p, err
}

// openConfig gives a part its config. The file is not watched: only Reload changes the config of a running part.
func (f *Fleet) openConfig(p *part) error {
	name := p.settings.WorkerName
	path := filepath.Join(f.Dir, name+".json5")
	write := func(text string) error { return os.WriteFile(path, []byte(text), 0o600) }
	if err := write(cmp.Or(f.Options.Config, "{}")); err != nil {
		return err
	}
	if f.Options.Config != "" || p.settings.Config == "" {
		p.settings.Config = path
	}
	stubs, err := f.stubBackends(name)
	if err != nil {
		return err
	}
	registered := slices.Concat(bundled.All(), stubs, f.Options.Backends)
	reloader, err := config.Open(p.settings.Config, registered, func(*config.Config) error { return nil })
	if err != nil {
		return err
	}
	p.config = reloader.Source
	log := p.log
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.reloads = append(f.reloads, func(text string) error {
		err := write(text)
		reloader.Reload(log)
		return err
	})
	return nil
}

// Reload gives every part the text of Options.Config, as a SIGHUP does after its file has changed.
func (f *Fleet) Reload() (err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, reload := range slices.Backward(f.reloads) {
		err = errors.Join(err, reload(f.Options.Config))
	}
	return err
}

// settings returns the settings of the part with this name. Each name has a data folder of its own, as each host has.
func (f *Fleet) settings(name string, changes []Setting) (settings.Settings, error) {
	own, err := settings.Load()
	if err != nil {
		return own, err
	}
	own.WorkerName = name
	own.DataDir = filepath.Join(f.Dir, "data-"+name)
	own.NATSURL = f.NATSURL()
	own.NATSToken = NATSToken
	if f.Options.Settings != nil {
		f.Options.Settings(&own)
	}
	for _, change := range changes {
		change(&own)
	}
	return own, nil
}
