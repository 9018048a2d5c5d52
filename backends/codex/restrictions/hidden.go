package restrictions

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/internal/realpath"
)

// ownProfile names the permission profile that adds the hidden paths to the sandbox.
const ownProfile = "turnpike-hidden"

// What a permission profile can grant for a path.
const (
	grantNone  = "deny"
	grantRead  = "read"
	grantWrite = "write"
)

// grants lists them from the strictest.
var grants = []string{grantNone, grantRead, grantWrite}

// confines reports whether commands run in a sandbox at all.
func (s *sandbox) confines() bool { return s.mode != fullAccess || s.profile != "" }

// hide has the sandbox deny the paths, and takes from the user's profiles what they say about anything in them. home is
// what "~" stands for.
func (s *sandbox) hide(paths []string, home string) error {
	s.hides = true
	for _, path := range paths {
		s.hidden = append(s.hidden, cmp.Or(realpath.Of(path), path))
	}
	s.granted = map[string]string{}
	places := map[string]string{":workspace_roots": s.workspace, ":project_roots": s.workspace, ":root": "/", "~": home}
	var prune func(access table, prefix string)
	prune = func(access table, prefix string) {
		for key, value := range access {
			path := prefix + key
			if first, rest, _ := strings.Cut(path, "/"); places[first] != "" {
				path = filepath.Join(places[first], rest)
			}
			grant, isGrant := value.(string)
			switch below, nested := value.(table); {
			case nested:
				prune(below, prefix+key+"/")
			case !isGrant || !filepath.IsAbs(path):
			case s.isHidden(realpath.Of(path)):
				delete(access, key)
			default:
				s.grant(realpath.Of(path), grant)
			}
		}
	}
	for _, profile := range s.profiles {
		access, _ := profile["filesystem"].(table)
		prune(access, "")
	}
	if s.grantAt(s.workspace) == grantRead {
		return s.hideAroundWorkspace()
	}
	return s.checkLinks(paths)
}

// checkLinks fails if a hidden path goes through a link that a command could replace. The sandbox covers only where the
// link leads, and the worker would take a file in the link's place for its config.
func (s *sandbox) checkLinks(paths []string) error {
	for _, path := range paths {
		for step := filepath.Clean(path); step != filepath.Dir(step); step = filepath.Dir(step) {
			folder := realpath.Of(filepath.Dir(step))
			_, err := os.Readlink(step)
			if err == nil && folder != "" && !s.isHidden(folder) && s.grantAt(folder) == grantWrite {
				return fmt.Errorf("codex cannot keep its tools from replacing the link %s, which leads to the "+
					"worker's own files; give the worker the path %s instead", step, realpath.Of(path))
			}
		}
	}
	return nil
}

// hideAroundWorkspace replaces each hidden folder above the workspace by what else it holds now. In a folder that it
// denies, Codex can open only a path that is writable.
func (s *sandbox) hideAroundWorkspace() error {
	var hidden []string
	for len(s.hidden) > 0 {
		path := s.hidden[0]
		s.hidden = s.hidden[1:]
		if !realpath.Contains(path, s.workspace) {
			hidden = append(hidden, path)
		} else if path != s.workspace {
			entries, err := os.ReadDir(path)
			if err != nil {
				return fmt.Errorf("list what to hide from codex's tools: %w", err)
			}
			for _, entry := range entries {
				if entry.Type()&os.ModeSymlink == 0 {
					s.hidden = append(s.hidden, filepath.Join(path, entry.Name()))
				}
			}
		}
	}
	s.hidden = hidden
	return nil
}

// grant notes what a profile grants for a path. The strictest word wins, and one that is not known denies.
func (s *sandbox) grant(path, grant string) {
	rank := max(slices.Index(grants, grant), 0)
	if other, given := s.granted[path]; given {
		rank = min(rank, slices.Index(grants, other))
	}
	s.granted[path] = grants[rank]
}

// isHidden reports whether a real path is hidden. A workspace in a hidden folder is not.
func (s *sandbox) isHidden(path string) bool {
	return slices.ContainsFunc(s.hidden, func(hidden string) bool {
		staysOpen := realpath.Contains(s.workspace, path) && realpath.Contains(hidden, s.workspace)
		return realpath.Contains(hidden, path) && !staysOpen
	})
}

// grantAt returns what the sandbox allows at a real path that is not hidden.
func (s *sandbox) grantAt(path string) string {
	for dir := path; ; dir = filepath.Dir(dir) {
		grant, given := s.granted[dir]
		if !given && dir == s.workspace && s.writesWorkspace() {
			grant, given = grantWrite, true
		}
		switch {
		case grant == grantWrite && guardedPath().MatchString(strings.TrimPrefix(path, dir)), !given && dir == "/":
			return grantRead
		case given:
			return grant
		}
	}
}

func (s *sandbox) writesWorkspace() bool {
	for _, profile := range s.profiles {
		if profile["extends"] == ":workspace" {
			return true
		}
	}
	return s.profile == "" && s.mode == workspaceWrite
}

// hidingProfile returns a profile that is the sandbox without the hidden paths and the process's private home. Since it
// denies something, Codex also never repeats an approved command outside the sandbox when the sandbox has stopped it.
func (s *sandbox) hidingProfile(privateHome string) (table, error) {
	access := table{}
	profile := table{"extends": s.profile, "filesystem": access}
	switch {
	case s.profile != "":
	case s.mode == readOnly:
		profile["extends"] = ":read-only"
	default:
		profile["extends"], profile["network"] = ":workspace", table{"enabled": s.network}
		access[":slash_tmp"] = grantRead
		if s.excludeTemp {
			access[":tmpdir"] = grantRead
		}
	}
	for _, path := range append([]string{privateHome}, s.hidden...) {
		// The sandbox cannot start if it is to cover a path in a folder that it has covered already.
		if path == s.workspace || s.isHidden(filepath.Dir(path)) || s.grantAt(path) == grantNone {
			continue
		}
		if strings.ContainsAny(path, "*?[]") {
			return nil, fmt.Errorf("codex cannot hide %s from its tools, since it would take the path for a pattern; "+
				"move it to a path without *, ?, [ and ]", path)
		}
		access[path] = grantNone
		s.pinParents(path, access)
	}
	return profile, nil
}

// pinParents names each writable folder above a hidden path, which makes it a mount point. Otherwise one command could
// rename the folder, and the next read the path under its new name.
func (s *sandbox) pinParents(path string, access table) {
	for dir := filepath.Dir(path); dir != "/" && dir != s.workspace; dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); err == nil && !s.isHidden(dir) && s.grantAt(dir) == grantWrite {
			access[dir] = grantWrite
		}
	}
}
