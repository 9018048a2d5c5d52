package pool

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/rewrite"
	"github.com/turnpike/turnpike/turn"
)

func TestPoolKeepsOrReplacesAProcess(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*Job)
		warm   bool
	}{
		"next turn":          {func(*Job) {}, true},
		"adaptable setup":    {func(j *Job) { j.Setup.Model = "other" }, true},
		"fixed setup":        {func(j *Job) { j.Setup.Workspace = "/other" }, false},
		"advanced elsewhere": {func(j *Job) { j.Revision = 7 }, false},
		"new session":        {func(j *Job) { j.Revision = 0 }, false},
		"other login":        {func(j *Job) { j.Identity = "other" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig := newPoolRig(t, Options{Size: 4})
			first := rig.run(rig.job("c", 0, "hi"), false)
			job := rig.job("c", 1, "again")
			c.change(&job)
			if same := rig.run(job, c.warm) == first; same != c.warm || rig.alive() != 1 {
				t.Errorf("same process = %t, with %d alive", same, rig.alive())
			}
			launch := rig.started()[len(rig.started())-1].launch
			if launch.Setup.Model != job.Setup.Model || (launch.Resume != nil) != (!c.warm && job.Revision != 0) {
				t.Errorf("the turn ran with %+v", launch)
			}
		})
	}
}

func TestPoolGivesAProcessPerTurn(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*poolRig, *Job){
		"liveSession off": func(_ *poolRig, j *Job) { j.Provider.Config.LiveSession = backends.LiveOff },
		"one-off":         func(_ *poolRig, j *Job) { j.OneOff = true },
		"one-shot driver": func(r *poolRig, _ *Job) { r.driver.oneShot = true },
		"size 0":          func(r *poolRig, _ *Job) { r.options.Size = 0 },
	} {
		rig := newPoolRig(t, Options{Size: 4})
		job := rig.job("c", 0, "hi")
		change(rig, &job)
		var mode os.FileMode
		job.Capture = func(result backends.Result) {
			if info, err := os.Stat(result.SessionFile); err == nil {
				mode = info.Mode().Perm()
			}
			if err := os.WriteFile(filepath.Join(result.SessionFile, "session"), nil, 0o600); err != nil {
				t.Error(err)
			}
		}
		rig.run(job, false)
		if _, err := os.Stat(rig.started()[0].launch.Dir); err == nil || rig.alive() != 0 || mode != 0o700 {
			t.Errorf("%s: %d alive; the folder had mode %o, and now %v", name, rig.alive(), mode, err)
		}
	}
}

func TestPoolClosesTheProcessOfAFailedRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		prompt string
		change func(*Job)
		class  turn.Class
		killed bool
		text   string
	}{
		{"die", func(*Job) {}, turn.ClassUnavailable, true, "EOF"},
		{"empty", func(*Job) {}, turn.ClassFormat, false, "empty answer"},
		{"flood", func(*Job) {}, turn.ClassFormat, true, "maxTurnLines"},
		{"panic", func(*Job) {}, turn.ClassUnknown, true, "(*liveProcess).Run: bad run"},
		{"hi", func(j *Job) { j.Setup = backends.Setup{Model: "panic", Workspace: "/new"} }, turn.ClassUnknown, true, "bad start"},
		{"stall", func(j *Job) { j.Timeout = 50 * time.Millisecond }, turn.ClassTimeout, true, "timeout of 50ms"},
		{"stall", func(j *Job) { j.Provider.Config.Reliability.Watchdog.Resume.NoOutputTimeoutMs = 50 }, turn.ClassTimeout, true, "printed nothing"},
	} {
		rig := newPoolRig(t, Options{Size: 4})
		rig.run(rig.job("c", 0, "hi"), false)
		job := rig.job("c", 1, c.prompt)
		c.change(&job)
		if got := rig.fail(job); got.Class != c.class || got.Killed != c.killed || !strings.Contains(got.Message, c.text) {
			t.Errorf("%s: got %v, killed = %t", c.prompt, got, got.Killed)
		}
		if rig.alive() != 0 || len(rig.started()) != 1 {
			t.Errorf("%s: %d alive of %d", c.prompt, rig.alive(), len(rig.started()))
		}
		rig.run(rig.job("c", 1, "hi"), false)
	}
}

