package clihome

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

var sessionID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// Journal is a CLI's append-only session file, and how much of it has been seen.
type Journal struct {
	Path string
	seen int64
}

// Restore copies a session's file into dir. The id must be a UUID, and the name must match, in full, the pattern that
// namePattern returns for it; both come from the store. A session that can't be restored is reported as lost.
func Restore(resume backends.Resume, dir string, namePattern func(id string) string) (*Journal, error) {
	if !sessionID.MatchString(resume.ID) {
		return nil, Lost("%.80q is not a session id", resume.ID)
	}
	if !regexp.MustCompile("^" + namePattern(resume.ID) + "$").MatchString(resume.Name) {
		return nil, Lost("%.120q is not the name of session %s's file", resume.Name, resume.ID)
	}
	source, err := os.Open(resume.File)
	if err != nil {
		return nil, Lost("session %s has no file: %v", resume.ID, err)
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

// Gained returns the whole lines that were appended since the last call.
func (j *Journal) Gained() ([]byte, error) {
	file, err := os.Open(j.Path)
	if err != nil {
		return nil, fmt.Errorf("read the CLI's session file: %w", err)
	}
	defer file.Close()
	gained, err := io.ReadAll(io.NewSectionReader(file, j.seen, 1<<62))
	if err != nil {
		return nil, fmt.Errorf("read the CLI's session file: %w", err)
	}
	gained = gained[:bytes.LastIndexByte(gained, '\n')+1]
	j.seen += int64(len(gained))
	return gained, nil
}

// DropUnseen cuts off what was appended since the last call of Gained.
func (j *Journal) DropUnseen() error { return Unprepared(os.Truncate(j.Path, j.seen)) }
