package generic

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// mostComparisons bounds the search for mentioned files. A name that is still sought after that counts as found.
const mostComparisons = 2_000_000

var wordWithAt = lazyregexp.New(`[^\s@]*@\S*`)

// plainText makes sure that the CLI passes a prompt to the model as it is.
//
// One-shot Gemini and Claude run a leading /command, and paste in any @file. There is no escape for either that the
// model would not see, so such a message is refused. In a prelude, the retelling of earlier turns, the @ is replaced
// instead: the caller cannot reword the past, and every later turn would be refused too.
func (c *command) plainText(prompt string) (string, error) {
	before, past, after := transcript.CutPrelude(prompt)
	past = strings.ReplaceAll(past, "\x00", " ") // No argument can hold it.
	if !c.driver.expandsPrompt {
		return before + past + after, nil
	}
	if name := slashCommand(prompt); name != "" {
		return "", backends.Reported(turn.ClassInvalid,
			"%s would run %.60q as a command; put other text before it", c.provider, name)
	}
	own := before + " " + after
	files := mentionedFiles(own, c.launch.Setup.Workspace)
	for _, word := range wordWithAt().FindAllString(own, -1) {
		if files.mentionedBy(word) {
			return "", backends.Reported(turn.ClassInvalid,
				"%s could read %.80q as a file to attach; remove the @ or put a space after it", c.provider, word)
		}
	}
	files = mentionedFiles(past, c.launch.Setup.Workspace)
	past = wordWithAt().ReplaceAllStringFunc(past, func(word string) string {
		if files.mentionedBy(word) {
			return strings.ReplaceAll(word, "@", "\uff20") // The full-width form reads the same, and attaches nothing.
		}
		return word
	})
	return before + past + after, nil
}

// slashCommand returns the /command that a prompt starts with, or "". A path or a code comment is no command.
func slashCommand(prompt string) string {
	rest, ok := strings.CutPrefix(prompt, "/")
	if !ok {
		return ""
	}
	name := strings.TrimSpace(rest)
	if end := strings.IndexFunc(name, unicode.IsSpace); end >= 0 {
		name = name[:end]
	}
	if name == "" || strings.ContainsAny(name, "/*") {
		return ""
	}
	return "/" + name
}

// mentions returns the names that follow an @ in a word, or else reports that one is a path that could leave the
// workspace. Such a path is never looked up, so that a refusal tells nothing about the rest of the disk.
func mentions(word string) (names []string, leaves bool) {
	_, rest, _ := strings.Cut(word, "@")
	if strings.ContainsAny(rest, `\%`) || strings.Contains(rest, "/..") || strings.Contains(rest, ":/") {
		return nil, true
	}
	for mention := range strings.SplitSeq(rest, "@") {
		if strings.Trim(mention, `."`) != "" && strings.ContainsRune(`/~."`, rune(mention[0])) {
			return nil, true
		}
		if end := strings.IndexFunc(mention, endsName); end > 0 {
			mention = mention[:end]
		}
		if name := strings.TrimRight(mention, "."); name != "" {
			names = append(names, strings.ToLower(name))
		}
	}
	return names, false
}

func endsName(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("/,;!?()[]{}<\"'`:#", r)
}

// fileNames holds the mentioned names that are part of a name in the workspace, which is how Gemini searches.
type fileNames map[string]bool

func (f fileNames) mentionedBy(word string) bool {
	names, leaves := mentions(word)
	return leaves || slices.ContainsFunc(names, func(name string) bool { return f[name] })
}

// mentionedFiles searches the workspace for the names that a text mentions.
func mentionedFiles(text, workspace string) fileNames {
	sought, found := fileNames{}, fileNames{}
	for _, word := range wordWithAt().FindAllString(text, -1) {
		names, _ := mentions(word)
		for _, name := range names {
			sought[name] = true
		}
	}
	comparisons := 0
	// The trailing separator makes the walk enter a workspace that is a link. Errors are skipped, since the CLI cannot
	// read such a folder either.
	root := filepath.Clean(workspace) + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		entry := strings.ToLower(filepath.Base(path))
		for name := range sought {
			comparisons++
			if comparisons > mostComparisons || path != root && strings.Contains(entry, name) {
				found[name] = true
				delete(sought, name)
			}
		}
		if len(sought) == 0 {
			return fs.SkipAll
		}
		return nil
	})
	return found
}
