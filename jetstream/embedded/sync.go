package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"
)

// syncsAtOnce lets the file system put many of the store's small files on disk with one write.
const syncsAtOnce = 64

// Sync returns once every write that the server has acknowledged is on disk. Only an Unsynced server needs it.
func (s *Server) Sync() error {
	if err := syncFolder(s.options.StoreDir); err != nil {
		return fmt.Errorf("sync the store: %w", err)
	}
	return nil
}

// SyncStream writes the files of a stream that NATS does not sync to the disk, with those of its consumers.
func (s *Server) SyncStream(name string) error {
	streams := filepath.Join(s.options.StoreDir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
	return syncFolder(filepath.Join(streams, name))
}

// syncFolder syncs all that a folder holds, and its entry in its parent.
func syncFolder(folder string) error {
	var syncs errgroup.Group
	syncs.SetLimit(syncsAtOnce)
	err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		syncs.Go(func() error { return unlessRemoved(syncPath(path)) })
		return unlessRemoved(err)
	})
	return errors.Join(err, syncs.Wait(), syncPath(filepath.Dir(folder)))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// unlessRemoved drops the error about a missing file, since the server replaces and removes files all the time.
func unlessRemoved(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
