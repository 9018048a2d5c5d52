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
	// guardName leaves out "turnpike", so that killing the worker by name spares the one who cleans up after it.
	guardName     = "cli-guard"
	guardVariable = "CLI_GUARD"

	stopGrace = 2 * time.Second
	// killTimeout bounds the wait for a process that SIGKILL does not end, such as one stuck on a dead mount.
	killTimeout   = 5 * time.Second
	sweepInterval = 10 * time.Millisecond
)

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
	// os.Exit would run the hooks of a program that never started.
	syscall.Exit(0)
}

// guardProcess is the state of the guard process.
type guardProcess struct {
	wire     *wire
	reports  sync.WaitGroup
	finished chan struct{}

	// mu is held from a fork until the child is recorded, and around every wait and kill, so a pid is never stale.
	mu     sync.Mutex
	newest mark
	// children holds every child whose end is still to be reported, and running those not yet waited for, by pid.
	children map[mark]*guardedChild
	running  map[int]*guardedChild
	ending   map[mark]*guardedChild
	// unmarked holds the orphans that carry no mark of ours, with the newest child when each was first seen.
	unmarked   map[int]mark
	deadline   time.Duration // on the monotonic clock; 0 before the first renewal
	leaseTimer *time.Timer
	sweepTimer *time.Timer
	closingAt  time.Time
}

// guardedChild is a child, as its guard sees it.
type guardedChild struct {
	mark    mark
	pid     int
	reaped  bool
	report  message
	endedAt time.Time
}

// keep is the guard's whole life. Its socket to the worker is its stdin.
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
		wire: wire, finished: make(chan struct{}, 1), newest: first,
		children: map[mark]*guardedChild{}, running: map[int]*guardedChild{}, ending: map[mark]*guardedChild{},
	}
	g.leaseTimer, g.sweepTimer = g.after(time.Hour, g.enforceLease), g.after(time.Hour, g.sweep)

	// Caught, not ignored: children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE)
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			g.locked(g.sweep)
		}
	}()
	// This goroutine stays locked to the main thread, which must fork nothing: see findOrphans.
	go g.serve()

	<-g.finished
	g.mu.Lock()
	_ = wire.file.SetWriteDeadline(time.Now().Add(killTimeout))
	g.reports.Wait()
	return nil
}

// withholdDescriptors keeps from the children whatever the worker's own parent left open.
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

// tell never blocks, since a frozen worker reads nothing.
func (g *guardProcess) sendReport(report message) {
	g.reports.Go(func() { _ = g.wire.send(report) })
}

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
		if child := g.children[request.child]; child != nil && !child.reaped {
			_ = unix.Kill(-child.pid, unix.SIGTERM)
			g.after(stopGrace, func() { g.kill(child) })
		}
	case kindRenew:
		g.deadline = time.Duration(request.value)
		g.enforceLease()
	default:
	}
}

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
	child := &guardedChild{mark: request.child, pid: pid, report: message{kind: kindExited, child: request.child, value: int64(unix.SIGKILL)}}
	g.children[child.mark], g.running[pid], g.newest = child, child, max(g.newest, child.mark)
	return kindStarted, pid
}

func (g *guardProcess) lapsed() bool { return g.deadline != 0 && monotonic() >= g.deadline }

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
