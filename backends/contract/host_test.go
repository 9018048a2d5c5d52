package contract

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

const (
	loginKey = "sk-key-from-the-login-file"
	// turnTimeout only ends a test that would otherwise hang.
	turnTimeout = 3 * time.Minute
)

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
	view      backends.Host
	pool      *pool.Pool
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
	check(t, os.MkdirAll(h.workspace, 0o700))
	config := must(h.home.Login(vendor.cli, loginKey))
	if mode == oneShot {
		config.LiveSession = backends.LiveOff
	}
	h.provider = must(registry.Resolve(vendor.backend, config))
	h.driver = &countingDriver{Driver: h.provider.Driver}
	h.provider.Driver = h.driver
	h.view = backends.Host{Guard: guard, Env: h.home.Env, CacheDir: cacheDir}
	h.pool = must(pool.New(pool.Options{Host: h.view, Dir: filepath.Join(root, "pool"), Size: 4}))
	t.Cleanup(h.pool.Close)
	return h
}

// expectStarts checks how many processes have served that many turns of one conversation.
func (h *host) expectStarts(turns int) {
	h.t.Helper()
	if h.mode == warm {
		turns = 1
	}
	if got := int(h.driver.starts.Load()); got != turns {
		h.t.Errorf("%d processes were started, want %d", got, turns)
	}
}

// conversation keeps what a worker would: the setup, and the committed copy of the session.
type conversation struct {
	*host
	id        turn.ConversationID
	setup     backends.Setup
	authorize func(token string) (revoke func())
	// onEvent sees each event as it comes.
	onEvent func(turn.Event)

	revision  uint64
	committed backends.Resume
	system    string
	file      []byte
}

func (h *host) converse(name string) *conversation {
	return &conversation{
		host: h, id: turn.NewConversationID(turn.Operator, name), onEvent: func(turn.Event) {},
		setup:     backends.Setup{Model: h.cli.Model, System: "Be brief.", Workspace: h.workspace, Policy: backends.PolicyDeny},
		committed: backends.Resume{File: filepath.Join(h.t.TempDir(), "committed")},
	}
}

// exchange is one attempt, from both ends.
type exchange struct {
	pool.Outcome
	events []turn.Event
	// request is the last one that the mock got.
	request mockapi.Request
}

func (c *conversation) try(ctx context.Context, prompt backends.Prompt) (result exchange, err error) {
	result.Outcome, err = c.pool.Run(ctx, pool.Job{
		Provider: c.provider, Conversation: c.id, Setup: c.setup, Prompt: prompt, Timeout: turnTimeout,
		Revision: c.revision, NextRevision: c.revision + 1, Authorize: c.authorize, Capture: c.commit,
		Restore: func(context.Context) (backends.Resume, error) {
			resume := c.committed
			resume.SystemChanged = c.system != c.setup.System
			return resume, os.WriteFile(resume.File, c.file, 0o600)
		},
		Emit: func(event turn.Event) {
			result.events = append(result.events, event)
			c.onEvent(event)
		},
	})
	if err == nil {
		<-result.Released
	}
	if requests := c.mock.Requests(); len(requests) > 0 {
		result.request = requests[len(requests)-1]
	}
	return result, err
}

func (c *conversation) commit(result backends.Result) {
	file, err := os.ReadFile(result.SessionFile)
	if err != nil || result.SessionID == "" {
		c.t.Errorf("session %q cannot be committed: %v", result.SessionID, err)
	}
	if result.SessionID == c.committed.ID && !strings.HasPrefix(string(file), string(c.file)) {
		c.t.Error("the session file was rewritten, not appended to")
	}
	c.committed.ID, c.committed.Name, c.committed.Carry = result.SessionID, filepath.Base(result.SessionFile), result.Carry
	c.file, c.system = file, c.setup.System
	c.revision++
}

// say runs a turn that must succeed, and whose stream must add up to its answer.
func (c *conversation) say(text string, images ...turn.Image) exchange {
	c.t.Helper()
	result, err := c.try(c.t.Context(), backends.Prompt{Text: text, Images: images})
	if err != nil {
		c.t.Fatalf("%q failed: %v", text, err)
	}
	if streamed := result.streamed(); streamed != result.Text {
		c.t.Errorf("%q streamed %q, but answered %q", text, streamed, result.Text)
	}
	return result
}

// streamed returns what a watcher of the events ends up with.
func (e exchange) streamed() string {
	var printer turn.Printer
	for _, event := range e.events {
		printer.Print(event)
	}
	return printer.Text()
}

func (e exchange) texts(kind turn.EventType) (texts []string) {
	for _, event := range e.events {
		if event.Type == kind {
			texts = append(texts, event.Text)
		}
	}
	return texts
}

func (e exchange) tools(statuses ...turn.ToolStatus) (tools []turn.Tool) {
	for _, event := range e.events {
		if event.Tool != nil && slices.Contains(statuses, event.Tool.Status) {
			tools = append(tools, *event.Tool)
		}
	}
	return tools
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

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func plant(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
