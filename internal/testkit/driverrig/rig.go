// Package driverrig drives a backend in tests, through a real guard and process pool.
//
// A Worker runs any turn on any provider. A Rig is built on one, and holds a single conversation with a vendor's CLI.
// Replay runs only a driver's parser.
package driverrig

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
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
	// Permit is as in Turn.
	Permit func(context.Context, backends.Action) backends.Decision
	// Token is the bridge token of the last turn's process, and Journal the session's file as of the last good turn.
	Token   string
	Journal []byte

	t       *testing.T
	backend backends.Backend
	worker  *Worker
	session *Session
}

// Bare prepares an empty home, an empty workspace and the default policy, for a test that brings its own command.
func Bare(t *testing.T, backend backends.Backend, model string) *Rig {
	t.Helper()
	r := &Rig{t: t, backend: backend, Home: realcli.Home{Dir: t.TempDir()}, session: NewSession(t, "rig")}
	r.worker = NewWorker(t)
	r.Host = r.worker.Host
	r.Host.Env = []string{"HOME=" + r.Home.Dir, "PATH=/usr/bin:/bin"}
	r.Setup = backends.Setup{
		Model: model, System: "Be brief.", Workspace: r.worker.Workspace, Policy: backends.PolicyDeny,
	}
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
	return Resolve(r.t, r.backend, r.Config)
}

// Say runs a turn with a text.
func (r *Rig) Say(text string) Run { return r.Ask(backends.Prompt{Text: text}) }

// Ask runs a turn, and commits its session as a worker would.
func (r *Rig) Ask(prompt backends.Prompt) Run {
	r.t.Helper()
	r.worker.Host = r.Host
	noteToken := func(token string) func() {
		r.Token = token
		return func() {}
	}
	run := r.worker.Run(r.Provider(), Turn{
		Prompt: prompt, Setup: r.Setup, Session: r.session, Authorize: noteToken, Permit: r.Permit,
	})
	r.Journal = r.session.Journal
	return run
}

// Move ends the conversation's process, so that the next turn resumes in a fresh home.
func (r *Rig) Move() { r.worker.pool.drop(r.session.conversation) }

// LastRequest returns the newest request to the model.
func (r *Rig) LastRequest() mockapi.Request {
	r.t.Helper()
	requests := r.Mock.Requests()
	if len(requests) == 0 {
		r.t.Fatal("no request reached the model")
	}
	return requests[len(requests)-1]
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
