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
	"testing/synctest"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/rewrite"
	"github.com/turnpike/turnpike/internal/testkit/check"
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
			same := rig.run(job, c.warm) == first
			if same != c.warm || rig.alive() != 1 {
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
		"size 0":          func(r *poolRig, _ *Job) { r.pool.options.Size = 0 },
	} {
		rig := newPoolRig(t, Options{Size: 4})
		job := rig.job("c", 0, "hi")
		change(rig, &job)
		run := rig.begin(t.Context(), job)
		result, err := ask(run)
		check.Must(t, err)
		info, err := os.Stat(result.SessionFile)
		check.Must(t, err)
		mode := info.Mode().Perm()
		check.Write(t, result.SessionFile, "session", "")
		<-run.Release()
		if _, err := os.Stat(rig.started()[0].launch.Dir); err == nil || rig.alive() != 0 || mode != 0o700 {
			t.Errorf("%s: %d alive; the folder had mode %o, and now %v", name, rig.alive(), mode, err)
		}
	}
}

func TestPoolClosesTheProcessOfAFailedRun(t *testing.T) {
	t.Parallel()
	panicAtStart := func(j *Job) { j.Setup = backends.Setup{Model: "panic", Workspace: "/new"} }
	shortWatchdog := func(j *Job) { j.Provider.Config.Reliability.Watchdog.Resume.NoOutputTimeoutMs = 50 }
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
		{"hi", panicAtStart, turn.ClassUnknown, true, "bad start"},
		{"stall", func(j *Job) { j.Timeout = 50 * time.Millisecond }, turn.ClassTimeout, true, "timeout of 50ms"},
		{"stall", shortWatchdog, turn.ClassTimeout, true, "printed nothing"},
	} {
		rig := newPoolRig(t, Options{Size: 4})
		rig.run(rig.job("c", 0, "hi"), false)
		job := rig.job("c", 1, c.prompt)
		c.change(&job)
		got := rig.fail(job)
		if got.Class != c.class || got.Killed != c.killed || !strings.Contains(got.Message, c.text) {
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
	rig := newPoolRig(t, Options{Size: 4})
	cause := errors.New("the caller's")
	if err := rig.begin(t.Context(), rig.job("c", 1, "hi")).Fail(cause); !errors.Is(err, cause) {
		t.Errorf("after a failed restore: %v", err)
	}

	ctx, cancel := context.WithCancelCause(t.Context())
	job := rig.job("c", 0, "stall")
	job.Emit = func(turn.Event) { cancel(cause) }
	run := rig.begin(ctx, job)
	_, err := ask(run)
	check.Equal(t, run.Token(), rig.started()[0].launch.Token)
	if err = run.Fail(err); !errors.Is(err, cause) || rig.alive() != 0 {
		t.Errorf("after a cancel: %v, with %d alive", err, rig.alive())
	}
}

func TestPoolTimesOutASlowRestoreButDoesNotBlameTheCLI(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	synctest.Test(t, func(t *testing.T) {
		job := rig.job("c", 1, "hi")
		job.Provider.Config.Reliability.Watchdog.Resume.NoOutputTimeoutMs = 50
		pool, err := New(rig.pool.options)
		check.Must(t, err)
		defer pool.Close()
		run, err := pool.Begin(t.Context(), job)
		check.Must(t, err)
		<-run.Context().Done()
		check.Mentions(t, run.Fail(errors.New("the restore was cut off")), "timeout of 1m0s")
	})
}

func TestPoolLetsACompactionAnswerNothing(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	job := rig.job("c", 1, "empty")
	job.Prompt.Compact = true
	if _, _, err := rig.answer(job); err != nil {
		t.Error(err)
	}
}

func TestStopTextDoesNotHideAFault(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	job := rig.job("c", 0, "unsafe")
	job.Setup.Stop = []string{"END"}
	check.Equal(t, rig.fail(job).Unsafe, true)
}

func TestPoolAppliesTransformsAndRepairsText(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	job := rig.job("c", 0, "red \xff blue")
	job.Setup.System, job.Prompt.History = "red", []turn.Message{{Content: "red"}}
	job.Rewriter, _ = rewrite.New(backends.Transforms{
		Input:  []backends.Replacement{{From: "red", To: "blue"}},
		Output: []backends.Replacement{{From: `^\d+ `, To: ""}, {From: "blue$", To: "green"}},
	})
	var streamed string
	job.Emit = func(event turn.Event) { streamed += event.Text }
	text, _, err := rig.answer(job)
	const want = "blue \ufffd green"
	if err != nil || text != want || streamed != want {
		t.Errorf("answered %q, streamed %q, error %v", text, streamed, err)
	}
	cli := rig.started()[0]
	check.Equal(t, cli.launch.Setup.System, "blue")
	check.Equal(t, cli.heard.History[0].Content, "blue")
	check.Equal(t, job.Prompt.History[0].Content, "red")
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

	// The process of b is closing, so b's next run must wait. Only the end of its context lets it return.
	gaveUp, cancel := context.WithCancel(t.Context())
	cancel()
	if run, err := rig.pool.Begin(gaveUp, rig.job("b", 1, "hi")); err == nil {
		t.Errorf("a run began while its old process was still closing: %v", run.Fail(nil))
	}
	close(rig.driver.closing)
	rig.run(rig.job("b", 1, "hi"), false)
	rig.awaitProcesses(4, 2)
}

func TestPoolEvictsFromTheAccountThatHoldsTheMost(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 3})
	rig.run(rig.job("chat.only", 0, "hi"), false)
	rig.run(rig.job("batch.1", 0, "hi"), false)
	rig.run(rig.job("batch.2", 0, "hi"), false)
	rig.run(rig.job("batch.3", 0, "hi"), false)
	rig.run(rig.job("batch.4", 0, "hi"), false)
	rig.run(rig.job("late.only", 0, "hi"), false)

	rig.run(rig.job("chat.only", 1, "hi"), true)
	rig.run(rig.job("late.only", 1, "hi"), true)
	rig.run(rig.job("batch.4", 1, "hi"), true)
	rig.awaitProcesses(6, 3)
}

