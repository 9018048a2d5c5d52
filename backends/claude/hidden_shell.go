package claude

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/turnpike/turnpike/backends/internal/realpath"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

var (
	// namesItsFiles matches a command that opens only the files that it names, which Claude checks against the rules.
	namesItsFiles = lazyregexp.New(`^(ls|cat|head|tail|wc|pwd|echo|mkdir|touch)( +[\w./-]+)* *$`)
	// listsNames matches the uses of git that print no file's content.
	listsNames = lazyregexp.New(`^git +(status( +(-s|-b|-sb|--short|--porcelain))*|log +--oneline( +-\d+)?) *$`)
	// plainWords matches a command in which a shell expands nothing.
	plainWords = lazyregexp.New(`^\w+( +([\w./-]+|'[^']*'|"[^"$\x60\\!]*"))+ *$`)
	// treeFlags has the commands that reach only what lies at or below their operands, as long as they have no other
	// flags than these.
	treeFlags = map[string]string{"rm": "rRfv", "rmdir": "v", "mv": "fnv", "cp": "rRfpv", "grep": "rRnilwEFcvHh"}
	// movesAndGoesOn matches a command that can move a link and then use it.
	movesAndGoesOn = lazyregexp.New(`(?s)\bmv\b.*[;&|\n]|[;&|\n].*\bmv\b`)
	// mayMatchParent matches a pattern such as .*, which Bash before 5.2 also expands to "..".
	mayMatchParent = lazyregexp.New(`(^|[\s/=<])\.\.?[*?[]`)
	quotedText     = lazyregexp.New(`(?s)\\.|'[^']*'|"(\\.|[^"\\])*"`)
	disarm         = strings.NewReplacer("*", "x", "?", "x", "[", "x")
)

// refuseCommand returns why a command that nobody approves must not run, or "" if Claude may decide. Claude lets such a
// command name only files in the workspace, but does not see where a wildcard or a recursive search leads. The
// command would run in folder.
func (c command) refuseCommand(ctx context.Context, folder, command string) string {
	if namesItsFiles().MatchString(command) || listsNames().MatchString(command) {
		return ""
	}
	if mayMatchParent().MatchString(unquote.Replace(quotedText().ReplaceAllStringFunc(command, disarm.Replace))) {
		return "A pattern that starts with a dot and a wildcard may match the folder above. Name the files."
	}
	search := exposureSearch{set: c.hiddenSet(), searched: c.readableFolders()}
	var exposure string
	for _, readable := range c.readableFolders() {
		exposure = cmp.Or(exposure, search.find(ctx, readable))
	}
	switch {
	case exposure != "" && c.staysClear(ctx, folder, command):
		return ""
	case exposure != "":
		return "This command could reach files that are hidden from tools, through " + exposure +
			". Use the file tools, or one plain ls, cat, head, tail, wc, grep, rm, cp or mv that names other paths."
	case search.linkGoesUp && movesAndGoesOn().MatchString(unquote.Replace(command)):
		return "Run mv as a command of its own: a symbolic link may lead elsewhere once it is moved."
	default:
		return ""
	}
}

// staysClear reports whether a command works only on the paths that it names, and none leads to a hidden one.
func (c command) staysClear(ctx context.Context, folder, command string) bool {
	words, err := shellquote.Split(command)
	if err != nil || !plainWords().MatchString(command) || !filepath.IsAbs(folder) || treeFlags[words[0]] == "" {
		return false
	}
	program, operands := words[0], words[1:]
	for len(operands) > 0 && len(operands[0]) > 1 && operands[0][0] == '-' {
		if strings.Trim(operands[0][1:], treeFlags[program]) != "" {
			return false
		}
		operands = operands[1:]
	}
	if program == "grep" && len(operands) > 0 {
		operands = operands[1:] // The first is the pattern. With no other, grep -r searches the whole folder.
	}
	search := exposureSearch{set: c.hiddenSet()}
	return len(operands) > 0 && !slices.ContainsFunc(operands, func(operand string) bool {
		path := realpath.From(folder, operand)
		return strings.HasPrefix(operand, "-") || !realpath.Contains(realpath.Of(c.setup.Workspace), path) ||
			search.find(ctx, path) != ""
	})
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
	target := realpath.Of(link)
	isSearched := func(folder string) bool { return realpath.Contains(folder, target) }
	if target == "" || slices.ContainsFunc(s.searched, isSearched) {
		return false
	}
	s.searched = append(s.searched, target)
	return s.find(ctx, target) != ""
}
