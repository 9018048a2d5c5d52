// Package clisettings helps a driver find the restrictions in its CLI's own settings files. A restriction is a setting
// that takes something away from the model. A driver does not let its CLI load those files, because they also hold
// grants and commands, so it must honour each restriction itself or refuse the turn with the restriction's name.
package clisettings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Read returns a settings file without its byte order mark, or nil if the file is missing.
func Read(path string) ([]byte, error) {
	// A model may have written the workspace's files, and reading a pipe or a device might never end.
	const largest = 4 << 20
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > largest) {
		return nil, fmt.Errorf("%s is not a plain file of at most 4 MiB; replace it, or remove it", path)
	}
	return ReadUnbounded(path)
}

// ReadUnbounded is Read for a file that only the user or the CLI writes, such as a login. It may have any size.
func ReadUnbounded(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

// List returns the paths of what a folder holds, or nil if there is no such folder.
func List(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths, unlessAbsent(err)
}

// unlessAbsent adds advice to an error, or returns nil if it only says that there is no such file. That includes a
// plain file, such as .codex, in the place of a settings folder.
func unlessAbsent(err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return fmt.Errorf("%w; let the worker's user read it", err)
}

// Resolve returns the path that a setting names. A relative one starts at dir, and one with "~/" at home.
func Resolve(path, dir, home string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// RealPath returns a path as the CLIs compare it: absolute, and without links if it exists.
func RealPath(path string) string {
	path, _ = filepath.Abs(path) // It fails only for a relative path in a removed folder, where no process starts.
	resolved, _ := filepath.EvalSymlinks(path)
	return cmp.Or(resolved, path)
}

// RepositoryRoots returns the top of the git checkout that holds dir, followed by the top of the main checkout if that
// is a linked worktree. It returns nil outside a repository.
func RepositoryRoots(dir string) []string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		marker := filepath.Join(dir, ".git")
		if _, err := os.Lstat(marker); err != nil {
			continue
		}
		link, _ := Read(marker) // In a linked worktree the marker is a file, and otherwise a folder.
		main, _, linked := strings.Cut(strings.TrimPrefix(string(link), "gitdir: "), "/.git/worktrees/")
		if linked {
			return []string{dir, Resolve(main, dir, "")}
		}
		return []string{dir}
	}
	return nil
}
