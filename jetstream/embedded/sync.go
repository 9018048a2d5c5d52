package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

// SyncStream writes the files of a stream that NATS does not sync to the disk, with those of its consumers.
func (s *Server) SyncStream(name string) error {
	streams := filepath.Join(s.options.StoreDir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
	err := filepath.WalkDir(filepath.Join(streams, name), func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = syncPath(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The server replaces and removes files all the time.
		}
		return err
	})
	return errors.Join(err, syncPath(streams))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
