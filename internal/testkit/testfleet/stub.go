package testfleet

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/generic"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/stub"
	"github.com/turnpike/turnpike/turn"
)

// StubConfig returns the config of a backend that runs the stub CLI. The command is the stubcli program, or any program
// that links package stub.
func StubConfig(command string, folder stub.Folder, id string) backends.Config {
	return backends.Config{
		Command: command, Args: []string{stub.Flag, "--folder", string(folder), "--provider", id},
		Input: backends.InputStdin, Output: backends.OutputJSONL, JSONLDialect: backends.DialectClaude,
		ModelArg: "--model", SessionArg: "--resume", SessionMode: backends.SessionExisting,
		SystemPromptFileArg: "--system-file", ImageArg: "--image",
	}
}

// stubBackends returns the backends for which a worker starts this test binary as the stub CLI.
func (f *Fleet) stubBackends(workerName string) ([]backends.Backend, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var all []backends.Backend
	for _, id := range append([]string{"stub-cli", "serial-cli"}, f.Options.Stubs...) {
		backend := backends.Backend{ID: id, Defaults: StubConfig(self, f.Stub, id)}
		if id == "stub-cli" {
			backend.Defaults.Serialize, backend.Defaults.SideEffects = new(false), new(false)
		}
		backend.NewDriver = func(config backends.Config) backends.Driver {
			driver, err := generic.New(backends.Backend{ID: id}, config)
			if err != nil {
				return nil // The config's loader then tries the generic runner itself, and reports the error.
			}
			return stubDriver{Driver: driver, workerName: workerName}
		}
		all = append(all, backend)
	}
	return all, nil
}

// stubDriver tells the stub which worker runs it. The process's environment cannot, since all workers share it.
type stubDriver struct {
	backends.Driver
	workerName string
}

func (d stubDriver) Start(ctx context.Context, launch backends.Launch) (backends.Process, error) {
	launch.Host.Env = append(slices.Clone(launch.Host.Env), stub.WorkerVariable+"="+d.workerName)
	return d.Driver.Start(ctx, launch)
}

// Stub is a test's handle on the runs of the stub CLI. Its methods end the test on an error.
type Stub struct {
	Folder stub.Folder
	t      testing.TB
}

// NewStub returns a handle on the runs that keep their record in folder.
func NewStub(t testing.TB, folder stub.Folder) Stub { return Stub{Folder: folder, t: t} }

// Steps returns the recorded steps of one kind whose line holds text.
func (s Stub) Steps(kind, text string) []stub.Step {
	s.t.Helper()
	steps, err := s.Folder.Steps()
	check.Must(s.t, err)
	return slices.DeleteFunc(steps, func(step stub.Step) bool {
		return step.Kind != kind || !strings.Contains(step.Line, text)
	})
}

// Started waits until the stub has started count times on a line that holds text, and returns the last of those starts.
func (s Stub) Started(text string, count int) stub.Step {
	s.t.Helper()
	check.Eventually(s.t, "the stub to start on "+text, func() bool { return len(s.Steps("start", text)) >= count })
	return s.Steps("start", text)[count-1]
}

// Open lets the runs that wait at a gate go on, now and from now on.
func (s Stub) Open(gate string) {
	s.t.Helper()
	check.Must(s.t, s.Folder.Open(gate))
}

// Break makes every later run of a provider, or on a worker, fail with a message. An empty message undoes that.
func (s Stub) Break(providerOrWorker, message string) {
	s.t.Helper()
	check.Must(s.t, s.Folder.Break(providerOrWorker, message))
}

// RateLimit starts a long cooldown of a model, by having one turn meet a rate limit on whichever worker takes it. The
// vendor's message ends with suffix.
func (s Stub) RateLimit(api Caller, model, suffix string) {
	s.t.Helper()
	provider, _, _ := strings.Cut(model, "/")
	s.Break(provider, "429 Too Many Requests: please try again in 8m0s"+suffix)
	got := api.Finish(turn.Request{Model: model, Message: "hi", RetrySeconds: new(0)})
	if got.Error == nil || got.Error.Class != turn.ClassRateLimit {
		s.t.Fatalf("the limited turn is %s", check.Dump(got))
	}
	s.Break(provider, "")
}

// WantStarts requires that the stub has started exactly this often on a line that holds text.
func (s Stub) WantStarts(text string, want int) {
	s.t.Helper()
	got := len(s.Steps("start", text))
	if got != want {
		s.t.Errorf("%q ran %d times, want %d", text, got, want)
	}
}

// WantResumed requires that the stub's first run on line resumed a session, and got nothing but that line.
func (s Stub) WantResumed(line string) {
	s.t.Helper()
	step := s.Started(line, 1)
	if !step.Resumed || strings.TrimSpace(step.Prompt) != line {
		s.t.Errorf("%q did not extend a session: resumed=%t with %.600q", line, step.Resumed, step.Prompt)
	}
}

// WantNewSession requires that the stub's latest run on line began a session, with each of the texts in its prompt.
// It returns that prompt.
func (s Stub) WantNewSession(line string, texts ...string) string {
	s.t.Helper()
	step := s.Started(line, max(1, len(s.Steps("start", line))))
	missing := slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(step.Prompt, text) })
	if step.Resumed || missing {
		s.t.Errorf("%q did not begin a session with %.100q: resumed=%t with %.600q",
			line, texts, step.Resumed, step.Prompt)
	}
	return step.Prompt
}
