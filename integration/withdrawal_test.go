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
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// pluginDriver is a warm backend that answers with the version at which its process started. Some prompts fail.
type pluginDriver struct {
	version atomic.Value
	login   atomic.Value
	open    atomic.Int32
	raced   atomic.Bool
	log     check.Output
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
func pluginWorld(t *testing.T) (*pluginDriver, testfleet.Caller) {
	t.Helper()
	w, driver := newWorld(t), &pluginDriver{}
	driver.version.Store("1")
	driver.login.Store("first")
	w.config.Backends["plugin-cli"] = backends.Config{Command: "/bin/false", Serialize: new(false)}
	w.external()
	w.dispatcher()
	w.worker("stock", "TURNPIKE_WORKER_BACKENDS=stub-cli")

	settings := check.Value(settings.Load())
	settings.Config, settings.DataDir = w.path("config.json5"), w.path("data-plugin")
	settings.WorkerName, settings.WorkerBackends = "plugin", []string{"plugin-cli"}
	plugin := backends.Backend{ID: "plugin-cli", NewDriver: func(backends.Config) backends.Driver { return driver }}
	options := executor.Options{
		Conn: w.connect(), Log: new(zerolog.New(&driver.log)), Settings: &settings,
		Config: config.NewSource(check.Value(config.Load(settings.Config, append(bundled.All(), plugin)))),
	}
	ended := make(chan error)
	go func() { ended <- executor.Serve(t.Context(), options) }()
	t.Cleanup(func() { check.Must(t, <-ended) })
	return driver, w.asOperator()
}

func TestBackendWithAToolOnIsWithdrawnUntilItsVersionChanges(t *testing.T) {
	t.Parallel()
	driver, api := pluginWorld(t)
	chat := turn.Request{Conversation: "c", Model: "plugin-cli/m", Message: "hi"}
	api.Ask(chat)
	check.Eventually(t, "a warm process and a spare", func() bool { return driver.open.Load() == 2 })

	// The upgrade that opens the shell comes between two of the worker's checks.
	driver.version.Store("2")
	unsafe := turn.Request{Model: "plugin-cli/m", Fallbacks: []string{"stub-cli/m"}, Message: "lists a shell"}
	got := api.Ask(unsafe)
	if testfleet.Outcomes(got) != "unavailable ok" {
		t.Errorf("the turn that did not act is %s", check.Dump(got))
	}
	held := api.Submit(chat).ID
	api.AwaitWaiting(held, `has its tool "shell" on`)
	check.Eventually(t, "the processes to close", func() bool { return driver.open.Load() == 0 })
	api.Resume("plugin-cli")
	withdrawn := slices.ContainsFunc(api.Status().Workers, func(p turn.Member) bool {
		return p.Offers[0].CLIVersion == "2" && strings.Contains(p.Offers[0].Problem, "withdrawn")
	})
	if !withdrawn || !strings.Contains(driver.log.String(), "withdrew a backend") {
		t.Errorf("the workers are %s, and the log is %s", check.Dump(api.Status().Workers), driver.log.String())
	}

	driver.version.Store("3")
	got = api.Succeeds(held)
	if got.Text != "3" {
		t.Errorf("the held turn is %s", check.Dump(got))
	}
	unsafe.Message = "runs a shell"
	got = api.Finish(unsafe)
	if got.Error == nil || got.Error.Class != turn.ClassInterrupted ||
		len(got.Attempts) != 1 {
		t.Errorf("the turn that may have acted is %s", check.Dump(got))
	}
}

func TestRaceGetsOneMoreTryBeforeItStartsACooldown(t *testing.T) {
	t.Parallel()
	_, api := pluginWorld(t)
	got := api.Ask(turn.Request{Model: "plugin-cli/m", Message: "races"})
	cooldowns := api.Status().Cooldowns
	if testfleet.Outcomes(got) != "auth ok" || len(cooldowns) > 0 {
		t.Errorf("the turn is %s, and the cooldowns are %s", check.Dump(got), check.Dump(cooldowns))
	}
	got = api.Finish(turn.Request{
		Model: "plugin-cli/m", Message: "signed out",
	})
	if testfleet.Outcomes(got) != "auth auth" {
		t.Errorf("the turn that failed twice is %s", check.Dump(got))
	}
	check.Eventually(t, "the cooldown", func() bool { return len(api.Status().Cooldowns) == 1 })
}

func TestPlansLimitRestsEveryModelUntilTheLoginChanges(t *testing.T) {
	t.Parallel()
	driver, api := pluginWorld(t)
	api.Finish(turn.Request{Model: "plugin-cli/m", Message: "plan is used up", RetrySeconds: new(0)})
	id := api.SubmitIntoCooldown(turn.Request{Model: "plugin-cli/other", Message: "hi"})
	driver.login.Store("second")
	got := api.Succeeds(id)
	check.Eventually(t, "the cooldown to end", func() bool { return len(api.Status().Cooldowns) == 0 })
	if testfleet.Outcomes(got) != "rate_limit ok" {
		t.Errorf("the turn is %s", check.Dump(got))
	}
}
