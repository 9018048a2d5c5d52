package backup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/turnpike/turnpike/jetstream"
)

// Progress is told how many records are done, and about how many there are.
type Progress func(done, total uint64)

// Written describes a new backup.
type Written struct {
	File    string    `json:"file"`
	At      time.Time `json:"at"`
	Records uint64    `json:"records"`
	Bytes   int64     `json:"bytes"`
}

// Write backs the store up. The file is for its owner alone, and takes the place of any at path only when it is whole
// and on disk.
func Write(ctx context.Context, store *jetstream.Store, path string, progress Progress) (Written, error) {
	written := Written{File: path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return written, errors.New("it is not a regular file; give the name of a file to write")
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-")
	if err != nil {
		return written, err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if err := written.fill(ctx, store, partial, progress); err != nil {
		return written, err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return written, err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return written, fmt.Errorf("sync its folder: %w", err)
	}
	defer folder.Close()
	return written, folder.Sync()
}

func (w *Written) fill(ctx context.Context, store *jetstream.Store, file *os.File, progress Progress) error {
	buffer := bufio.NewWriterSize(file, 1<<20)
	encoder, err := newEncoder(buffer)
	if err != nil {
		return err
	}
	snapshot, err := store.TakeSnapshot(ctx, func(record jetstream.Record, total uint64) error {
		progress(w.Records, total)
		w.Records++
		return encoder.add(record)
	})
	if err != nil {
		return err
	}
	if err := encoder.finish(snapshot); err != nil {
		return err
	}
	if err := buffer.Flush(); err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	w.At, w.Bytes = snapshot.At, info.Size()
	return file.Sync()
}
