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

// errUnsent says that a request certainly did not reach the guard process.
var errUnsent = fmt.Errorf("%w before it got the request", errGuardDied)

// link is the worker's side of one guard process.
type link struct {
	guard *os.Process
	wire  *wire
	// gone is closed once the guard, and all that it started, have ended.
	gone chan struct{}

	mu sync.Mutex
	// last is the mark of the latest child.
	last     mark
	children map[mark]*Child // nil once the guard has ended
}

// startLink starts a guard process, and waits until it is ready.
func startLink() (*link, error) {
	// The guard's half of a mark is random, so that it differs from that of the other guards on the host.
	guardID := mark(1+rand.Uint64N(1<<30)) << 32
	l := &link{gone: make(chan struct{}), children: map[mark]*Child{}, last: guardID}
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

// spawn starts the guard process, with one end of a new socket as its stdin.
func (l *link) spawn() error {
	program, err := ownProgram()
	if err != nil {
		return err
	}
	// The lock keeps another goroutine from forking before the socket is marked close-on-exec.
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

// killIfHung kills the guard process after guardTimeout, unless the caller stops the timer first.
func (l *link) killIfHung() *time.Timer {
	return time.AfterFunc(guardTimeout, func() { _ = l.guard.Kill() })
}

// send passes a request to the guard process. If it fails, that process and its children are gone.
func (l *link) send(m message) error {
	defer l.killIfHung().Stop()
	if err := l.wire.send(m); err != nil {
		// Half a message may have gone out, so the socket is of no further use.
		l.close()
		return fmt.Errorf("%w: %w", errUnsent, err)
	}
	return nil
}

// close ends the input of the guard process, which makes it kill its children and exit, and waits for that.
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
	child.mark = l.last
	request.child = l.last
	l.children[child.mark] = child
	l.mu.Unlock()

	if err := l.send(request); err != nil {
		return nil, err
	}
	defer l.killIfHung().Stop()
	reply := <-child.reply
	switch reply.kind {
	case kindStarted, kindExited, kindLapsed: // The report of a quick exit may overtake that of the start.
		return child, nil
	case kindFailed:
		return nil, spec.explain(syscall.Errno(reply.value))
	case kindRefused:
		return nil, ErrLeaseLapsed
	default:
		return nil, errGuardDied
	}
}

// listen delivers the guard process's reports until it ends, and then ends the children that it had not reported.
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

// deliver passes a report on to its child. The first report about a child is also the reply that start waits for.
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

// killAbandoned kills the children of a guard process that has died, and their descendants.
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
			if err := unix.Kill(process.pid, unix.SIGKILL); err == nil {
				killed = true
			}
		}
		if !killed {
			return
		}
	}
}
