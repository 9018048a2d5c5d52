package contract

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

const loginKey = "sk-key-from-the-login-file"

// host is one worker's machine: a home with a login, a workspace and a pool.
type host struct {
	vendor
	t         *testing.T
	mode      mode
	mock      *mockapi.Server
	home      realcli.Home
	workspace string
	provider  registry.Provider
	driver    *countingDriver
	worker    *driverrig.Worker
}

type countingDriver struct {
	backends.Driver
	starts atomic.Int32
}

func (d *countingDriver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	d.starts.Add(1)
	return d.Driver.Start(ctx, launch)
}

func newHost(t *testing.T, vendor vendor, mode mode, mock *mockapi.Server) *host {
	t.Helper()
	root := must(filepath.EvalSymlinks(t.TempDir()))
	h := &host{vendor: vendor, t: t, mode: mode, mock: mock, workspace: filepath.Join(root, "projects", "workspace")}
	h.home = must(realcli.NewHome(filepath.Join(root, "home"), mock.URL))
	check.Must(t, os.MkdirAll(h.workspace, 0o700))
	config := must(h.home.Login(vendor.cli, loginKey))
	if mode == oneShot {
		config.LiveSession = backends.LiveOff
	}
	h.provider = must(registry.Resolve(vendor.backend, config))
	h.driver = &countingDriver{Driver: h.provider.Driver}
	h.provider.Driver = h.driver
	h.worker = driverrig.NewWorker(t)
	h.worker.Host.Env = h.home.Env
	h.worker.Host.CacheDir = cacheDir
	return h
}

// expectStarts checks how many processes have served that many turns of one conversation.
func (h *host) expectStarts(turns int) {
	h.t.Helper()
	if h.mode == warm {
		turns = 1
	}
	got := int(h.driver.starts.Load())
	if got != turns {
		h.t.Errorf("%d processes were started, want %d", got, turns)
	}
}

// conversation keeps what a worker would: the setup, and the committed copy of the session.
type conversation struct {
	*host
	session   *driverrig.Session
	setup     backends.Setup
	authorize func(token string) (revoke func())
	// onEvent, if set, sees each event as it comes.
	onEvent func(turn.Event)
	permit  func(context.Context, backends.Action) backends.Decision
}

func (h *host) converse(name string) *conversation {
	setup := backends.Setup{
		Model: h.cli.Model, System: "Be brief.", Workspace: h.workspace, Policy: backends.PolicyDeny,
	}
	return &conversation{host: h, session: driverrig.NewSession(h.t, name), setup: setup}
}

// exchange is one attempt, as both the worker and the model saw it.
type exchange struct {
	driverrig.Run
	// request is the last one that the mock got.
	request mockapi.Request
}

// try runs a turn that may fail. After a success it checks that the session file can be stored as a series of appends.
func (c *conversation) try(ctx context.Context, prompt backends.Prompt) exchange {
	before := *c.session
	result := exchange{Run: c.worker.RunContext(ctx, c.provider, driverrig.Turn{
		Prompt: prompt, Setup: c.setup, Session: c.session, Authorize: c.authorize, OnEvent: c.onEvent,
		Permit: c.permit,
	})}
	if result.Err == nil {
		<-result.Released
		if result.SessionID == "" || result.SessionFile == "" {
			c.t.Errorf("session %q in the file %q cannot be committed", result.SessionID, result.SessionFile)
		}
		if result.SessionID == before.Resume.ID && !bytes.HasPrefix(c.session.Journal, before.Journal) {
			c.t.Error("the session file was rewritten, not appended to")
		}
	}
	requests := c.mock.Requests()
	if len(requests) > 0 {
		result.request = requests[len(requests)-1]
	}
	return result
}

// say runs a turn that must succeed, and whose stream must add up to its answer.
func (c *conversation) say(text string, images ...turn.Image) exchange {
	c.t.Helper()
	result := c.try(c.t.Context(), backends.Prompt{Text: text, Images: images})
	if result.Err != nil {
		c.t.Fatalf("%q failed: %v", text, result.Err)
	}
	if result.Streamed() != result.Text {
		c.t.Errorf("%q streamed %q, but answered %q", text, result.Streamed(), result.Text)
	}
	return result
}

// expectHistory checks that the model was told these texts, each once and in this order, and no others.
func (e exchange) expectHistory(t *testing.T, texts ...string) {
	t.Helper()
	if !slices.EqualFunc(e.request.UserTexts, texts, strings.Contains) {
		t.Errorf("the model was told %q, want %q", e.request.UserTexts, texts)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
