package clihome

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

var sessionID = lazyregexp.New(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// IsSessionID reports whether an id is a UUID, and so is safe in a file's name and on a command line.
func IsSessionID(id string) bool { return sessionID().MatchString(id) }

// Journal follows a session file, to which a CLI only appends.
type Journal struct {
	Path string
	// seen is how many bytes were restored or have been read.
	seen int64
}

// Restore copies a session's file into dir. The id and the name come from the store, so they are checked: the id must
// be a UUID, and all of the name must match the pattern that namePattern returns for that id. A session that cannot be
// restored is reported as lost.
func Restore(resume backends.Resume, dir string, namePattern func(id string) string) (*Journal, error) {
	if !IsSessionID(resume.ID) {
		return nil, Lost("%.80q is not a session id", resume.ID)
	}
	if !regexp.MustCompile("^" + namePattern(resume.ID) + "$").MatchString(resume.Name) {
		return nil, Lost("%.120q is not the name of session %s's file", resume.Name, resume.ID)
	}
	source, err := os.OpenFile(resume.File, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, Lost("the file of session %s cannot be read: %v", resume.ID, err)
	}
	defer source.Close()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, Unprepared(err)
	}
	journal := &Journal{Path: filepath.Join(dir, resume.Name)}
	target, err := os.OpenFile(journal.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, Unprepared(err)
	}
	journal.seen, err = io.Copy(target, source)
	return journal, Unprepared(errors.Join(err, target.Close()))
}

// Lost returns the failure of a session that can't be resumed.
func Lost(format string, args ...any) *backends.Error {
	failure := backends.Reported(turn.ClassUnknown, format, args...)
	failure.SessionLost = true
	return failure
}

// Seen returns how many bytes of the file were restored or have been read.
func (j *Journal) Seen() int64 { return j.seen }

// Follow passes take each whole line that was appended since the last call. It stops at take's first error.
func (j *Journal) Follow(take func(line []byte) error) error {
	file, err := os.Open(j.Path)
	if err != nil {
		return fmt.Errorf("read the CLI's session file: %w", err)
	}
	defer file.Close()
	lines := bufio.NewReader(io.NewSectionReader(file, j.seen, 1<<62))
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // A line without its end is still being written.
		}
		if err != nil {
			return fmt.Errorf("read the CLI's session file: %w", err)
		}
		if err := take(line); err != nil {
			return err
		}
		j.seen += int64(len(line))
	}
}

// Gained returns the whole lines that were appended since the last call.
func (j *Journal) Gained() (gained []byte, err error) {
	err = j.Follow(func(line []byte) error {
		gained = append(gained, line...)
		return nil
	})
	return gained, err
}

// Rewind makes all that follows an earlier value of Seen unseen again.
func (j *Journal) Rewind(seen int64) { j.seen = seen }

// DropUnseen cuts off what was appended since the file was last read.
func (j *Journal) DropUnseen() error { return Unprepared(os.Truncate(j.Path, j.seen)) }
