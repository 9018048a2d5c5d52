package process

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	bufferSize = 64 << 10
	// largestPipe is the most that an unprivileged process can make a pipe hold.
	largestPipe = 1 << 20
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// pump hands a pipe's bytes to sink until the pipe ends or its deadline passes, then closes it.
func pump(pipe *os.File, sink func([]byte)) {
	defer pipe.Close()
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	// A buffer is borrowed for each read, so that a quiet child holds none.
	read := func(fd int) (int, error) {
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		n, err := unix.Read(fd, buffer[:])
		if n > 0 {
			sink(buffer[:n])
		}
		return n, err
	}
	for n := 1; n > 0; {
		n, err = whenReady(raw.Read, read)
	}
	// The deadline says that the child has ended. What it wrote may still be in the pipe, and is read without waiting.
	// The bound is for an outside process that goes on writing.
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = raw.Control(func(fd uintptr) {
			for n, left := 1, largestPipe; n > 0 && left > 0; left -= n {
				n, _ = read(int(fd))
			}
		})
	}
}
