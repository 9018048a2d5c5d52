package claude

import (
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/backends/internal/realpath"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// hides reports whether the model has tools, and paths that they must not touch.
func (c command) hides() bool { return len(c.setup.Hidden) > 0 && c.userArgs == nil && !c.textOnly() }

// hiddenSet holds real paths. A path is hidden if the nearest of them above it, or at it, is a hidden one.
type hiddenSet struct{ hidden, open []string }

func (c command) hiddenSet() (set hiddenSet) {
	for _, path := range c.setup.Hidden {
		set.hidden = append(set.hidden, realpath.Of(path))
	}
	set.open = append(c.readableFolders(), realpath.Of(string(c.folder)))
	return set
}

// readableFolders returns those in which Claude reads unasked.
func (c command) readableFolders() []string {
	folders := []string{realpath.Of(c.setup.Workspace)}
	for _, skill := range c.setup.Skills {
		folders = append(folders, realpath.Of(skill.Dir))
	}
	return folders
}

// touches reports whether a real path is hidden, or is a folder with something hidden in it.
func (s hiddenSet) touches(path string) bool {
	return slices.ContainsFunc(s.hidden, func(hidden string) bool {
		reopens := func(open string) bool { return realpath.Contains(hidden, open) && realpath.Contains(open, path) }
		overlaps := realpath.Contains(hidden, path) || realpath.Contains(path, hidden)
		return overlaps && !slices.ContainsFunc(s.open, reopens)
	})
}

// touchesHidden is touches for a path in a tool's arguments. The workspace itself is left to the rules.
func (c command) touchesHidden(path string) bool {
	home := backends.Getenv(c.env(), "HOME")
	path = realpath.Of(clisettings.Resolve(path, c.setup.Workspace, home))
	return c.hides() && path != realpath.Of(c.setup.Workspace) && (path == "" || c.hiddenSet().touches(path))
}

// paths returns the paths to deny. Nothing can reopen a part of a denied folder, so for one that holds an open
// folder it returns what else is in there now.
func (s hiddenSet) paths() (paths []string) {
	var deny func(path string)
	deny = func(path string) {
		switch {
		case slices.Contains(s.open, path):
		case slices.ContainsFunc(s.open, func(open string) bool { return realpath.Contains(path, open) }):
			entries, _ := clisettings.List(path) // What the worker cannot list, its tools cannot either.
			for _, entry := range entries {
				deny(entry)
			}
		default:
			paths = append(paths, path)
		}
	}
	for _, path := range s.hidden {
		deny(path)
	}
	return paths
}

// notLiteral matches a character that a rule may read as syntax.
var notLiteral = lazyregexp.New(`[][*\\()\n]|\s$`)

// hidingRules returns the deny rules for the hidden paths. Claude applies them to its file tools and to the files that
// a command names, and follows symbolic links to do so.
func (c command) hidingRules() (rules []string) {
	if !c.hides() {
		return nil
	}
	set := c.hiddenSet()
	if realpath.Contains(realpath.Of(c.setup.Workspace), realpath.Of(string(c.folder))) {
		// Claude would read the folders of later processes unasked. A rule that covers those also covers its own.
		set.open = c.readableFolders()
	}
	for _, path := range set.paths() {
		pattern := "(/" + notLiteral().ReplaceAllString(path, "?") + ")"
		rules = append(rules, "Read"+pattern, "Edit"+pattern)
	}
	return rules
}
