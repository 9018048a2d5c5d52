package backends

import (
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// mostComparisons bounds the search for mentioned files. A prompt that needs more is refused.
const mostComparisons = 2_000_000

// refuseMarkup refuses a prompt that a CLI like one-shot Gemini or Claude would run as a /command, or into which it
// would paste an @file. Neither has an escape that the model would not see.
func (r *genericRun) refuseMarkup(text string) error {
	if rest, slashed := strings.CutPrefix(text, "/"); slashed {
		for word := range strings.FieldsSeq(rest) {
			if !strings.ContainsAny(word, "/*") {
				return Reported(turn.ClassInvalid, "%s would run %.60q as a command; put other text before it", r.backend.ID, "/"+word)
			}
			break
		}
	}
	if mention := fileMention(text, r.launch.Setup.Workspace); mention != "" {
		return Reported(turn.ClassInvalid, "%s could read %.80q as a file to attach; remove the @ or put a space after it", r.backend.ID, "@"+mention)
	}
	return nil
}

// fileMention returns what follows an @ that could name a file, or "". An address or a handle passes unless it is part
// of a name in the workspace, which is how Gemini searches. What could lead elsewhere is not looked up, so that
// a refusal tells nothing about the rest of the disk.
func fileMention(text, workspace string) string {
	if !strings.Contains(text, "@") {
		return ""
	}
	names := map[string]bool{}
	for word := range strings.FieldsSeq(text) {
		_, mentions, _ := strings.Cut(word, "@")
		if strings.ContainsAny(mentions, `\%`) || strings.Contains(mentions, "/..") || strings.Contains(mentions, ":/") {
			return mentions
		}
		for mention := range strings.SplitSeq(mentions, "@") {
			if strings.Trim(mention, `."`) != "" && strings.ContainsRune(`/~."`, rune(mention[0])) {
				return mention
			}
			if end := strings.IndexAny(mention, "/,;!?()[]{}\"'`:#"); end > 0 {
				mention = mention[:end]
			}
			if name := strings.TrimRight(mention, "."); name != "" {
				names[strings.ToLower(name)] = true
			}
		}
	}
	return nameInFolder(names, workspace)
}

func nameInFolder(names map[string]bool, root string) (found string) {
	if len(names) == 0 {
		return ""
	}
	comparisons := 0
	// The trailing separator follows a workspace that is a link. What cannot be read here, the CLI cannot read either.
	root = filepath.Clean(root) + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		if path == root {
			return nil
		}
		entry := strings.ToLower(filepath.Base(path))
		for name := range names {
			if comparisons++; comparisons > mostComparisons || strings.Contains(entry, name) {
				found = name
				return fs.SkipAll
			}
		}
		return nil
	})
	return found
}
