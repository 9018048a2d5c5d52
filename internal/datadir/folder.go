package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/turnpike/turnpike/internal/app/program"
)

// Folder is the path of a data folder.
type Folder string

// StoreDir returns the folder in which the embedded NATS server keeps its streams.
func (f Folder) StoreDir() string { return filepath.Join(string(f), "store") }

func (f Folder) lockPath(name string) string { return filepath.Join(string(f), name+".lock") }

// HasStore reports whether the store was created. One that cannot be read counts, so that opening it gives the cause.
func (f Folder) HasStore() bool {
	_, err := os.Stat(f.StoreDir())
	return !errors.Is(err, fs.ErrNotExist)
}

// Create makes the data folder and the store's folder, for this user alone, unless they exist.
func (f Folder) Create() error {
	if err := os.MkdirAll(f.StoreDir(), 0o700); err != nil {
		return UsageError(err)
	}
	return nil
}

// UsageError turns a failed file operation in the data folder into a usage error that says what to do.
func UsageError(err error) error {
	const advice = "set TURNPIKE_DATA_DIR to a local folder that this user can write"
	return program.Usagef("use the data folder: %w; %s", err, advice)
}
