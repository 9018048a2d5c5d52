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

// survey records the files that a briefing was made from, to tell later whether any has changed.
type survey struct {
	// seen holds nil for a path that did not exist.
	seen map[string]fs.FileInfo
	// unsettled says that a file was so fresh that another write might not show in its stat.
	unsettled bool
}

func newSurvey() *survey { return &survey{seen: map[string]fs.FileInfo{}} }

// watch records a path before it is read, and returns its stat, or nil if there is nothing there.
func (s *survey) watch(path string) fs.FileInfo {
	info, err := os.Stat(path)
	if err == nil {
		if _, earlier := s.seen[path]; !earlier {
			s.seen[path] = info
		}
		s.unsettled = s.unsettled || time.Since(info.ModTime()).Abs() < coarsestClock
		return info
	}
	// A watched folder changes when a name appears in it, but not when the target of a link does.
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || s.seen[filepath.Dir(path)] == nil {
		s.seen[path] = nil
	}
	return nil
}

func (s *survey) current() bool {
	if s.unsettled {
		return false
	}
	for path, before := range s.seen {
		now, err := os.Stat(path)
		if (err != nil) != (before == nil) {
			return false
		}
		if err == nil && (!os.SameFile(before, now) || before.Size() != now.Size() || before.Mode() != now.Mode() || !before.ModTime().Equal(now.ModTime())) {
			return false
		}
	}
	return true
}

// findsCommand reports whether a command, a path or a name to look up in searchPath, can be run.
func (s *survey) findsCommand(command, searchPath string) bool {
	runnable := func(path string) bool {
		info := s.watch(path)
		return info != nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
	}
	if filepath.IsAbs(command) {
		return runnable(command)
	}
	for _, folder := range filepath.SplitList(searchPath) {
		if filepath.IsAbs(folder) && s.watch(folder) != nil && runnable(filepath.Join(folder, command)) {
			return true
		}
	}
	return false
}
