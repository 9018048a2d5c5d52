package generic

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/lazyregexp"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// mostComparisons bounds the search for mentioned files. A name that needs more counts as a file's.
const mostComparisons = 2_000_000

var wordWithAt = lazyregexp.New(`[^\s@]*@\S*`)

// plainText refuses a prompt that a CLI like one-shot Gemini or Claude would run as a /command, or into which it
// would paste an @file: neither has an escape that the model would not see. A prelude is defused instead, since the
// caller cannot reword the past, and every later turn would be refused with it.
func (r *cliRun) plainText(prompt string) (string, error) {
	before, past, after := transcript.CutPrelude(prompt)
	past = strings.ReplaceAll(past, "\x00", " ") // No argument can hold it.
	if !r.expandsPrompt {
		return before + past + after, nil
	}
	if rest, slashed := strings.CutPrefix(prompt, "/"); slashed {
		for word := range strings.FieldsSeq(rest) {
			if !strings.ContainsAny(word, "/*") {
				return "", backends.Reported(turn.ClassInvalid, "%s would run %.60q as a command; put other text before it", r.backend.ID, "/"+word)
			}
			break
		}
	}
	own := before + " " + after
	files := mentionedFiles(own, r.launch.Setup.Workspace)
	for _, word := range wordWithAt().FindAllString(own, -1) {
		if files.mentionedBy(word) {
			return "", backends.Reported(turn.ClassInvalid, "%s could read %.80q as a file to attach; remove the @ or put a space after it", r.backend.ID, word)
		}
	}
	files = mentionedFiles(past, r.launch.Setup.Workspace)
	past = wordWithAt().ReplaceAllStringFunc(past, func(word string) string {
		if files.mentionedBy(word) {
			return strings.ReplaceAll(word, "@", "\uff20") // The full-width form reads the same, and attaches nothing.
		}
		return word
	})
	return before + past + after, nil
}

// mentions returns the names that follow an @ in a word. With leaves, one is a path that could lead out of the
// workspace. That is never looked up, so that a refusal tells nothing about the rest of the disk.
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

func mentionedFiles(text, workspace string) fileNames {
	sought, found := fileNames{}, fileNames{}
	for _, word := range wordWithAt().FindAllString(text, -1) {
		names, _ := mentions(word)
		for _, name := range names {
			sought[name] = true
		}
	}
	comparisons := 0
	// The trailing separator follows a workspace that is a link. What cannot be read here, the CLI cannot read either.
	root := filepath.Clean(workspace) + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		entry := strings.ToLower(filepath.Base(path))
		for name := range sought {
			if comparisons++; comparisons > mostComparisons || path != root && strings.Contains(entry, name) {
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
