// Package realpath finds where a path leads, so that it can be compared with a workspace or a hidden path.
package realpath

import (
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is far more than a kernel follows for one path.
const maxLinks = 255

// Of returns an absolute path without its symbolic links. Its end need not exist: a link to nowhere is followed too,
// since writing to it creates its target. Of returns "" if the links go in a circle.
func Of(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	reached, links := "/", 0
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(reached, name)
		target, err := os.Readlink(next)
		if err != nil {
			reached = next
			continue
		}
		if links++; links > maxLinks {
			return ""
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			reached = "/"
		}
	}
	return reached
}

// From is Of for a path that may be relative to a folder. A ".." after a link leads to the parent of the link's target.
func From(folder, path string) string {
	if filepath.IsAbs(path) {
		return Of(path)
	}
	return Of(folder + "/" + path)
}

// Contains reports whether a path is a folder or lies in it. Both must be clean, and "" is no folder.
func Contains(folder, path string) bool {
	return folder != "" && (path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/"))
}
