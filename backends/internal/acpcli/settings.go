package acpcli

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// ReadSettings returns the object in a JSON file, which may have comments, with its keys in their order. A file that is
// missing has no keys.
func ReadSettings(path string) (settings gjson.Result, err error) {
	err = clisettings.Decode(path, func(data []byte) (err error) {
		settings, err = ParseSettings(data)
		return err
	})
	return settings, err
}

// ParseSettings is ReadSettings for a file's content.
func ParseSettings(data []byte) (gjson.Result, error) {
	var plain json.RawMessage
	if err := json.Unmarshal(pretty.Spec(data), &plain); err != nil {
		return gjson.Result{}, err
	}
	if settings := gjson.ParseBytes(plain); settings.IsObject() {
		return settings, nil
	}
	return gjson.Result{}, errors.New("it holds no JSON object")
}

// ProjectFolders returns a workspace and the folders above it, but none above the top of its git checkout.
func ProjectFolders(workspace string) []string {
	if workspace == "" {
		return nil
	}
	dir := clisettings.RealPath(workspace)
	folders, roots := []string{dir}, clisettings.RepositoryRoots(dir)
	for dir != filepath.Dir(dir) && !slices.Contains(roots, dir) {
		dir = filepath.Dir(dir)
		folders = append(folders, dir)
	}
	return folders
}

// Isolate makes a folder an empty git repository, which ends a CLI's search for a project's settings there.
func Isolate(dir string) error {
	repository := filepath.Join(dir, ".git")
	return cmp.Or(
		clihome.Write(filepath.Join(repository, "HEAD"), []byte("ref: refs/heads/main\n")),
		clihome.Unprepared(os.Mkdir(filepath.Join(repository, "objects"), 0o700)),
		clihome.Unprepared(os.Mkdir(filepath.Join(repository, "refs"), 0o700)),
	)
}
