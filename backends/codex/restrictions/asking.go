package restrictions

import (
	"fmt"
	"path/filepath"

	"github.com/turnpike/turnpike/backends/internal/realpath"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// Edit is what becomes of a patch. A later value is stricter.
type Edit int

const (
	// EditAllowed is a patch that the sandbox lets through.
	EditAllowed Edit = iota
	// EditBeyondPolicy is one that only the policy keeps out, and that an approval lets through.
	EditBeyondPolicy
	// EditForbidden is one that touches a hidden path, or that the user's own settings rule out.
	EditForbidden
)

// Asks reports whether Codex asks before every command and patch.
func (s *Set) Asks() bool { return s.asks }

// Sandboxed reports whether commands run in a sandbox.
func (s *Set) Sandboxed() bool { return s.sandbox.confines() }

// JudgeEdit says what becomes of a patch to a path. Codex applies an approved patch wherever it points, so this has to
// stand in for the sandbox.
func (s *Set) JudgeEdit(path string) Edit {
	box := &s.sandbox
	if !box.confines() {
		return EditAllowed
	}
	edit := EditAllowed
	for _, name := range []string{filepath.Clean(path), realpath.Of(filepath.Clean(path)), realpath.Of(path)} {
		switch {
		case !filepath.IsAbs(name) || box.isHidden(name):
			return EditForbidden
		case box.grantAt(name) == grantWrite:
		case box.narrowed:
			return EditForbidden
		default:
			edit = EditBeyondPolicy
		}
	}
	return edit
}

var (
	commandRule    = lazyregexp.New(`(?m)^[^#\n]*\bprefix_rule\s*\(`)
	strictDecision = lazyregexp.New(`(?m)^[^#\n]*["'](?:forbidden|prompt)["']`)
)

// checkAsking fails if something in Codex's settings could decide a call in place of the worker.
func (s *Set) checkAsking() error {
	if path := s.hooks.decidesApprovals; path != "" {
		return fmt.Errorf("hooks.PermissionRequest in %s cannot be honoured together with Turnpike's approvals; "+
			"make it a PreToolUse hook, or remove it", path)
	}
	files, err := readRules([]string{systemFolder})
	for _, file := range files {
		if len(commandRule().FindAllString(file.text, -1)) > len(strictDecision().FindAllString(file.text, -1)) {
			return fmt.Errorf("a rule in %s may allow a command, which would then run without Turnpike's approval; "+
				"remove the rule", file.path)
		}
	}
	return err
}
