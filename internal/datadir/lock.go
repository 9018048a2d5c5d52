package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
)

// errLocked means that another process holds the lock.
var errLocked = errors.New("locked by another process")

type lockMode int

const (
	shared    lockMode = syscall.LOCK_SH
	exclusive lockMode = syscall.LOCK_EX
)

// lock is a file lock, which the kernel releases when its holder dies. The file is never removed, since two processes
// could then each lock a file of that name.
type lock struct{ file *os.File }

// tryLock takes the lock at path, or returns errLocked.
func tryLock(path string, mode lockMode) (*lock, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, UsageError(err)
	}
	if err := syscall.Flock(int(file.Fd()), int(mode)|syscall.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errLocked
		}
		return nil, UsageError(fmt.Errorf("lock %s: %w", path, err))
	}
	return &lock{file: file}, nil
}

// waitLock takes the lock at path as soon as it is free. It polls, because a blocking flock cannot be cancelled.
func waitLock(ctx context.Context, path string, mode lockMode) (*lock, error) {
	const firstPause, longestPause = time.Millisecond, 20 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		held, err := tryLock(path, mode)
		if !errors.Is(err, errLocked) {
			return held, err
		}
		if !retry.Sleep(ctx, pause) {
			return nil, context.Cause(ctx)
		}
	}
}

// release gives the lock up. It may be called twice, and on nil.
func (l *lock) release() {
	if l != nil {
		l.file.Close()
	}
}