func TestPoolReturnsTheCallersOwnErrors(t *testing.T) {
	t.Parallel()
	rig, cause := newPoolRig(t, Options{Size: 4}), errors.New("the caller's")
	job := rig.job("c", 1, "stall")
	job.Restore = func(context.Context) (backends.Resume, error) { return backends.Resume{}, cause }
	if _, err := rig.Run(t.Context(), job); !errors.Is(err, cause) {
		t.Errorf("from Restore: %v", err)
	}

	ctx, cancel := context.WithCancelCause(t.Context())
	var token, revoked string
	job.Revision, job.Authorize = 0, func(given string) func() {
		token = given
		time.AfterFunc(20*time.Millisecond, func() { cancel(cause) })
		return func() { revoked = given }
	}
	if _, err := rig.Run(ctx, job); !errors.Is(err, cause) || rig.alive() != 0 {
		t.Errorf("after a cancel: %v, with %d alive", err, rig.alive())
	}
	if token == "" || token != revoked || token != rig.started()[0].launch.Token {
		t.Errorf("authorized %q and revoked %q", token, revoked)
	}
}

func TestPoolLetsACompactionAnswerNothing(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	job := rig.job("c", 1, "empty")
	job.Prompt.Compact = true
	if _, err := rig.Run(t.Context(), job); err != nil {
		t.Error(err)
	}
}

func TestPoolAppliesTransformsAndRepairsText(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	job := rig.job("c", 0, "red \xff blue")
	job.Setup.System, job.Prompt.History = "red", []turn.Message{{Content: "red"}}
	job.Rewriter, _ = rewrite.New(backends.Transforms{Input: []backends.Replacement{{From: "red", To: "blue"}}, Output: []backends.Replacement{{From: `^\d+ `, To: ""}, {From: "blue$", To: "green"}}})
	var streamed string
	job.Emit = func(event turn.Event) { streamed += event.Text }
	outcome, err := rig.Run(t.Context(), job)
	if want := "blue \ufffd green"; err != nil || outcome.Text != want || streamed != want {
		t.Errorf("answered %q, streamed %q, error %v", outcome.Text, streamed, err)
	}
	if cli := rig.started()[0]; cli.launch.Setup.System != "blue" || cli.heard.History[0].Content != "blue" || job.Prompt.History[0].Content != "red" {
		t.Errorf("the CLI got %q and %v; the caller's history is %v", cli.launch.Setup.System, cli.heard.History, job.Prompt.History)
	}
}

func TestPoolReplacesADeadIdleProcessWithoutFailing(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4})
	if err := syscall.Kill(rig.run(rig.job("c", 0, "hi"), false), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	rig.awaitProcesses(1, 0)
	// A closed stdin is what a process looks like between its death and the guard's report.
	rig.run(rig.job("c", 1, "deaf"), false)
	rig.run(rig.job("c", 2, "hi"), false)
}

func TestPoolEvictsTheLeastRecentlyUsedInTheBackground(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 2})
	rig.driver.closing = make(chan struct{})
	rig.run(rig.job("a", 0, "hi"), false)
	rig.run(rig.job("b", 0, "hi"), false)
	rig.run(rig.job("a", 1, "hi"), true)
	rig.run(rig.job("c", 0, "hi"), false)
	rig.run(rig.job("a", 2, "hi"), true)

	job := rig.job("b", 1, "hi")
	job.Restore = func(context.Context) (backends.Resume, error) {
		if !rig.started()[1].child.Exited() {
			t.Error("the session was restored while its old process was still closing")
		}
		return backends.Resume{}, nil
	}
	time.AfterFunc(50*time.Millisecond, func() { close(rig.driver.closing) })
	rig.run(job, false)
	rig.awaitProcesses(4, 2)
}

func TestPoolClosesIdleAndDroppedProcesses(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4})
	rig.run(rig.job("kept", 0, "hi"), false)
	rig.run(rig.job("dropped", 0, "hi"), false)
	if rig.Drop("dropped"); rig.alive() != 1 {
		t.Errorf("%d alive after Drop", rig.alive())
	}
	brief := rig.job("brief", 0, "hi")
	brief.Idle = 60 * time.Millisecond
	rig.run(brief, false)
	rig.awaitProcesses(3, 1)
	rig.run(rig.job("kept", 1, "hi"), true)
}

func TestPoolRecyclesAProcessThatGrew(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4})
	rig.run(rig.job("c", 0, "hi"), false)
	rig.await("the first measurement", func() bool {
		rig.mu.Lock()
		defer rig.mu.Unlock()
		return rig.idle[0].firstRSS > 0
	})
	rig.run(rig.job("c", 1, "grow"), true)
	rig.awaitProcesses(1, 0)
}

