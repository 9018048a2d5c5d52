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
	// killPatience bounds the wait for a process that SIGKILL does not end, such as one stuck on a dead mount.
	killPatience  = 5 * time.Second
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
	if err := keep(mark(first)); err != nil {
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
	// wards holds every child whose end is still to be reported, and running those not yet waited for, by pid.
	wards   map[mark]*guardedChild
	running map[int]*guardedChild
	ending  map[mark]*guardedChild
	// strangers holds the orphans that carry no mark of ours, with the newest child when each was first seen.
	strangers  map[int]mark
	deadline   time.Duration // on the monotonic clock; 0 before the first renewal
	lapse      *time.Timer
	sweepAgain *time.Timer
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
func keep(first mark) error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	withholdDescriptors()
	wire, err := newWire(0)
	if err != nil {
		return err
	}
	k := &guardProcess{
		wire: wire, finished: make(chan struct{}, 1), newest: first,
		wards: map[mark]*guardedChild{}, running: map[int]*guardedChild{}, ending: map[mark]*guardedChild{},
	}
	k.lapse, k.sweepAgain = k.after(time.Hour, k.enforceLease), k.after(time.Hour, k.sweep)

	// Caught, not ignored: children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE)
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			k.locked(k.sweep)
		}
	}()
	// This goroutine stays locked to the main thread, which must fork nothing: see findOrphans.
	go k.serve()

	<-k.finished
	k.mu.Lock()
	_ = wire.file.SetWriteDeadline(time.Now().Add(killPatience))
	k.reports.Wait()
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

func (k *guardProcess) locked(do func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	do()
}

func (k *guardProcess) after(delay time.Duration, do func()) *time.Timer {
	return time.AfterFunc(delay, func() { k.locked(do) })
}

// tell never blocks, since a frozen worker reads nothing.
func (k *guardProcess) tell(report message) {
	k.reports.Go(func() { _ = k.wire.send(report) })
}

func (k *guardProcess) serve() {
	k.locked(func() { k.tell(message{kind: kindReady}) })
	for {
		request, err := k.wire.receive()
		if err != nil {
			break
		}
		k.locked(func() { k.handle(request) })
	}
	k.locked(func() {
		k.closingAt = time.Now()
		for _, w := range k.running {
			k.kill(w)
		}
		k.sweep()
	})
}

func (k *guardProcess) handle(request message) {
	switch request.kind {
	case kindStart:
		outcome, value := k.start(request)
		k.tell(message{kind: outcome, child: request.child, value: int64(value)})
	case kindStop:
		if w := k.wards[request.child]; w != nil && !w.reaped {
			_ = unix.Kill(-w.pid, unix.SIGTERM)
			k.after(stopGrace, func() { k.kill(w) })
		}
	case kindRenew:
		k.deadline = time.Duration(request.value)
		k.enforceLease()
	default:
	}
}

func (k *guardProcess) start(request message) (outcome kind, value int) {
	var files []uintptr
	for _, fd := range request.files {
		defer unix.Close(fd)
		unix.CloseOnExec(fd)
		files = append(files, uintptr(fd))
	}
	if len(files) != filesToStart {
		return kindFailed, int(unix.EMFILE)
	}
	if k.lapsed() {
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
	w := &guardedChild{mark: request.child, pid: pid, report: message{kind: kindExited, child: request.child, value: int64(unix.SIGKILL)}}
	k.wards[w.mark], k.running[pid], k.newest = w, w, max(k.newest, w.mark)
	return kindStarted, pid
}

func (k *guardProcess) lapsed() bool { return k.deadline != 0 && monotonic() >= k.deadline }

func (k *guardProcess) enforceLease() {
	if k.lapsed() {
		for _, w := range k.running {
			w.report.kind = kindLapsed
			k.kill(w)
		}
	} else if k.deadline != 0 {
		k.lapse.Reset(k.deadline - monotonic())
	}
}
