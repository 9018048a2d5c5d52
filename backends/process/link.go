package process

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardTimeout is how long a guard may leave the worker waiting before it counts as hung, and is killed.
const guardTimeout = 30 * time.Second

var errUnsent = fmt.Errorf("%w before it got the request", errGuardDied)

// link is the worker's side of one guard process.
type link struct {
	guard *os.Process
	wire  *wire
	// gone is closed once the guard, and all that it started, have ended.
	gone chan struct{}

	mu       sync.Mutex
	last     mark
	children map[mark]*Child // nil once the guard has ended
}

func startLink() (*link, error) {
	// Random, so that the marks of other guards on the host differ.
	l := &link{gone: make(chan struct{}), children: map[mark]*Child{}, last: mark(1+rand.Uint64N(1<<30)) << 32}
	if err := l.spawn(); err != nil {
		return nil, fmt.Errorf("start the process guard: %w", err)
	}
	hung := l.killIfHung()
	_, err := l.wire.receive()
	hung.Stop()
	go l.listen()
	if err != nil {
		l.close()
		return nil, fmt.Errorf("start the process guard: it ended before it was ready; see stderr: %w", err)
	}
	return l, nil
}

func (l *link) spawn() error {
	program, err := ownProgram()
	if err != nil {
		return err
	}
	syscall.ForkLock.RLock()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(ends[0])
		unix.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(ends[1]), "guard socket")
	defer theirs.Close()
	if l.wire, err = newWire(ends[0]); err == nil {
		l.guard, err = os.StartProcess(program, []string{guardName}, &os.ProcAttr{
			Dir:   "/",
			Env:   []string{guardVariable + "=" + strconv.FormatUint(uint64(l.last), 10), "GOMAXPROCS=1"},
			Files: []*os.File{theirs, nil, os.Stderr},
			// A signal for the worker's group or terminal must not reach the guard.
			Sys: &syscall.SysProcAttr{Setsid: true},
		})
	}
	if err != nil && l.wire != nil {
		l.wire.file.Close()
	}
	return err
}

func (l *link) killIfHung() *time.Timer {
	return time.AfterFunc(guardTimeout, func() { _ = l.guard.Kill() })
}

// send fails only once the guard is gone.
func (l *link) send(m message) error {
	defer l.killIfHung().Stop()
	if err := l.wire.send(m); err != nil {
		// Half a message may have gone out, so the socket is of no further use.
		l.close()
		return fmt.Errorf("%w: %w", errUnsent, err)
	}
	return nil
}

func (l *link) close() {
	defer l.killIfHung().Stop()
	_ = l.wire.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	<-l.gone
}

func (l *link) start(spec Spec) (*Child, error) {
	body, err := spec.encode()
	if err != nil {
		return nil, err
	}
	child, theirs, err := newChild(l, spec.Stdin)
	if err != nil {
		return nil, err
	}
	request := message{kind: kindStart, body: body}
	for _, file := range theirs {
		defer file.Close()
		request.files = append(request.files, int(file.Fd()))
	}

	l.mu.Lock()
	if l.children == nil {
		l.mu.Unlock()
		child.finish(Exit{})
		<-l.gone
		return nil, errUnsent
	}
	l.last++
	child.mark, request.child = l.last, l.last
	l.children[child.mark] = child
	l.mu.Unlock()

	if err := l.send(request); err != nil {
		return nil, err
	}
	defer l.killIfHung().Stop()
	switch reply := <-child.reply; reply.kind {
	case kindStarted, kindExited, kindLapsed:
		return child, nil
	case kindFailed:
		return nil, spec.explain(syscall.Errno(reply.value))
	case kindRefused:
		return nil, ErrLeaseLapsed
	default:
		return nil, errGuardDied
	}
}

func (l *link) listen() {
	for {
		report, err := l.wire.receive()
		if err != nil {
			break
		}
		l.deliver(report)
	}
	l.wire.file.Close()
	state, err := l.guard.Wait()

	l.mu.Lock()
	children, last := l.children, l.last
	l.children = nil
	l.mu.Unlock()
	if err != nil || !state.Success() {
		killAbandoned(last, children)
	}
	for _, child := range children {
		close(child.reply)
		child.finish(killedBecause(errGuardDied))
	}
	close(l.gone)
}

func (l *link) deliver(report message) {
	l.mu.Lock()
	child := l.children[report.child]
	if report.kind != kindStarted {
		delete(l.children, report.child)
	}
	l.mu.Unlock()
	if child == nil {
		return
	}
	switch report.kind {
	case kindStarted:
		child.pid = int(report.value)
	case kindLapsed:
		child.finish(killedBecause(ErrLeaseLapsed))
	default:
		child.finish(exitOf(syscall.WaitStatus(report.value)))
	}
	select {
	case child.reply <- report:
	default:
	}
}

// killAbandoned ends what a dead guard had started.
func killAbandoned(guard mark, children map[mark]*Child) {
	sessions := map[int]mark{}
	for _, child := range children {
		if child.pid != 0 {
			sessions[child.pid] = child.mark
		}
	}
	for began := time.Now(); time.Since(began) < killTimeout; time.Sleep(sweepInterval) {
		killed := false
		for _, process := range findMarked(guard, sessions) {
			killed = unix.Kill(process.pid, unix.SIGKILL) == nil || killed
		}
		if !killed {
			return
		}
	}
}
