package claude

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// namesItsFiles matches a command that opens only the files that it names, which Claude checks against the rules.
	namesItsFiles = regexp.MustCompile(`^(ls|cat|head|tail|wc|pwd|echo|mkdir|touch)( +[\w./-]+)* *$`)
	// movesAndGoesOn matches a command that can move a link and then use it.
	movesAndGoesOn = regexp.MustCompile(`(?s)\bmv\b.*[;&|\n]|[;&|\n].*\bmv\b`)
	// mayMatchParent matches a pattern such as .*, which Bash before 5.2 also expands to "..".
	mayMatchParent = regexp.MustCompile(`(^|[\s/=<])\.\.?[*?[]`)
	quotedText     = regexp.MustCompile(`(?s)\\.|'[^']*'|"(\\.|[^"\\])*"`)
	disarm         = strings.NewReplacer("*", "x", "?", "x", "[", "x")
)

// refuseCommand returns why a command that nobody approves must not run, or "" if Claude may decide. Claude lets such a
// command name only files in the workspace, but does not see where a wildcard or a recursive search leads.
func (c command) refuseCommand(ctx context.Context, command string) string {
	if namesItsFiles.MatchString(command) {
		return ""
	}
	if mayMatchParent.MatchString(unquote.Replace(quotedText.ReplaceAllStringFunc(command, disarm.Replace))) {
		return "A pattern that starts with a dot and a wildcard may match the folder above. Name the files."
	}
	search := exposureSearch{set: c.hiddenSet(), searched: c.readableFolders()}
	var exposure string
	for _, folder := range c.readableFolders() {
		exposure = cmp.Or(exposure, search.find(ctx, folder))
	}
	switch {
	case exposure != "":
		return "This command could reach files that are hidden from tools, through " + exposure +
			". Use the file tools, or a plain ls, cat, head, tail or wc."
	case search.linkGoesUp && movesAndGoesOn.MatchString(unquote.Replace(command)):
		return "Run mv as a command of its own: a symbolic link may lead elsewhere once it is moved."
	default:
		return ""
	}
}

// exposureSearch looks for a way from a folder to a hidden path.
type exposureSearch struct {
	set      hiddenSet
	searched []string
	// linkGoesUp says that a link's target starts with "..".
	linkGoesUp bool
}

// find returns the folder itself if it touches a hidden path, or else a link that leads to one, or "".
func (s *exposureSearch) find(ctx context.Context, folder string) (exposure string) {
	if s.set.touches(folder) {
		return folder
	}
	// The function returns no error: a folder that cannot be read is closed to a command too.
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if ctx.Err() != nil || err == nil && entry.Type()&fs.ModeSymlink != 0 && s.leadsToHidden(ctx, path) {
			exposure = path
			return fs.SkipAll
		}
		return nil
	})
	return exposure
}

func (s *exposureSearch) leadsToHidden(ctx context.Context, link string) bool {
	written, _ := os.Readlink(link) // A link that is gone leads nowhere.
	s.linkGoesUp = s.linkGoesUp || strings.Contains(written, "..")
	target := resolve(link)
	if slices.ContainsFunc(s.searched, func(folder string) bool { return contains(folder, target) }) {
		return false
	}
	s.searched = append(s.searched, target)
	return s.find(ctx, target) != ""
}
