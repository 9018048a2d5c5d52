package claude

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

const loginKey = "token-of-the-login"

var guard *process.Guard

func TestMain(m *testing.M) {
	var err error
	if guard, err = process.StartGuard(); err != nil {
		log.Fatal(err)
	}
	defer guard.Close()
	m.Run()
}

// rig is one conversation. Its config and host may be changed until its first turn, and its job at any time.
type rig struct {
	t      *testing.T
	mock   *mockapi.Server
	home   string
	config backends.Config
	host   backends.Host
	job    backends.Job
	pool   *backends.Pool
	events []turn.Event
	file   []byte
}

func bareRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, home: t.TempDir()}
	r.host = backends.Host{Guard: guard, Env: []string{"HOME=" + r.home, "PATH=/usr/bin:/bin"}, CacheDir: t.TempDir()}
	r.job = backends.Job{
		Conversation: "chat", Timeout: 2 * time.Minute, Emit: func(event turn.Event) { r.events = append(r.events, event) },
		Setup: backends.Setup{Model: realcli.Claude.Model, Workspace: t.TempDir(), Policy: backends.PolicyDeny},
	}
	return r
}

func realRig(t *testing.T) *rig {
	realcli.Require(t)
	r := bareRig(t)
	r.mock = mockapi.Start()
	t.Cleanup(r.mock.Close)
	home := must(realcli.NewHome(r.home, r.mock.URL))
	r.host.Env, r.config = home.Env, must(home.Login(realcli.Claude, loginKey))
	return r
}

// write puts a file in the home. Any may be run as a script.
func (r *rig) write(name, text string) string {
	path := filepath.Join(r.home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		r.t.Fatal(err)
	}
	return path
}

func (r *rig) driver() backends.Driver { return must(backends.Resolve(Backend(), r.config)).Driver }

func (r *rig) try(prompt backends.Prompt) (backends.Outcome, error) {
	if r.pool == nil {
		r.job.Provider = must(backends.Resolve(Backend(), r.config))
		r.pool = must(backends.NewPool(backends.PoolOptions{Host: r.host, Dir: r.t.TempDir(), Size: 1}))
		r.t.Cleanup(r.pool.Close)
	}
	r.events, r.job.Prompt, r.job.NextRevision = nil, prompt, r.job.Revision+1
	r.job.Capture = func(result backends.Result) {
		resume := backends.Resume{ID: result.SessionID}
		if result.SessionFile != "" {
			r.file = must(os.ReadFile(result.SessionFile))
			resume.File = r.write("committed", string(r.file))
		}
		r.job.Revision++
		r.job.Restore = func(context.Context) (backends.Resume, error) { return resume, nil }
	}
	return r.pool.Run(r.t.Context(), r.job)
}

func (r *rig) say(text string) (backends.Outcome, mockapi.Request) {
	r.t.Helper()
	outcome, err := r.try(backends.Prompt{Text: text})
	if err != nil {
		r.t.Fatalf("%q failed: %v", text, err)
	}
	requests := r.mock.Requests()
	return outcome, requests[len(requests)-1]
}

func (r *rig) expectFailure(prompt backends.Prompt, class turn.Class, words ...string) backends.Error {
	r.t.Helper()
	outcome, err := r.try(prompt)
	failure, _ := errors.AsType[*backends.Error](err)
	if failure == nil || failure.Class != class {
		r.t.Fatalf("got %q and %v, want a failure of class %s", outcome.Text, err, class)
	}
	for _, word := range words {
		if !strings.Contains(failure.Message, word) {
			r.t.Errorf("%q does not say %q", failure.Message, word)
		}
	}
	return *failure
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
