// Package dirlock lets one holder at a time have a folder, among all processes of a host.
//
// The lock is the kernel's, on the folder itself. So it leaves no file behind, covers every path that leads to the
// folder, and ends with its process. A holder also takes a shared lock on each folder above, so that a folder and one
// inside it are never held at once.
package dirlock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ErrHeld says that another holder has the folder, one that contains it, or one inside it.
var ErrHeld = errors.New("the folder is in use")

// Lock is a folder that is held.
type Lock struct{ folders []*os.File }

// Try takes the folder at an absolute path, or returns ErrHeld.
func Try(path string) (*Lock, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	lock := &Lock{}
	err = lock.add(path, syscall.LOCK_EX)
	for err == nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		// A folder that this user may only pass through is nobody's workspace.
		if err = lock.add(path, syscall.LOCK_SH); errors.Is(err, fs.ErrPermission) {
			err = nil
		}
	}
	if err != nil {
		lock.Release()
		return nil, err
	}
	return lock, nil
}

func (l *Lock) add(path string, mode int) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	l.folders = append(l.folders, folder)
	err = syscall.Flock(int(folder.Fd()), mode|syscall.LOCK_NB)
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return ErrHeld
	case err != nil:
		return fmt.Errorf("lock %s: %w", path, err)
	default:
		return nil
	}
}

// Release gives the folder up. It may be called on nil.
func (l *Lock) Release() {
	if l == nil {
		return
	}
	for _, folder := range l.folders {
		// Closing would not do while a child that was forked just now still has the file.
		_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_UN)
		folder.Close()
	}
	l.folders = nil
}