func TestPoolSpareServesTheNextNewSession(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 8, Spares: true})
	rig.run(rig.job("a", 0, "hi"), false)
	rig.awaitProcesses(2, 2)

	adaptable := rig.job("b", 0, "for b")
	adaptable.Setup.Model = "other"
	rig.run(adaptable, false)
	rig.awaitProcesses(3, 3)
	if spare := rig.started()[1]; spare.heard.Text != "for b" || spare.launch.Setup.Model != "other" {
		t.Errorf("the spare heard %q with %+v", spare.heard.Text, spare.launch.Setup)
	}

	rig.run(rig.job("resumed", 5, "hi"), false)
	otherLogin := rig.job("c", 0, "hi")
	otherLogin.Identity = "other"
	rig.run(otherLogin, false)
	rig.awaitProcesses(6, 5)
	if spare := rig.started()[2]; spare.heard.Text != "" || !spare.child.Exited() {
		t.Errorf("an unfit spare heard %q", spare.heard.Text)
	}
}

func TestPoolSpareKeepsNoCallersText(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 8, Spares: true})
	job := rig.job("a", 0, "hi")
	job.Setup.System, job.PrivateSystem = "my PIN is 4711", true
	rig.run(job, false)
	rig.awaitProcesses(2, 2)
	if system := rig.started()[1].launch.Setup.System; system != "" {
		t.Errorf("the spare was started with %q", system)
	}
}

func TestPoolAnswersBeforeAProcessHasClosed(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	rig.driver.closing = make(chan struct{})
	outcome, err := rig.Run(t.Context(), rig.job("c", 0, "hi"))
	if err != nil || rig.alive() != 1 {
		t.Errorf("got %v, with %d alive", err, rig.alive())
	}
	select {
	case <-outcome.Released:
		t.Error("the process counts as released while it is closing")
	default:
	}
	close(rig.driver.closing)
	rig.run(rig.job("c", 1, "again"), false)
	<-outcome.Released
}

func TestPoolSpareExpires(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 8, Spares: true, Idle: time.Second})
	rig.run(rig.job("a", 0, "hi"), false)
	rig.awaitProcesses(2, 0)
}

func TestPoolCloseCutsOffARun(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4})
	job := rig.job("c", 0, "stall")
	job.Authorize = func(string) func() {
		go rig.Close()
		return func() {}
	}
	for range 2 {
		if got := rig.fail(job); got.Class != turn.ClassInterrupted {
			t.Error(got)
		}
	}
}

func TestPoolRemovesOnlyDeadPoolsFolders(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4})
	rig.run(rig.job("c", 0, "hi"), false)
	dead := filepath.Join(rig.options.Dir, "pool-dead")
	if err := errors.Join(os.MkdirAll(filepath.Join(dead, "1", "cache"), 0o700), os.Chmod(filepath.Join(dead, "1"), 0o500)); err != nil {
		t.Fatal(err)
	}
	var starting sync.WaitGroup
	for range 20 {
		starting.Go(func() {
			next, err := New(rig.options)
			if err != nil {
				t.Error(err)
				return
			}
			next.Close()
		})
	}
	starting.Wait()
	_, deadErr := os.Stat(dead)
	if _, liveErr := os.Stat(rig.started()[0].launch.Dir); deadErr == nil || liveErr != nil {
		t.Errorf("dead pool's folder: %v; live one's: %v", deadErr, liveErr)
	}
}

// Not parallel, since it counts the whole program's goroutines and descriptors.
func TestPoolOf8StaysFlatThrough200Conversations(t *testing.T) {
	rig := newPoolRig(t, Options{Size: 8})
	converse := func(from, to int) {
		var callers sync.WaitGroup
		for caller := range 10 {
			callers.Go(func() {
				for i := from + caller; i < to; i += 10 {
					name := "c" + strconv.Itoa(i)
					for revision := range uint64(2) {
						if outcome, err := rig.Run(t.Context(), rig.job(name, revision, name)); err != nil || !strings.HasSuffix(outcome.Text, " "+name) {
							t.Errorf("%s: %q, %v", name, outcome.Text, err)
						}
					}
				}
			})
		}
		callers.Wait()
		rig.await("evictions", func() bool {
			rig.mu.Lock()
			defer rig.mu.Unlock()
			return len(rig.busy) == 0
		})
	}
	entries := func(dir string) int {
		found, _ := os.ReadDir(dir)
		return len(found)
	}
	converse(0, 20)
	goroutines, descriptors := runtime.NumGoroutine(), entries("/dev/fd")
	converse(20, 200)
	rig.await("flat goroutines and descriptors", func() bool {
		return runtime.NumGoroutine() <= goroutines && entries("/dev/fd") <= descriptors
	})
	if folders := entries(rig.folder.lock.Name()); rig.alive() != 8 || folders > 8+mostUnusedDirs {
		t.Errorf("%d processes and %d folders", rig.alive(), folders)
	}
}
