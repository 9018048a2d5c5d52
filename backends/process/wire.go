package process

import (
	"encoding/binary"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// kind is the type of a message.
type kind uint8

const (
	// From the worker.
	kindStart kind = iota + 1 // the body is a command, and the files are its stdin, stdout and stderr
	kindStop
	kindRenew // the value is a deadline on the system's monotonic clock
	kindWill  // the body is a will, whose length is the value, then a folder and an environment

	// From the guard. Reports may overtake each other.
	kindReady
	kindStarted // the value is the pid
	kindFailed  // the value is an errno
	kindRefused // the lease has run out
	kindExited  // the value is a wait status
	kindLapsed  // likewise, for a child that was killed when the lease ran out
)

// mark is a number that identifies a child. Its descendants inherit it, which is how they are found after they have
// left its process group. The upper half identifies the guard process.
type mark uint64

func (m mark) sameGuard(other mark) bool { return m>>32 == other>>32 }

// message is a request from the worker, or a report from the guard process.
type message struct {
	kind  kind
	child mark
	value int64
	body  []byte
	// files are descriptors, which travel beside the bytes.
	files []int
}

const (
	// headerSize is that of a message's kind, child, value and length of body.
	headerSize = 1 + 8 + 8 + 4
	// filesToStart counts stdin, stdout and stderr.
	filesToStart = 3
)

// wire is one end of the socket between a worker and its guard. One goroutine may receive, and any number send.
type wire struct {
	file    *os.File
	raw     syscall.RawConn
	sending sync.Mutex
}

func newWire(fd int) (*wire, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "guard socket")
	raw, err := file.SyscallConn()
	return &wire{file: file, raw: raw}, err
}

func (w *wire) send(m message) error {
	frame := append(make([]byte, 0, headerSize+len(m.body)), byte(m.kind))
	frame = binary.BigEndian.AppendUint64(frame, uint64(m.child))
	frame = binary.BigEndian.AppendUint64(frame, uint64(m.value))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(m.body)))
	frame = append(frame, m.body...)
	var rights []byte
	if len(m.files) > 0 {
		rights = unix.UnixRights(m.files...)
	}

	w.sending.Lock()
	defer w.sending.Unlock()
	sent, err := whenReady(w.raw.Write, func(fd int) (int, error) { return unix.SendmsgN(fd, frame, rights, nil, 0) })
	if err == nil && sent < len(frame) {
		_, err = w.file.Write(frame[sent:])
	}
	return err
}

func (w *wire) receive() (message, error) {
	header := make([]byte, headerSize)
	rights := make([]byte, unix.CmsgSpace(4*filesToStart))
	var rightsSize int
	got, err := whenReady(w.raw.Read, func(fd int) (n int, err error) {
		n, rightsSize, _, _, err = unix.Recvmsg(fd, header, rights, 0)
		return n, err
	})
	if err != nil {
		return message{}, err
	}
	if _, err := io.ReadFull(w.file, header[got:]); err != nil {
		return message{}, err
	}
	m := message{
		kind:  kind(header[0]),
		child: mark(binary.BigEndian.Uint64(header[1:])),
		value: int64(binary.BigEndian.Uint64(header[9:])),
		body:  make([]byte, binary.BigEndian.Uint32(header[17:])),
	}
	// Files go missing when the receiver is out of descriptors, which fails that one start.
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize])
	if len(controls) == 1 {
		m.files, _ = unix.ParseUnixRights(&controls[0])
	}
	_, err = io.ReadFull(w.file, m.body)
	return m, err
}

// whenReady repeats a non-blocking system call until it goes through. In between it waits in Go's network poller.
func whenReady(poll func(func(uintptr) bool) error, call func(fd int) (int, error)) (n int, err error) {
	pollErr := poll(func(fd uintptr) bool {
		n, err = call(int(fd))
		return err != unix.EAGAIN //nolint:errorlint // A bare errno.
	})
	if pollErr != nil {
		return 0, pollErr
	}
	return n, err
}

// monotonic reads a clock that worker and guard share, so that a deadline does not move while it is on its way.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Fails only for an unknown clock.
	return time.Duration(now.Nano())
}
