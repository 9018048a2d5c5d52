package executor_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { testfleet.Main(m) }

// chat is one conversation on a fleet whose scripted backends all count as having side effects:
//
//   - "a" and "b" keep a session on their host;
//   - "file" keeps a portable session, with one line for each prompt;
//   - "none" keeps no session;
//   - "api" takes the past as messages.
//
// A message that ends in "hang" runs until it is cancelled.
type chat struct {
	t          *testing.T
	fleet      *testfleet.Harness
	api        testfleet.Caller
	dispatcher *testfleet.Dispatcher
	// runs receives every run of a backend.
	runs chan heard
	// refuse, if set, may fail a run.
	refuse atomic.Pointer[func(testfleet.Run) *backends.Error]
}

// heard is what a backend knew in one run.
type heard struct {
	// told is the prompt with its history, and restored is the session file that the run started from.
	told, restored string
}

func newChat(t *testing.T, config string) *chat {
	c := &chat{t: t, runs: make(chan heard, 100)}
	var scripted []backends.Backend
	for id, traits := range map[string]backends.Traits{
		"a": {}, "b": {}, "file": {Portable: true}, "none": {}, "api": {TakesHistory: true},
	} {
		backend := testfleet.Scripted(id, traits, c.script)
		backend.Defaults.SideEffects = new(true)
		if id == "none" || id == "api" {
			backend.Defaults.SessionMode = backends.SessionNone
		}
		scripted = append(scripted, backend)
	}
	c.fleet = testfleet.New(t, testfleet.Options{Config: config, Backends: scripted})
	c.dispatcher = c.fleet.Dispatcher()
	c.api = c.fleet.Operator()
	return c
}

func (c *chat) script(ctx context.Context, run testfleet.Run) (backends.Result, error) {
	result := backends.Result{Text: "ok", SessionID: rand.Text(), SessionFile: filepath.Join(run.Launch.Dir, "session")}
	var restored []byte
	if run.Launch.Resume != nil {
		result.SessionID = run.Launch.Resume.ID
		restored, _ = os.ReadFile(run.Launch.Resume.File) // Only a portable session has a file.
	}
	c.runs <- heard{told: fmt.Sprint(run.Prompt.History) + run.Prompt.Text, restored: string(restored)}
	refuse := c.refuse.Load()
	if refuse != nil && (*refuse)(run) != nil {
		return result, (*refuse)(run)
	}
	if strings.HasSuffix(run.Prompt.Text, "hang") {
		<-ctx.Done()
		return result, ctx.Err()
	}
	return result, os.WriteFile(result.SessionFile, fmt.Appendf(restored, "%q\n", run.Prompt.Text), 0o600)
}

func request(provider, message string) turn.Request {
	return turn.Request{Conversation: "c", Model: provider + "/m", Message: message}
}

func (c *chat) nextRun() heard {
	c.t.Helper()
	select {
	case run := <-c.runs:
		return run
	case <-check.Context(c.t).Done():
		c.t.Fatal("no backend ran")
		return heard{}
	}
}

// say runs a turn that must succeed in one run.
func (c *chat) say(provider, message string) (turn.Turn, heard) {
	c.t.Helper()
	return c.api.Ask(request(provider, message)), c.nextRun()
}

// interrupted runs a turn that must fail in one run, as one that may have had side effects.
func (c *chat) interrupted(request turn.Request) {
	c.t.Helper()
	failed := c.api.Finish(request)
	if failed.Error == nil || failed.Error.Class != turn.ClassInterrupted || len(failed.Attempts) != 1 {
		c.t.Fatalf("the turn is %s", check.Dump(failed))
	}
	c.nextRun()
}

// abandon starts a turn and cancels it while it runs.
func (c *chat) abandon(provider, message string) {
	c.t.Helper()
	id := c.api.Submit(request(provider, message+" hang")).ID
	c.nextRun()
	_, err := c.api.Client.Cancel(check.Context(c.t), id)
	check.Must(c.t, err)
	check.Equal(c.t, c.api.Wait(id).State, turn.Cancelled)
}

// wantTold checks that a run was told each text once, in this order.
func (c *chat) wantTold(run heard, texts ...string) {
	c.t.Helper()
	rest := run.told
	for _, text := range texts {
		_, after, found := strings.Cut(rest, text)
		if !found || strings.Count(run.told, text) != 1 {
			c.t.Fatalf("want %q once each and in order, in %.2000q", texts, run.told)
		}
		rest = after
	}
}
