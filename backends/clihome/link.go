package clihome

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
)

// link is a login file of the user's that the private home points to.
type link struct {
	private, target string
	// seen is what the target held when the link was last known to be in place.
	seen []byte
}

// Link makes a login file of the user's appear under a name in the home. A file that is not there is left out.
func (h *Home) Link(name, users string) error {
	target, err := filepath.EvalSymlinks(users)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return Unprepared(err)
	}
	login := &link{private: filepath.Join(h.Dir, name), target: target}
	login.seen, _ = os.ReadFile(target) // The CLI reports a login that it cannot read.
	h.links = append(h.links, login)
	return Unprepared(os.Symlink(target, login.private))
}

// ReturnLogins saves refreshed tokens in the user's own login files. A CLI that saves a token by renaming a new file
// into place replaces the link instead of writing through it. Such a token is copied to the user's file, unless the
// user has logged in again or logged out meanwhile, and the link is put back.
func (h *Home) ReturnLogins() {
	for _, login := range h.links {
		// After a failure the token stays in the home, where the CLI goes on using it, and the next call tries again.
		_ = login.repair()
	}
}

func (l *link) repair() error {
	current, readErr := os.ReadFile(l.target)
	info, err := os.Lstat(l.private)
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		if readErr == nil && bytes.Equal(current, l.seen) {
			if current, err = os.ReadFile(l.private); err != nil {
				return err
			}
			if err := replace(l.target, current); err != nil {
				return err
			}
		}
		fresh := l.private + ".link"
		if err := errors.Join(os.Symlink(l.target, fresh), os.Rename(fresh, l.private)); err != nil {
			return err
		}
	}
	l.seen = current
	return nil
}

// replace swaps a file's content in one step, since other processes read the login at any time.
func replace(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