func TestPoolClosesIdleAndDroppedProcesses(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4})
	rig.run(rig.job("kept", 0, "hi"), false)
	rig.run(rig.job("dropped", 0, "hi"), false)
	rig.pool.Drop("dropped")
	if rig.alive() != 1 {
		t.Errorf("%d alive after Drop", rig.alive())
	}
	shortLived := rig.job("shortLived", 0, "hi")
	shortLived.Idle = 60 * time.Millisecond
	rig.run(shortLived, false)
	rig.awaitProcesses(3, 1)
	rig.run(rig.job("kept", 1, "hi"), true)
}

func TestAJobsIdleTimeMayExceedThePools(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4, Idle: 60 * time.Millisecond})
	longLived := rig.job("longLived", 0, "hi")
	longLived.Idle = time.Hour
	rig.run(longLived, false)
	rig.run(rig.job("usual", 0, "hi"), false)
	rig.awaitProcesses(2, 1)
	rig.run(rig.job("longLived", 1, "hi"), true)
}

func TestPoolRecyclesAProcessThatGrew(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4})
	rig.run(rig.job("c", 0, "hi"), false)
	rig.await("the first measurement", func() bool {
		rig.pool.mu.Lock()
		defer rig.pool.mu.Unlock()
		return rig.pool.idle[0].process.firstRSS > 0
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
	spare := rig.started()[1]
	if spare.heard.Text != "for b" || spare.launch.Setup.Model != "other" {
		t.Errorf("the spare heard %q with %+v", spare.heard.Text, spare.launch.Setup)
	}

	rig.run(rig.job("resumed", 5, "hi"), false)
	otherLogin := rig.job("c", 0, "hi")
	otherLogin.Identity = "other"
	rig.run(otherLogin, false)
	rig.awaitProcesses(6, 5)
	spare = rig.started()[2]
	if spare.heard.Text != "" || !spare.child.Exited() {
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
	system := rig.started()[1].launch.Setup.System
	if system != "" {
		t.Errorf("the spare was started with %q", system)
	}
}

func TestPoolAnswersBeforeAProcessHasClosed(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	rig.driver.closing = make(chan struct{})
	run := rig.begin(t.Context(), rig.job("c", 0, "hi"))
	_, err := ask(run)
	released := run.Release()
	if err != nil || rig.alive() != 1 {
		t.Errorf("got %v, with %d alive", err, rig.alive())
	}
	select {
	case <-released:
		t.Error("the process counts as released while it is closing")
	default:
	}
	close(rig.driver.closing)
	rig.run(rig.job("c", 1, "again"), false)
	<-released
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
	job.Emit = func(turn.Event) { go rig.pool.Close() }
	for range 2 {
		got := rig.fail(job)
		if got.Class != turn.ClassInterrupted {
			t.Error(got)
		}
	}
}

func TestPoolRemovesOnlyDeadPoolsFolders(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 4})
	rig.run(rig.job("c", 0, "hi"), false)
	dead := filepath.Join(rig.pool.options.Dir, "pool-dead")
	check.Must(t, os.MkdirAll(filepath.Join(dead, "1", "cache"), 0o700))
	check.Must(t, os.Chmod(filepath.Join(dead, "1"), 0o500))
	var starting sync.WaitGroup
	for range 20 {
		starting.Go(func() {
			next, err := New(rig.pool.options)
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
						text, _, err := rig.answer(rig.job(name, revision, name))
						if err != nil || !strings.HasSuffix(text, " "+name) {
							t.Errorf("%s: %q, %v", name, text, err)
						}
					}
				}
			})
		}
		callers.Wait()
		rig.await("evictions", func() bool {
			rig.pool.mu.Lock()
			defer rig.pool.mu.Unlock()
			return len(rig.pool.locked) == 0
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
	folders := entries(rig.pool.folder.lock.Name())
	if rig.alive() != 8 || folders > 8+mostUnusedDirs {
		t.Errorf("%d processes and %d folders", rig.alive(), folders)
	}
}
