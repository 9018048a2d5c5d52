package agentcontext

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// coarsestClock is the longest that two writes can lie apart and still leave the same modification time.
const coarsestClock = 2 * time.Second

// fileTracker records the stat of every path that an agent context was built from, to tell later whether any has
// changed.
type fileTracker struct {
	// seen holds nil for a path that did not exist.
	seen map[string]fs.FileInfo
	// tooFresh says that a file was written so recently that another write might leave its stat the same. The context
	// is then not reused.
	tooFresh bool
}

func newFileTracker() *fileTracker { return &fileTracker{seen: map[string]fs.FileInfo{}} }

// track records a path and returns its stat, or nil if nothing is there. Call it before reading the path, so that a
// write during the read shows as a change.
func (t *fileTracker) track(path string) fs.FileInfo {
	info, err := os.Stat(path)
	if err == nil {
		if _, earlier := t.seen[path]; !earlier {
			t.seen[path] = info
		}
		t.tooFresh = t.tooFresh || time.Since(info.ModTime()).Abs() < coarsestClock
		return info
	}
	// A missing path need not be recorded if its folder is, because the folder's stat changes when the path appears. A
	// broken link is recorded all the same, because its target can appear without a change to the folder.
	_, err = os.Lstat(path)
	folderWillShowIt := errors.Is(err, fs.ErrNotExist) && t.seen[filepath.Dir(path)] != nil
	if !folderWillShowIt {
		t.seen[path] = nil
	}
	return nil
}

// unchanged reports whether every recorded path is certain to be as it was.
func (t *fileTracker) unchanged() bool {
	if t.tooFresh {
		return false
	}
	for path, before := range t.seen {
		now, err := os.Stat(path)
		if (err != nil) != (before == nil) {
			return false
		}
		if err == nil && !sameStat(before, now) {
			return false
		}
	}
	return true
}

func sameStat(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// findsCommand reports whether a command can be run. It is an absolute path, or a name to look up in searchPath.
func (t *fileTracker) findsCommand(command, searchPath string) bool {
	runnable := func(path string) bool {
		info := t.track(path)
		return info != nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
	}
	if filepath.IsAbs(command) {
		return runnable(command)
	}
	for _, folder := range filepath.SplitList(searchPath) {
		if filepath.IsAbs(folder) && t.track(folder) != nil && runnable(filepath.Join(folder, command)) {
			return true
		}
	}
	return false
}
