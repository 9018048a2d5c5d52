// Package driverrig runs a driver, or only its parser, through a real pool.
package driverrig

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/pool"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// Key is the key that a Rig's CLI is logged in with.
const Key = "sk-rig-key"

// Rig is one conversation with a real CLI. Its fields may be changed between turns.
type Rig struct {
	Mock *mockapi.Server
	Home realcli.Home
	// Host may be changed until the first turn.
	Host   backends.Host
	Config backends.Config
	Setup  backends.Setup
	// Token is the bridge token of the last turn's process, and Journal the session's file as of the last good turn.
	Token   string
	Journal []byte

	t        *testing.T
	backend  backends.Backend
	pool     *pool.Pool
	revision uint64
	resume   backends.Resume
}

// Bare prepares an empty home, an empty workspace and the default policy, for a test that brings its own command.
func Bare(t *testing.T, backend backends.Backend, model string) *Rig {
	t.Helper()
	guard, err := process.StartGuard()
	Must(t, err)
	t.Cleanup(guard.Close)
	r := &Rig{t: t, backend: backend, Home: realcli.Home{Dir: t.TempDir()}}
	r.Host = backends.Host{Guard: guard, Env: []string{"HOME=" + r.Home.Dir, "PATH=/usr/bin:/bin"}, CacheDir: t.TempDir()}
	r.Setup = backends.Setup{Model: model, System: "Be brief.", Workspace: t.TempDir(), Policy: backends.PolicyDeny}
	r.resume.File = filepath.Join(t.TempDir(), "committed")
	return r
}

// New is Bare with the real CLI, logged in to a mock API.
func New(t *testing.T, cli realcli.CLI, backend backends.Backend) *Rig {
	t.Helper()
	realcli.Require(t)
	r := Bare(t, backend, cli.Model)
	r.Mock = mockapi.Start()
	t.Cleanup(r.Mock.Close)
	var err error
	r.Home, err = realcli.NewHome(r.Home.Dir, r.Mock.URL)
	Must(t, err)
	r.Config, err = r.Home.Login(cli, Key)
	Must(t, err)
	r.Host.Env = r.Home.Env
	return r
}

// Provider returns the backend with the config as it now is.
func (r *Rig) Provider() registry.Provider {
	r.t.Helper()
	provider, err := registry.Resolve(r.backend, r.Config)
	Must(r.t, err)
	return provider
}

// Say runs a turn with a text.
func (r *Rig) Say(text string) Run { return r.Ask(backends.Prompt{Text: text}) }

// Ask runs a turn, and commits its session as a worker would.
func (r *Rig) Ask(prompt backends.Prompt) Run {
	r.t.Helper()
	if r.pool == nil {
		r.pool = newPool(r.t, r.Host)
	}
	return runJob(r.t, r.pool, pool.Job{
		Provider: r.Provider(), Conversation: conversation, Setup: r.Setup, Prompt: prompt, Revision: r.revision, NextRevision: r.revision + 1,
		Restore:   func(context.Context) (backends.Resume, error) { return r.resume, nil },
		Authorize: func(token string) func() { r.Token = token; return func() {} },
		Capture: func(result backends.Result) {
			r.revision++
			r.resume.ID, r.resume.Name, r.resume.Carry = result.SessionID, filepath.Base(result.SessionFile), result.Carry
			if result.SessionFile != "" {
				var err error
				r.Journal, err = os.ReadFile(result.SessionFile)
				Must(r.t, err)
				Write(r.t, r.resume.File, string(r.Journal))
			}
		},
	})
}

// Move ends the conversation's process, so that the next turn resumes in a fresh home.
func (r *Rig) Move() { r.pool.Drop(conversation) }

// LastRequest returns the newest request to the model.
func (r *Rig) LastRequest() mockapi.Request {
	r.t.Helper()
	requests := r.Mock.Requests()
	if len(requests) == 0 {
		r.t.Fatal("no request reached the model")
	}
	return requests[len(requests)-1]
}

const conversation turn.ConversationID = "default.rig"

func newPool(t testing.TB, host backends.Host) *pool.Pool {
	pool, err := pool.New(pool.Options{Host: host, Dir: t.TempDir(), Size: 1})
	Must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func runJob(t testing.TB, pool *pool.Pool, job pool.Job) (run Run) {
	job.Timeout, job.Emit = 3*time.Minute, func(event turn.Event) { run.Events = append(run.Events, event) }
	run.Outcome, run.Err = pool.Run(t.Context(), job)
	return run
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Write stores a file, and the folders above it.
func Write(t testing.TB, path, text string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(text), 0o600))
}

// Read returns a file's text, or "" if there is no such file.
func Read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
