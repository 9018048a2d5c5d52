package pool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/turnpike/turnpike/backends"
)

const (
	poolFolderPrefix = "pool-"
	mostUnusedDirs   = 32
)

// poolFolder holds the folders of one pool's processes. The pool keeps it locked for as long as it lives, so one that
// is not locked was left by a pool that was killed.
type poolFolder struct {
	lock *os.File
	made atomic.Uint64
	// unused holds empty folders for reuse. Making and removing one for each turn would make the turn wait for the
	// disk while the store syncs.
	unused chan string
}

// claimPoolFolder makes and locks a new folder under root, and removes those of dead pools.
func claimPoolFolder(root string) (*poolFolder, error) {
	root, err := filepath.Abs(root)
	if err == nil {
		err = os.MkdirAll(root, 0o700)
	}
	for err == nil {
		var path string
		if path, err = os.MkdirTemp(root, poolFolderPrefix); err != nil {
			break
		}
		var lock *os.File
		if lock, err = lockFolder(path); err == nil {
			removeDeadFolders(root)
			return &poolFolder{lock: lock, unused: make(chan string, mostUnusedDirs)}, nil
		}
		// Another pool that is starting took the folder for a dead one before it was locked.
		if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return nil, fmt.Errorf("make a folder for CLI processes: %w; "+
		"choose a data folder that the worker can write to and lock", err)
}

func lockFolder(path string) (*os.File, error) {
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

func removeDeadFolders(root string) {
	entries, _ := os.ReadDir(root) // What is missed now, the next pool removes.
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), poolFolderPrefix) {
			continue
		}
		if lock, err := lockFolder(filepath.Join(root, entry.Name())); err == nil {
			removeLeftovers(lock.Name())
			removeTree(lock.Name())
			lock.Close()
		}
	}
}

// removeLeftovers removes the folders that a dead pool's processes kept elsewhere.
func removeLeftovers(poolFolder string) {
	links, _ := fs.Glob(os.DirFS(poolFolder), "*/"+backends.LeftoverLink) // The pattern is valid.
	for _, link := range links {
		target, _ := os.Readlink(filepath.Join(poolFolder, link))
		if strings.HasPrefix(filepath.Base(target), backends.LeftoverPrefix) {
			removeTree(target)
		}
	}
}

func (f *poolFolder) newDir() (string, error) {
	var dir string
	select {
	case dir = <-f.unused:
	default:
		dir = filepath.Join(f.lock.Name(), strconv.FormatUint(f.made.Add(1), 10))
	}
	return dir, os.MkdirAll(dir, 0o700)
}

func (f *poolFolder) dropDir(dir string) {
	if entries, err := os.ReadDir(dir); err == nil && len(entries) == 0 {
		select {
		case f.unused <- dir:
			return
		default:
		}
	}
	removeTree(dir)
}

func (f *poolFolder) release() {
	removeTree(f.lock.Name())
	f.lock.Close()
}

// removeTree also removes read-only folders, such as a Go module cache that a tool left behind.
func removeTree(root string) {
	if os.RemoveAll(root) == nil {
		return
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(root)
}
