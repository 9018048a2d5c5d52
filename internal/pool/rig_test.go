package pool

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// liveScript answers each line with its pid and that line. A few words make it misbehave.
const liveScript = `while read -r line; do case $line in
	die) exit 3;;
	stall) sleep 600;;
	flood) yes junk;;
	empty) echo '= '; continue;;
	deaf) exec <&-; echo "= $$ deaf"; sleep 600;;
	grow) { dd if=/dev/zero bs=200000000 count=1 | (head -c 1 >/dev/null; echo "= $$ grown"; sleep 600); } & continue;;
	esac; echo "= $$ $line"; done`

// liveDriver runs liveScript, and adapts to any change but that of the workspace.
type liveDriver struct {
	oneShot bool
	// closing, if set, holds up every Close until it is closed.
	closing chan struct{}

	mu      sync.Mutex
	started []*liveProcess
}

type liveProcess struct {
	driver *liveDriver
	launch backends.Launch
	child  *process.Child
	heard  backends.Prompt
}

func (d *liveDriver) Traits() backends.Traits { return backends.Traits{Warm: !d.oneShot} }
func (*liveDriver) Probe(context.Context, backends.Host) (backends.Install, error) {
	return backends.Install{}, nil
}
func (*liveDriver) Login(backends.Host) backends.Login { return backends.Login{Secret: "login-secret"} }

func (d *liveDriver) Start(_ context.Context, launch backends.Launch) (backends.Process, error) {
	if launch.Setup.Model == "panic" {
		panic("bad start")
	}
	child, err := launch.Host.Guard.Start(process.Spec{
		Path: "/bin/sh", Args: []string{"-c", liveScript}, Env: []string{"PATH=" + os.Getenv("PATH")},
		Dir: launch.Dir, Stdin: true,
	})
	if err != nil {
		return nil, err
	}
	started := &liveProcess{driver: d, launch: launch, child: child}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.started = append(d.started, started)
	return started, nil
}

func (p *liveProcess) Child() *process.Child { return p.child }

func (p *liveProcess) Adapt(_ context.Context, setup backends.Setup) bool {
	if setup.Workspace != p.launch.Setup.Workspace {
		return false
	}
	p.launch.Setup = setup
	return true
}

func (p *liveProcess) Run(
	ctx context.Context, prompt backends.Prompt, stream *backends.Stream,
) (backends.Result, error) {
	p.heard = prompt
	if prompt.Text == "panic" {
		panic("bad run")
	}
	if words, ok := strings.CutPrefix(prompt.Text, "quote "); ok {
		return backends.Result{}, backends.Reported(turn.ClassAuth, "%s %s", words, p.launch.Token)
	}
	if prompt.Text == "unsafe" {
		stream.ToolIsOn("shell")
		stream.Delta("unsafe END")
	}
	if prompt.Text == "lack" {
		stream.LackServer("weather", "it is down")
	}
	err := p.child.Write(ctx, []byte(prompt.Text+"\n"))
	if prompt.Text == "stall" {
		stream.Thinking("the CLI has the prompt")
	}
	for err == nil {
		var line []byte
		line, err = p.child.ReadLine(ctx)
		if answer, ok := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), "= "); ok {
			stream.Delta(answer)
			return backends.Result{Text: answer, SessionFile: p.launch.Dir}, nil
		}
		stream.Line(len(line))
	}
	return backends.Result{}, backends.Killed(turn.ClassUnavailable, "%v", err)
}

func (p *liveProcess) Close() {
	if p.driver.closing != nil {
		<-p.driver.closing
	}
	p.child.Stop()
}

type poolRig struct {
	pool   *Pool
	t      *testing.T
	driver *liveDriver
}

func newPoolRig(t *testing.T, options Options) *poolRig {
	guard, err := process.StartGuard()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(guard.Close)
	options.Host, options.Dir = backends.Host{Guard: guard}, t.TempDir()
	pool, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	rig := &poolRig{pool: pool, t: t, driver: &liveDriver{}}
	t.Cleanup(func() {
		pool.Close()
		if left, _ := os.ReadDir(options.Dir); len(left) > 0 || rig.alive() > 0 {
			t.Errorf("Close left %d processes and the folders %v", rig.alive(), left)
		}
	})
	return rig
}

func (r *poolRig) job(conversation string, revision uint64, text string) Job {
	return Job{
		Provider:     registry.Provider{Backend: backends.Backend{ID: "live"}, Driver: r.driver},
		Conversation: turn.ConversationID(conversation), Revision: revision, NextRevision: revision + 1,
		Prompt: backends.Prompt{Text: text}, Timeout: time.Minute,
	}
}

func (r *poolRig) begin(ctx context.Context, job Job) *Run {
	r.t.Helper()
	run, err := r.pool.Begin(ctx, job)
	check.Must(r.t, err)
	return run
}

// ask takes a run as far as its answer, as a worker does.
func ask(run *Run) (backends.Result, error) {
	if !run.HasProcess() {
		var resume *backends.Resume
		if run.job.Revision != 0 {
			resume = &backends.Resume{ID: string(run.job.Conversation)}
		}
		if err := run.Start(resume); err != nil {
			return backends.Result{}, err
		}
	}
	result, err := run.Ask()
	if errors.Is(err, ErrUnfit) {
		return ask(run)
	}
	return result, err
}

// answer takes a job through all the steps of a run, and waits until its process is released.
func (r *poolRig) answer(job Job) (text string, warm bool, err error) {
	run, err := r.pool.Begin(r.t.Context(), job)
	if err != nil {
		return "", false, err
	}
	result, err := ask(run)
	if err != nil {
		return "", false, run.Fail(err)
	}
	<-run.Release()
	return result.Text, run.Warm(), nil
}

// run returns the pid that answered.
func (r *poolRig) run(job Job, wantWarm bool) int {
	r.t.Helper()
	text, warm, err := r.answer(job)
	if err != nil || warm != wantWarm {
		r.t.Fatalf("%s at revision %d: warm = %t, error = %v", job.Conversation, job.Revision, warm, err)
	}
	pid, _ := strconv.Atoi(strings.Fields(text)[0])
	return pid
}

func (r *poolRig) fail(job Job) *backends.Error {
	r.t.Helper()
	_, _, err := r.answer(job)
	failure, ok := errors.AsType[*backends.Error](err)
	if !ok {
		r.t.Fatalf("got %v, want a failed run", err)
	}
	return failure
}

func (r *poolRig) started() []*liveProcess {
	r.driver.mu.Lock()
	defer r.driver.mu.Unlock()
	return r.driver.started
}

func (r *poolRig) alive() (count int) {
	for _, started := range r.started() {
		if !started.child.Exited() {
			count++
		}
	}
	return count
}

func (r *poolRig) await(what string, holds func() bool) {
	r.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *poolRig) awaitProcesses(started, alive int) {
	r.t.Helper()
	r.await(strconv.Itoa(alive)+" live processes of "+strconv.Itoa(started), func() bool {
		return len(r.started()) == started && r.alive() == alive
	})
}
