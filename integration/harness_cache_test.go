package integration

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// trackSources makes `go test` run these tests again when anything that they build or run has changed.
//
// The test cache knows the packages that this binary imports and the files that it opens, but not the files that a
// child process reads, such as `go build`. Listing a folder puts the size and time of each of its files into the
// cache's key. That counts only while a test runs, so TestMain cannot do it.
var trackSources = sync.OnceValue(func() error {
	const foldersOfOurs = "{{if and .Module .Module.Main}}{{.Dir}}{{end}}"
	list := exec.Command("go", "list", "-e", "-deps", "-f", foldersOfOurs,
		"../cmd/...", "../examples/...", "../internal/testkit/stubcli")
	folders, err := list.Output()
	if err != nil {
		return fmt.Errorf("list the programs' packages: %w", err)
	}
	paths := []string{"../go.mod", "../go.sum", "../deploy", "../scripts", "testdata"}
	for folder := range strings.Lines(string(folders)) {
		paths = append(paths, strings.TrimSuffix(folder, "\n"))
	}
	for _, path := range paths {
		if err := filepath.WalkDir(path, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
})
