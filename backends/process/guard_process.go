package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// guardName leaves out "turnpike", so that killing the worker by name does not kill its guard too.
	guardName     = "cli-guard"
	guardVariable = "CLI_GUARD"

	// stopGrace is how long a child has between SIGTERM and SIGKILL.
	stopGrace = 2 * time.Second
	// killTimeout bounds the wait for a process that SIGKILL does not end, such as one stuck on a dead mount.
	killTimeout   = 5 * time.Second
	sweepInterval = 10 * time.Millisecond
)

// init turns the program into the guard process if it was started as one. It then returns only to let the program
// carry out a will.
func init() {
	if len(os.Args) != 1 || os.Args[0] != guardName {
		return
	}
	first, err := strconv.ParseUint(os.Getenv(guardVariable), 10, 64)
	if err != nil {
		return
	}
	if err := runGuard(mark(first)); err != nil {
		fmt.Fprintln(os.Stderr, guardName+":", err)
		syscall.Exit(1)
	}
	if dueWill == nil {
		// os.Exit would run the hooks of a program that never started.
		syscall.Exit(0)
	}
}

// guardProcess is the state of the guard process.
type guardProcess struct {
	wire *wire
	// worker is the worker's pid.
	worker int
	// reports counts the reports that are still being sent.
	reports sync.WaitGroup
	// finished receives once the worker has gone and nothing is left to kill.
	finished chan struct{}

	// mu is held from a fork until the child is recorded, and around every wait and kill. So the guard never signals
	// a pid that the system has meanwhile given to another process.
	mu sync.Mutex
	// newest is the mark of the latest child.
	newest mark
	// children holds every child whose end is still to be reported. running holds, by pid, those that have not been
	// waited for, and ending those whose descendants are being killed.
	children map[mark]*guardedChild
	running  map[int]*guardedChild
	ending   map[mark]*guardedChild
	// unmarked holds, by pid, the orphans that have lost their mark. The value is the newest child at the time when the
	// orphan was first seen, since no later child can be its ancestor.
	unmarked   map[int]mark
	deadline   time.Duration // on the monotonic clock; 0 before the first renewal
	leaseTimer *time.Timer
	sweepTimer *time.Timer
	// closingAt is when the worker went away, or zero.
	closingAt time.Time
	// will is the worker's latest.
	will message
}

// guardedChild is a child, as its guard sees it.
type guardedChild struct {
	mark mark
	pid  int
	// reaped says that the child has been waited for, so that its pid is free.
	reaped bool
	// report is what the worker is told once the child and its descendants are gone.
	report message
	// endedAt is when its process group was first killed, or zero.
	endedAt time.Time
}

// runGuard is the main function of the guard process. Its stdin is the socket to the worker.
func runGuard(first mark) error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	withholdDescriptors()
	wire, err := newWire(0)
	if err != nil {
		return err
	}
	g := &guardProcess{
		wire:     wire,
		worker:   os.Getppid(),
		finished: make(chan struct{}, 1),
		newest:   first,
		children: map[mark]*guardedChild{},
		running:  map[int]*guardedChild{},
		ending:   map[mark]*guardedChild{},
	}
	// Both timers are reset when they are needed, and do no harm if they fire before that.
	g.leaseTimer = g.after(time.Hour, g.enforceLease)
	g.sweepTimer = g.after(time.Hour, g.sweep)

	// These signals must not end the guard. They are caught and not ignored, since children would inherit the ignoring.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE)
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			g.locked(g.sweep)
		}
	}()
	// During init this goroutine is locked to the main thread. Children are forked on another, so that on Linux the
	// main thread has no children but the orphans: see findOrphans.
	go g.serve()

	<-g.finished
	g.mu.Lock() // It is never unlocked, so that no further report is started.
	_ = wire.file.SetWriteDeadline(time.Now().Add(killTimeout))
	g.reports.Wait()
	g.prepareWill()
	return nil
}

// withholdDescriptors keeps children from inheriting any file that the worker's own parent left open.
func withholdDescriptors() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			unix.CloseOnExec(fd)
		}
	}
}

func (g *guardProcess) locked(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *guardProcess) after(delay time.Duration, do func()) *time.Timer {
	return time.AfterFunc(delay, func() { g.locked(do) })
}

// sendReport sends in the background, since a frozen worker reads nothing and the guard must still enforce the lease.
func (g *guardProcess) sendReport(report message) {
	g.reports.Go(func() { _ = g.wire.send(report) })
}

// serve handles the worker's requests. When the socket ends, the worker is gone or done, and every child is killed.
func (g *guardProcess) serve() {
	g.locked(func() { g.sendReport(message{kind: kindReady}) })
	for {
		request, err := g.wire.receive()
		if err != nil {
			break
		}
		g.locked(func() { g.handle(request) })
	}
	g.locked(func() {
		g.closingAt = time.Now()
		for _, child := range g.running {
			g.kill(child)
		}
		g.sweep()
	})
}

func (g *guardProcess) handle(request message) {
	switch request.kind {
	case kindStart:
		outcome, value := g.start(request)
		g.sendReport(message{kind: outcome, child: request.child, value: int64(value)})
	case kindStop:
		child := g.children[request.child]
		if child != nil && !child.reaped {
			_ = unix.Kill(-child.pid, unix.SIGTERM)
			g.after(stopGrace, func() { g.kill(child) })
		}
	case kindRenew:
		g.deadline = time.Duration(request.value)
		g.enforceLease()
	case kindWill:
		g.will = request
	default:
	}
}

// start forks a child. It returns the kind and the value of the report for the worker.
func (g *guardProcess) start(request message) (outcome kind, value int) {
	var files []uintptr
	for _, fd := range request.files {
		defer unix.Close(fd)
		unix.CloseOnExec(fd)
		files = append(files, uintptr(fd))
	}
	if len(files) != filesToStart {
		return kindFailed, int(unix.EMFILE)
	}
	if g.lapsed() {
		return kindRefused, 0
	}
	spec := decodeSpec(request.body)
	attributes := &syscall.ProcAttr{Dir: spec.Dir, Env: spec.Env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}}
	markNext(request.child, attributes)
	pid, err := syscall.ForkExec(spec.Path, append([]string{spec.Path}, spec.Args...), attributes)
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		return kindFailed, int(errno)
	}
	// The status stays that of SIGKILL if the child is given up before it could be waited for.
	report := message{kind: kindExited, child: request.child, value: int64(unix.SIGKILL)}
	child := &guardedChild{mark: request.child, pid: pid, report: report}
	g.children[child.mark] = child
	g.running[pid] = child
	g.newest = max(g.newest, child.mark)
	return kindStarted, pid
}

func (g *guardProcess) lapsed() bool { return g.deadline != 0 && monotonic() >= g.deadline }

// enforceLease kills every child if the lease has run out, and otherwise sets the timer for when it will.
func (g *guardProcess) enforceLease() {
	if g.lapsed() {
		for _, child := range g.running {
			child.report.kind = kindLapsed
			g.kill(child)
		}
	} else if g.deadline != 0 {
		g.leaseTimer.Reset(g.deadline - monotonic())
	}
}
