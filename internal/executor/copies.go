package executor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// lostSessionFile is the error of a portable session whose file cannot be restored.
type lostSessionFile struct{ error }

// sessionCopies is the folder with this host's copies of one conversation's session files. The log has the originals.
type sessionCopies struct {
	past   *jetstream.Past
	folder string
}

func (e *executor) copiesFolder(conversation turn.ConversationID) string {
	return filepath.Join(e.settings.DataDir, sessionsFolder, string(conversation))
}

// copyName is a hash, so that no session id can name another path.
func copyName(binding lanes.Binding) string {
	return turn.Hash(binding.Provider + " " + binding.SessionID)
}

// restore brings the copy of a session's file to its committed state, and returns its path.
func (c sessionCopies) restore(ctx context.Context, binding lanes.Binding) (string, error) {
	if binding.File.Size == 0 {
		return "", lostSessionFile{errors.New("its file was never stored")}
	}
	if err := os.MkdirAll(c.folder, 0o700); err != nil {
		return "", lostSessionFile{err}
	}
	path := filepath.Join(c.folder, copyName(binding))
	_ = os.Chtimes(path, time.Time{}, time.Now()) // If there is a copy, this keeps it from being removed as unused.
	err := transcript.Restore(path, binding.Last, extentOf(binding.File), func(id turn.ID) ([]byte, error) {
		return retry.Value(ctx, func() ([]byte, error) { return c.past.Chunk(ctx, id) })
	})
	if err != nil {
		return "", lostSessionFile{err}
	}
	return path, nil
}

// extend adds a committed chunk to the copy, which spares the session's next cold start a download.
func (c sessionCopies) extend(binding lanes.Binding, chunk []byte) error {
	if err := os.MkdirAll(c.folder, 0o700); err != nil {
		return err
	}
	return transcript.Extend(filepath.Join(c.folder, copyName(binding)), chunk)
}

func extentOf(file lanes.SessionFile) transcript.Extent {
	return transcript.Extent{Size: file.Size, Sum: file.Sum, Tail: file.Tail}
}
