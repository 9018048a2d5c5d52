package check

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// RepositoryPath returns the full path of a file of this repository, whichever package's tests are running.
func RepositoryPath(name string) (string, error) {
	folder, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return filepath.Join(folder, name), nil
		}
	}
	return "", errors.New("the tests are not running inside the repository")
}

// FilesWith returns the files under a folder that hold text. A file that is removed meanwhile counts as holding none.
func FilesWith(folder, text string) (paths []string) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			if bytes.Contains(content, []byte(text)) {
				paths = append(paths, path)
			}
		}
		return nil
	})
	return paths
}
