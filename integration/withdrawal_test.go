package integration

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	children "github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/executor"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
)

// pluginDriver is a warm backend that answers with the version at which its process started. Some prompts fail.
type pluginDriver struct {
	version atomic.Value
	login   atomic.Value
	open    atomic.Int32
	raced   atomic.Bool
	log     output
}

type pluginProcess struct {
	driver  *pluginDriver
	version string
}

func (*pluginDriver) Traits() backends.Traits {
	return backends.Traits{Warm: true, Confined: true, TakesSystem: true}
}

func (d *pluginDriver) Login(backends.Host) backends.Login {
	return backends.Login{Identity: d.login.Load().(string)}
}

func (d *pluginDriver) Probe(context.Context, backends.Host) (backends.Install, error) {
	return backends.Install{Version: d.version.Load().(string)}, nil
}

func (d *pluginDriver) Start(context.Context, backends.Launch) (backends.Process, error) {
	d.open.Add(1)
	return pluginProcess{driver: d, version: d.version.Load().(string)}, nil
}

func (pluginProcess) Adapt(context.Context, backends.Setup) bool { return true }
func (pluginProcess) Child() *children.Child                     { return nil }
func (p pluginProcess) Close()                                   { p.driver.open.Add(-1) }

func (p pluginProcess) Run(
	_ context.Context, prompt backends.Prompt, stream *backends.Stream,
) (backends.Result, error) {
	signedOut := backends.Reported(turn.ClassAuth, "signed out")
	signedOut.TryAgain = true
	switch {
	case prompt.Text == "lists a shell":
		stream.AllToolsReported()
		return backends.Result{}, backends.ToolIsOn("plugin-cli", "shell")
	case prompt.Text == "runs a shell":
		return backends.Result{}, backends.ToolIsOn("plugin-cli", "shell")
	case prompt.Text == "signed out", prompt.Text == "races" && !p.driver.raced.Swap(true):
		return backends.Result{}, signedOut
	case prompt.Text == "plan is used up":
		usedUp := backends.Reported(turn.ClassRateLimit, "no more today")
		usedUp.WholeLogin, usedUp.RetryAt = true, time.Now().Add(8*time.Minute)
		return backends.Result{}, usedUp
	}
	stream.Delta(p.version)
	return backends.Result{Text: p.version, SessionID: "session"}, nil
}

// pluginWorld has a worker in the test's own process for plugin-cli, and a stock one for the other backends.
func pluginWorld(t *testing.T) (*pluginDriver, caller) {
	t.Helper()
	w, driver := newWorld(t), &pluginDriver{}
	driver.version.Store("1")
	driver.login.Store("first")
	w.backends["plugin-cli"] = backends.Config{Command: "/bin/false", Serialize: new(false)}
	w.external()
	w.dispatcher()
	w.worker("stock", "TURNPIKE_WORKER_BACKENDS=stub-cli")

	settings := value(settings.Load())
	settings.Config, settings.DataDir = w.path("config.json5"), w.path("data-plugin")
	settings.WorkerName, settings.WorkerBackends = "plugin", []string{"plugin-cli"}
	plugin := backends.Backend{ID: "plugin-cli", NewDriver: func(backends.Config) backends.Driver { return driver }}
	options := executor.Options{
		Conn: w.connect(), Log: new(zerolog.New(&driver.log)), Settings: &settings,
		Config: value(config.Load(settings.Config, append(bundled.All(), plugin))),
	}
	ended := make(chan error)
	go func() { ended <- executor.Serve(t.Context(), options) }()
	t.Cleanup(func() { must(t, <-ended) })
	return driver, w.operator()
}

func TestBackendWithAToolOnIsWithdrawnUntilItsVersionChanges(t *testing.T) {
	t.Parallel()
	driver, api := pluginWorld(t)
	chat := turn.Request{Conversation: "c", Model: "plugin-cli/m", Message: "hi"}
	api.ask(chat)
	eventually(t, "a warm process and a spare", func() bool { return driver.open.Load() == 2 })

	// The upgrade that opens the shell comes between two of the worker's checks.
	driver.version.Store("2")
	unsafe := turn.Request{Model: "plugin-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "lists a shell"}
	if got := api.ask(unsafe); classesOf(got) != "unavailable ok" {
		t.Errorf("the turn that did not act is %s", dump(got))
	}
	held := api.submit(chat).ID
	api.awaitWaiting(held, `has its tool "shell" on`)
	eventually(t, "the processes to close", func() bool { return driver.open.Load() == 0 })
	value(api.Resume(within(t), "plugin-cli"))
	withdrawn := slices.ContainsFunc(api.status().Workers, func(p turn.Process) bool {
		return p.Offers[0].CLIVersion == "2" && strings.Contains(p.Offers[0].Problem, "withdrawn")
	})
	if !withdrawn || !strings.Contains(driver.log.String(), "withdrew a backend") {
		t.Errorf("the workers are %s, and the log is %s", dump(api.status().Workers), driver.log.String())
	}

	driver.version.Store("3")
	if got := api.succeeds(held); got.Text != "3" {
		t.Errorf("the held turn is %s", dump(got))
	}
	unsafe.Message = "runs a shell"
	got := api.finish(unsafe)
	if got.Error == nil || got.Error.Class != turn.ClassInterrupted || len(got.Attempts) != 1 {
		t.Errorf("the turn that may have acted is %s", dump(got))
	}
}

func TestRaceGetsOneMoreTryBeforeItStartsACooldown(t *testing.T) {
	t.Parallel()
	_, api := pluginWorld(t)
	got := api.ask(turn.Request{Model: "plugin-cli/m", Message: "races"})
	if cooldowns := api.status().Cooldowns; classesOf(got) != "auth ok" || len(cooldowns) > 0 {
		t.Errorf("the turn is %s, and the cooldowns are %s", dump(got), dump(cooldowns))
	}
	if got = api.finish(turn.Request{Model: "plugin-cli/m", Message: "signed out"}); classesOf(got) != "auth auth" {
		t.Errorf("the turn that failed twice is %s", dump(got))
	}
	eventually(t, "the cooldown", func() bool { return len(api.status().Cooldowns) == 1 })
}

func TestPlansLimitRestsEveryModelUntilTheLoginChanges(t *testing.T) {
	t.Parallel()
	driver, api := pluginWorld(t)
	api.finish(turn.Request{Model: "plugin-cli/m", Message: "plan is used up", RetrySeconds: new(0)})
	id := api.resting(turn.Request{Model: "plugin-cli/other", Message: "hi"})
	driver.login.Store("second")
	got := api.succeeds(id)
	eventually(t, "the cooldown to end", func() bool { return len(api.status().Cooldowns) == 0 })
	if classesOf(got) != "rate_limit ok" {
		t.Errorf("the turn is %s", dump(got))
	}
}
